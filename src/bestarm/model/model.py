"""The model of a study's graphs: which terms it has, and its fit to the results."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bestarm.graph import Graph
from bestarm.graph.cover import Cover, Metric, no_groups
from bestarm.graph.edges import EdgeStructure
from bestarm.graph.labels import LabelStructure
from bestarm.model.diffusion import degree_features, heat_terms
from bestarm.model.feature_terms import coordinate_terms, feature_terms
from bestarm.model.field import Field
from bestarm.model.kernel import Kernel, fit_kernel
from bestarm.model.nested import Nested, fit_steps
from bestarm.model.posterior import Posterior
from bestarm.model.scale import Scale
from bestarm.model.smooth import Smooth
from bestarm.model.terms import SameGroup, Term
from bestarm.runtime.arrays import Floats, Ints
from bestarm.runtime.blas import with_one_scipy_thread

# Up to these sizes every arm is scored, and edges enter through heat kernels. Beyond, only groups do.
MAX_SCORED_ARMS = 2_000_000
MAX_HEATED_EDGES = 25_000_000
# A stated noise is often an upper bound. It counts as much as this many repeats.
_STATED_NOISE_REPEATS = 4
_PRESUMED_NOISE = 0.5
_REFIT_GROWTH = 1.04
_MOST_FITTED = 512
_DEGREES_SHARE = 0.4

# Terms depend on the graph alone, so its studies share them.
_built: WeakKeyDictionary[Graph, list[Term]] = WeakKeyDictionary()


def _pull_noise(stated: float | None, counts: Ints, squares: Floats) -> float | None:
    """The variance of one pull, or None if it is not stated and no arm has been repeated."""
    known = np.isfinite(squares)
    repeats, scatter = float((counts[known] - 1).sum()), float(squares[known].sum())
    if stated is None:
        return scatter / repeats if repeats else None
    return stated and (_STATED_NOISE_REPEATS * stated**2 + scatter) / (_STATED_NOISE_REPEATS + repeats)


def _settled(n_results: int) -> int:
    """How many of the first results the weights are fitted to, so that one more rarely means a new fit."""
    size = min(n_results, 20)
    while (larger := int(size * _REFIT_GROWTH) + 1) <= n_results:
        size = larger
    return size


def _group_of(cover: Cover, level: int, arms: Ints) -> Ints:
    return np.asarray(cover.groups[level, cover.cells.holding(arms)], np.int64)


def _terms_by_arm(graph: Graph) -> list[Term]:
    if graph.features is not None:
        # Its edges follow from the features, so they would cost time and tell the model nothing new.
        return feature_terms("features", graph.features)
    degrees = coordinate_terms("degrees", degree_features(graph.adjacency), _DEGREES_SHARE)
    return heat_terms("edges", 1.0, graph.adjacency) + degrees


class Model:
    """Making one costs nothing. `metric` picks the index of a graph that is too large to score arm by arm."""

    def __init__(
        self, graphs: Sequence[Graph], *, noise: float | None, seed: int, metric: Metric = "path"
    ) -> None:
        self._graphs, self._noise, self._seed, self._metric = graphs, noise, seed, metric
        self._n_arms = graphs[0].n_arms
        self._last: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def _remembered(self, name: str, make: Callable[..., Any], *arrays: Any) -> Any:
        """`make(*arrays)`, which is kept until `name` is asked for with other arrays."""
        if name not in self._last or not all(
            np.array_equal(old, new, equal_nan=True)
            for old, new in zip(self._last[name][0], arrays, strict=True)
        ):
            self._last[name] = tuple(np.array(array) for array in arrays), make(*arrays)
        return self._last[name][1]

    def _by_groups(self, graph: Graph) -> bool:
        if graph.features is not None:
            return False
        if not isinstance(graph.structure, EdgeStructure) or self._n_arms > MAX_SCORED_ARMS:
            return True
        return not 0 < graph.n_edges <= MAX_HEATED_EDGES

    def _cover(self, graph: Graph) -> Cover:
        if isinstance(graph.structure, LabelStructure):
            return graph.structure.nested_cover([1.0] * graph.structure.depth)
        if isinstance(graph.structure, EdgeStructure) and graph.n_edges:
            return graph.structure.cover(self._metric)
        return no_groups(self._n_arms)

    def find_groups(self) -> None:
        """Build now any index that a fit would need."""
        _ = self._covers

    @cached_property
    def _covers(self) -> list[Cover]:
        return [self._cover(graph) for graph in self._graphs if self._by_groups(graph)]

    @cached_property
    def _terms(self) -> list[Term]:
        terms = []
        for number, graph in enumerate(self._graphs):
            for term in map(copy, self._terms_of(graph)):
                term.source += f" of graph {number}" if len(self._graphs) > 1 else ""
                terms.append(term)
        return terms

    def _terms_of(self, graph: Graph) -> list[Term]:
        if self._by_groups(graph):
            cover = self._cover(graph)
            levels = range(len(cover.groups))
            return [SameGroup("groups", 1.0, partial(_group_of, cover, level)) for level in levels]
        if graph not in _built:
            _built[graph] = _terms_by_arm(graph)
        return _built[graph]

    @cached_property
    def _tree(self) -> Cover | None:
        """The one set of groups that is all there is to know, if so."""
        grouped = [cover for cover in self._covers if len(cover.groups)]
        if len(self._covers) == len(self._graphs) and len(grouped) == 1:
            return grouped[0]
        return None if self._terms else no_groups(self._n_arms)

    @with_one_scipy_thread
    def fit(self, arms: Ints, counts: Ints, means: Floats, squares: Floats) -> Posterior:
        """The posterior given distinct arms' results, higher being better. It depends on nothing else."""
        arrays = np.asarray(arms, np.int64), np.asarray(counts), np.asarray(means, float), np.asarray(squares)
        posterior: Posterior = self._remembered("posterior", self._posterior, *arrays)
        return posterior

    def _scaled(self, counts: Ints, means: Floats, squares: Floats) -> tuple[Scale, Floats, Floats]:
        noise = (_pull_noise(self._noise, counts, squares) or 0.0) ** 0.5
        scale = Scale(means, noise)
        return scale, scale.forward(means), scale.variance(means, noise / np.sqrt(counts))

    def _kernel(self, arms: Ints, counts: Ints, means: Floats, squares: Floats) -> Kernel:
        _, values, noise = self._scaled(counts, means, squares)
        kept = np.linspace(0, len(arms) - 1, min(len(arms), _MOST_FITTED)).astype(np.int64)
        return fit_kernel(self._terms, arms[kept], values[kept], noise[kept])

    def _posterior(self, arms: Ints, counts: Ints, means: Floats, squares: Floats) -> Posterior:
        scale, values, noise = self._scaled(counts, means, squares)
        smooth: Smooth
        if self._tree is not None:
            smooth = Nested(self._tree, fit_steps(self._tree, arms, values, noise), arms, values, noise)
        else:
            settled = (column[: _settled(len(arms))] for column in (arms, counts, means, squares))
            kernel = self._remembered("kernel", self._kernel, *settled)
            smooth = Field(kernel, arms, values, noise)
        pull_noise, own = _pull_noise(self._noise, counts, squares), smooth.own
        if pull_noise is None:
            # Single results cannot tell noise from an arm's own part, so a share is presumed.
            own, noise = own * (1 - _PRESUMED_NOISE), own * _PRESUMED_NOISE / counts
        order = np.argsort(arms)
        scored = self._tree is None and (self._n_arms <= MAX_SCORED_ARMS or not self._covers)
        return Posterior(
            smooth=smooth,
            scale=scale,
            arms=arms[order],
            means=means[order],
            values=values[order],
            noise=noise[order],
            own=own,
            pull_noise=pull_noise or 0.0,
            noise_is_known=pull_noise is not None,
            n_arms=self._n_arms,
            covers=None if scored else self._covers,
            independent=self._tree is not None and not len(self._tree.groups),
            seed=self._seed,
        )
