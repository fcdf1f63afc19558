"""What the model believes of each arm, given the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bestarm.graph.cover import Cover
from bestarm.model.candidates import apart, best_places, group_mates, random_arms, spread_over_groups
from bestarm.model.scale import Scale
from bestarm.model.smooth import Smooth
from bestarm.model.widths import half_widths
from bestarm.runtime.arrays import Floats, Ints, merged
from bestarm.runtime.blas import with_one_scipy_thread

_NONE = np.empty(0, np.int64)
# Pairs of arms that may be compared to score them all.
_EFFORT = 200_000_000
_MOST_EXACT_MEANS = 50_000


def _shortlist(k: int) -> int:
    """How many arms, ranked by rough means, get exact ones when the best `k` are wanted."""
    return 4 * k + 2000


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior:
    """`arms` are the pulled arms, sorted, and `means`, `values` and `noise` run beside them.

    values: the means on the model's scale, with `noise` their variances there.
    own: the variance of an arm's mean about the smooth part.
    pull_noise: the variance of one pull on the rewards' scale, as stated or as repeats show it, else 0.
    covers: where to look for good arms, if the arms are not scored one by one.
    independent: nothing joins the arms, so a pull says next to nothing of any other.
    """

    smooth: Smooth
    scale: Scale
    arms: Ints
    means: Floats
    values: Floats
    noise: Floats
    own: float
    pull_noise: float
    noise_is_known: bool
    n_arms: int
    covers: Sequence[Cover] | None
    independent: bool
    seed: int

    @with_one_scipy_thread
    def predict(self, arms: Ints) -> tuple[Floats, Floats, Floats]:
        """The estimate of each arm's mean and the ends of its 90% interval. All NaN before any result."""
        arms = np.asarray(arms, np.int64)
        if not len(self.arms):
            return np.full(len(arms), np.nan), np.full(len(arms), np.nan), np.full(len(arms), np.nan)
        place, trust = self._trust(arms)
        unsure = trust < 1
        mean, variance = self.mean(arms[unsure]), self.variance(arms[unsure])
        found = np.tile(self.means[place], (3, 1))
        reach = half_widths(self.smooth.left_out(), mean) * np.sqrt(variance)
        found[:, unsure] = [self.scale.backward(mean + side * reach) for side in (0, -1, 1)]
        if not self.noise_is_known:
            # The values may well be exact.
            seen = np.where(trust > 0, self.means[place], found[0])
            return found[0], np.minimum(found[1], seen), np.maximum(found[2], seen)
        return found[0], found[1], found[2]

    @with_one_scipy_thread
    def best(self, k: int, without: Ints = _NONE) -> Ints:
        """The `k` arms with the highest estimates, highest first, whether pulled or not."""
        rng = np.random.default_rng(self.seed)
        closed = merged(np.asarray(without, np.int64), self.arms)
        pulled, fresh = self.best_pulled(k, without), self.promising(_shortlist(k), closed, rng, _EFFORT)
        # Among equal estimates, a measured arm is the safer answer.
        scores = np.concatenate([self.mean(pulled), self.mean(fresh) - 1e-9])
        return np.concatenate([pulled, fresh])[best_places(scores, k, rng)]

    def best_pulled(self, k: int, without: Ints = _NONE) -> Ints:
        """As `best`, among the arms that have a result."""
        rng, allowed = np.random.default_rng(self.seed), ~np.isin(self.arms, without)
        arms = self.arms[allowed][best_places(self.pulled_means[allowed], _shortlist(k), rng)]
        return arms[best_places(self.mean(arms), k, rng)]

    def weights(self) -> dict[str, float]:
        """The share of the variance between arms that each source explains, and the share that none does."""
        parts = {**self.smooth.weights(), "unexplained": self.own}
        return {source: part / sum(parts.values()) for source, part in parts.items()}

    # The rest is for samplers, and works on the model's scale.

    def _trust(self, arms: Ints) -> tuple[Ints, Floats]:
        """Each arm's place among the pulled ones, and the weight that its own results get."""
        if not len(self.arms):
            return np.zeros(len(arms), np.int64), np.zeros(len(arms))
        place = np.minimum(np.searchsorted(self.arms, arms), len(self.arms) - 1)
        return place, np.where(self.arms[place] == arms, self.own / (self.own + self.noise[place]), 0)

    @cached_property
    def pulled_means(self) -> Floats:
        if not self.noise.any():
            return self.values
        return self.values + (self._pulled_shared - self.values) * self.noise / (self.own + self.noise)

    @cached_property
    def leader_noise(self) -> float:
        """The variance of one pull of a leading arm."""
        leaders = np.sort(self.means)[-10:]
        return float(self.scale.variance(leaders, np.full(len(leaders), self.pull_noise**0.5)).mean())

    def mean(self, arms: Ints) -> Floats:
        place, trust = self._trust(arms)
        shared = self.smooth.mean(arms)
        return (1 - trust) * shared + trust * self.values[place] if len(self.arms) else shared

    def variance(self, arms: Ints) -> Floats:
        doubt = 1 - self._trust(arms)[1]
        return doubt**2 * self.smooth.variance(arms) + doubt * self.own

    def joint(self, arms: Ints) -> tuple[Floats, Callable[[Ints], Floats]]:
        """The variances of distinct arms' means, and a function from places to rows of the covariance."""
        doubt = (1 - self._trust(arms)[1]).astype(np.float32)
        shared, shared_rows = self.smooth.joint(arms)
        variance = doubt**2 * shared + doubt * self.own

        def rows(places: Ints) -> Floats:
            block = shared_rows(places)
            if doubt.min() < 1:
                block *= doubt * doubt[places, None]
            block[np.arange(len(places)), places] = variance[places]
            return block

        return variance, rows

    def promising(self, size: int, closed: Ints, rng: np.random.Generator, effort: int) -> Ints:
        """About `size` arms with high means, none in `closed`, which is sorted and holds all pulled arms."""
        if not len(self.arms) or self.n_arms - len(closed) <= size:
            return random_arms(self.n_arms, size, closed, rng)
        if self.covers is None:
            means = self.smooth.sweep(self.n_arms, effort)
            means[closed] = -np.inf
            return best_places(means, size, rng)
        leaders = self.arms[best_places(self._pulled_shared, 20 * size, rng)]
        mates = [group_mates(cover, leaders, size // 3, rng) for cover in self.covers]
        arms = apart(np.concatenate(mates), closed)
        return merged(arms, self.varied(max(size - len(arms), 0), merged(closed, arms), rng))

    @cached_property
    def _pulled_shared(self) -> Floats:
        if self.covers is None and len(self.arms) > _MOST_EXACT_MEANS:
            return self.smooth.sweep(self.n_arms, _EFFORT)[self.arms]
        return self.smooth.mean(self.arms)

    def varied(self, size: int, closed: Ints, rng: np.random.Generator) -> Ints:
        """Distinct arms from all over the graph, in random order, none in the sorted `closed`."""
        spread = [spread_over_groups(cover, size, rng) for cover in self.covers or ()]
        arms = np.concatenate([random_arms(self.n_arms, size, closed, rng), *spread])
        return rng.permutation(apart(arms, closed))
