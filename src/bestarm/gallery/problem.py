"""A graph, true means and noisy rewards: the only place where true means live."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.runtime.arrays import Floats, Ints, read_only
from bestarm.settings import Settings

Rewards = Callable[[Floats, np.random.Generator], Any]
_CHUNK = 1 << 20


def stream(seed: int, purpose: str) -> np.random.Generator:
    """A generator unrelated to that of a study with the same seed."""
    return np.random.default_rng([seed, *purpose.encode()])


def coin_flips(means: Floats, rng: np.random.Generator) -> Floats:
    """Rewards of 0 or 1."""
    return (rng.random(np.shape(means)) < means).astype(float)


class Problem:
    """A problem whose answer is known.

    means: one per arm in the order of `graph.ids`, or a function from an array of positions to their means.
    rewards: `rewards(means, rng)` draws a reward for each mean. By default it adds normal noise of scale
        `noise`, or none if `noise` is not stated.
    clusters: each arm's true cluster, if there are any. Only `told_the_clusters` reads it.
    settings: arguments for `Study`, kept in `.settings`. `smoothness="exact"` becomes ‖means‖_G.

    >>> problem = Problem(Graph.from_edges([(0, 1), (1, 2)]), [0.0, 0.5, 1.0], noise=1.0, smoothness="exact")
    >>> problem.is_correct(2)
    True
    """

    def __init__(
        self,
        graph: Graph,
        means: Any,
        *,
        seed: int = 0,
        rewards: Rewards | None = None,
        clusters: Ints | None = None,
        **settings: Any,
    ) -> None:
        self.graph, self.clusters = graph, clusters
        self._means_at: Callable[[Any], Floats] = means if callable(means) else self._checked(means).take
        self._rewards = rewards
        self._state({"direction": "maximize", **settings})
        # The scale of the normal noise in the rewards, whatever a study is told.
        self.noise: float = self.settings.get("noise", 0.0)
        self._restart(seed)

    def _checked(self, means: Any) -> Floats:
        checked = np.array(means, float)
        if checked.shape != (self.graph.n_arms,):
            raise InputError(
                f"means must have one entry per arm ({self.graph.n_arms:,}), not the shape {checked.shape}."
            )
        if not np.isfinite(checked).all():
            raise InputError(f"means must be finite, but entry {np.isfinite(checked).argmin()} is not.")
        return checked

    def _state(self, settings: dict[str, Any]) -> None:
        if isinstance(settings.get("smoothness"), str) and settings["smoothness"] == "exact":
            from bestarm.linalg.laplacian import energy

            settings["smoothness"] = math.sqrt(energy(self.graph.adjacency, self.means))
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self._stated = Settings(**self.settings)
        self._ranks: dict[int, float] = {}

    def _restart(self, seed: int) -> None:
        self.seed, self._rng = seed, stream(seed, "noise")

    def __getstate__(self) -> dict[str, Any]:
        # A process pool copies the problem for each job, and equal noise in all would fake certainty.
        return {**vars(self), "_rng": self._rng.spawn(1)[0]}

    def __repr__(self) -> str:
        return f"<Problem of {self.graph.n_arms:,} arms, {self.settings}>"

    @property
    def means(self) -> Floats:
        """Every arm's mean, in the order of `graph.ids`."""
        return read_only(self._means_at(np.arange(self.graph.n_arms)))

    def means_of(self, ids: Any) -> Any:
        """The true mean of one id, or an array for a list or array of ids. A tuple is one id."""
        names = self.graph.names
        if names.values is None and type(ids) is int and 0 <= ids < names.n_arms:
            return float(self._means_at(ids))
        if isinstance(ids, list | range) or getattr(ids, "ndim", 0) > 0:
            return self._means_at(names.positions(ids))
        return float(self._means_at(names.positions([ids]))[0])

    def evaluate(self, ids: Any) -> Any:
        """A noisy reward for one id, or an array of them for an array of ids."""
        means = self.means_of(ids)
        single = isinstance(means, float)
        if self._rewards is not None:
            drawn = self._rewards(np.atleast_1d(means), self._rng)
            return float(drawn[0]) if single else drawn
        return means + self.noise * self._rng.standard_normal(None if single else len(means))

    @property
    def best_mean(self) -> float:
        return self._stated.sign * self._score_at_rank(1)

    def is_correct(self, answer: Any) -> bool:
        """Whether an id, or a list of `top_k` ids, meets the claim that `.settings` asks for."""
        stated = self._stated
        scores = np.atleast_1d(stated.sign * self.means_of(answer))
        if stated.top_fraction is not None:
            rival = self._score_at_rank(math.ceil(stated.top_fraction * self.graph.n_arms))
        elif len(scores) == 1:
            rival = self._score_at_rank(1)
        else:
            others = np.delete(stated.sign * self.means, self.graph.names.positions(answer))
            rival = others.max(initial=-np.inf)
        return bool(scores.min() + stated.tolerance >= rival)

    def _score_at_rank(self, rank: int) -> float:
        if rank not in self._ranks:
            self._ranks[rank] = self._find_rank(rank)
        return self._ranks[rank]

    def _find_rank(self, rank: int) -> float:
        """The `rank`-th highest of the means, turned so that higher is better."""
        top = np.empty(0)
        for start in range(0, self.graph.n_arms, _CHUNK):
            arms = np.arange(start, min(start + _CHUNK, self.graph.n_arms))
            top = np.concatenate([top, self._stated.sign * self._means_at(arms)])
            top = np.partition(top, -min(rank, len(top)))[-rank:]
        return float(top.min())

    def replace(self, *, seed: int | None = None, **settings: Any) -> Self:
        """The same graph, means and kind of noise, with other settings and the noise started afresh.

        A setting of None is dropped. A new `noise` changes what the study is told, not the rewards.
        """
        other = copy.copy(self)
        other._state({**self.settings, **settings})
        other._restart(self.seed if seed is None else seed)
        return other

    def graph_free(self) -> Self:
        """The same problem with nothing assumed of the graph."""
        return self.replace(smoothness=None, max_step=None)

    def shuffled(self) -> Problem:
        """Each arm gets the mean of another, drawn at random, so the stated assumptions become false."""
        return self._on(self.graph, stream(self.seed, "shuffle").permutation(self.means), self.settings)

    def told_the_clusters(self) -> Problem:
        """One arm from each true cluster, and no graph: the yardstick for a method that must find them."""
        if self.clusters is None:
            raise InputError("This problem has no true clusters.")
        firsts = np.full(int(self.clusters.max()) + 1, -1)
        for start in range(0, len(self.clusters), _CHUNK):
            found, places = np.unique(self.clusters[start : start + _CHUNK], return_index=True)
            firsts[found] = np.where(firsts[found] < 0, start + places, firsts[found])
            if firsts.min() >= 0:
                break
        means = self._means_at(firsts[firsts >= 0])
        return self._on(Graph.edgeless(len(means)), means, self.graph_free().settings)

    def _on(self, graph: Graph, means: Floats, settings: dict[str, Any]) -> Problem:
        other = Problem(graph, means, seed=self.seed, rewards=self._rewards, **settings)
        other.noise = self.noise
        return other
