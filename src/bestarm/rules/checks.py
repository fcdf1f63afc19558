"""Running tests of what the user stated. Each is valid at all times and under any sampler.

They see every result, even those that the certificate may not use yet: a false alarm only costs pulls.
docs/assumptions.md derives them.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bestarm.observations import Tally
from bestarm.rules.assumption import Assumption
from bestarm.rules.bounds import arm_sample, scaled
from bestarm.rules.verdict import Check
from bestarm.rules.widths import Noise
from bestarm.runtime.arrays import Floats, Ints
from bestarm.settings import MAX_VALUE, Settings

# The spread test is strongest against means whose variance within groups is σ² over one of these.
_PRIOR_PULLS = np.array([0.5, 4.0, 32.0, 256.0])[:, None]
# Weights are cut off at this many priors, or one much-pulled arm would widen what its whole group is allowed.
_HEAVIEST = 12
# The noise test is strongest against variances that are this many times too large.
_EXCESS = np.array([1.1, 1.4, 2.5, 10.0])[:, None]
_ROUNDING = 1e-12


def check_level(settings: Settings) -> float:
    """All the tests together raise a false alarm with probability at most δ."""
    return float(np.log((len(settings.assumptions) + 1) / settings.delta))


def _largest_refuted(is_refuted: Callable[[float], bool], start: float) -> float:
    """By bisection, for a test that refutes small values only."""
    low, high = 0.0, start
    while is_refuted(high) and high < MAX_VALUE:
        low, high = high, 8 * high
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_refuted(middle) else (low, middle)
    return low


class NoiseTest:
    """Repeats of an arm must not differ more than `noise` allows."""

    def __init__(self, tally: Tally, settings: Settings) -> None:
        self._tally, self._level, self._noise = tally, check_level(settings), settings.noise or 0.0
        self._repeated = np.flatnonzero(tally.rows > 1)

    def refutes(self, noise: float) -> bool:
        tally, slots = self._tally, self._repeated
        if not len(slots):
            return False
        rows, scatter = tally.rows[slots], tally.scatter[slots]
        scatter = np.maximum(scatter - rows * (_ROUNDING * tally.first[slots]) ** 2, 0)
        if noise == 0:
            return bool(scatter.any())

        def evidence(squares: Floats | float, number: Floats | float) -> Floats:
            strongest: Floats = ((1 - 1 / _EXCESS) * squares / noise**2 - number * np.log(_EXCESS)).max(
                axis=0
            )
            return strongest / 2

        # Leaving out each arm's first pull keeps the many arms pulled once from drowning the evidence.
        later = tally.sum_squares[slots] - tally.sums[slots] ** 2 / (tally.counts[slots] - 1)
        later = np.where(rows == tally.counts[slots], np.minimum(later, scatter), 0)
        # Only an arm that scatters more than the noise allows on average can give evidence alone.
        wide = np.flatnonzero(scatter > noise**2 * (rows + self._level))
        strongest = max(
            evidence(scatter.sum(), tally.rows.sum())[0],
            evidence(later.sum(), (rows - 1).sum())[0],
            (evidence(scatter[wide], rows[wide]) - np.log((slots[wide] + 1.0) * (slots[wide] + 2.0))).max(
                initial=0
            ),
        )
        return bool(strongest > self._level + np.log(3 * len(_EXCESS)))

    def report(self) -> Check:
        title, slots = f"noise={self._noise:g}", self._repeated
        repeats = int((self._tally.rows[slots] - 1).sum())
        if not repeats:
            return Check(title, "untested", "No arm has been pulled twice.")
        seen = float(np.sqrt(self._tally.scatter[slots].sum() / repeats))
        found = f"The {repeats:,} repeated pulls have a standard deviation of {seen:.3g}"
        if not self.refutes(self._noise):
            return Check(title, "not refuted", f"{found}.")
        least = _largest_refuted(self.refutes, seen)
        return Check(title, "refuted", f"{found}, and rule out any noise below {least:.3g}.", least=least)


class _LevelEvidence:
    """How far pulled arms' means lie from their group's, at one level. Shapes are (priors, groups)."""

    def __init__(self, groups: Ints, radius: Floats, counts: Floats, means: Floats) -> None:
        self.groups, self.radius, self.counts = groups, radius, counts
        self.size = int(groups.max()) + 1
        self.weights = np.minimum(counts**2 / (counts + _PRIOR_PULLS), _HEAVIEST * _PRIOR_PULLS)
        self.total_weight = np.maximum(self._sums(self.weights), 1e-300)
        centres = self._sums(self.weights * means) / self.total_weight
        self.observed = np.sqrt(self._sums(self.weights * (means - centres[:, groups]) ** 2))
        self.allowed = np.sqrt(self._sums(self.weights * radius**2))
        self.by_chance = self._sums(np.log1p(counts / _PRIOR_PULLS))

    def _sums(self, values: Floats) -> Floats:
        return np.stack([np.bincount(self.groups, row, self.size) for row in values])

    def evidence(self, scale: float, separate: bool, n_groups: int) -> float:
        """The log of an e-value: the better of all groups together and of the worst one alone."""
        excess = np.maximum(self.observed - scale * self.allowed, 0) ** 2
        together = excess.sum(axis=1)
        if separate:
            # The groups share one budget of energy. Any price on it gives a lower bound, by weak duality.
            allowed = scale * self.allowed
            price = 0.9 * np.linalg.norm(self.observed * allowed, axis=1, keepdims=True) + 1e-300
            shared = (self.observed**2 * (price / (price + allowed**2))).sum(axis=1) - price[:, 0]
            together = np.maximum(together, shared)
        together -= self.by_chance.sum(axis=1)
        alone = (excess - self.by_chance).max() - 2 * np.log(n_groups)
        return float(max(together.max(), alone) / 2 - np.log(2 * len(_PRIOR_PULLS)))

    def detectable(self, scale: float, level: float) -> float:
        """The spread, in units of σ, at which the expected evidence of all groups reaches `level`."""
        free = self.weights * (1 - self.weights / self.total_weight[:, self.groups])
        needed = np.sqrt(2 * (level + np.log(2 * len(_PRIOR_PULLS))) + self.by_chance.sum(axis=1))
        needed = (needed + scale * np.linalg.norm(self.allowed, axis=1)) ** 2 - (free / self.counts).sum(
            axis=1
        )
        return float(np.sqrt(needed / np.maximum(free.sum(axis=1), 1e-300)).min())


class SpreadTest:
    """Arms of one group must not differ more than the assumption allows. `cells` is by slot."""

    def __init__(self, assumption: Assumption, tally: Tally, cells: Ints, settings: Settings) -> None:
        self._assumption, self._settings, self._sigma = assumption, settings, settings.sigma or 0.0
        self._level = check_level(settings)
        self._tally, self._cells = tally, assumption.to_own(cells)
        # Each level's pulled arms, where some group has two.
        self._levels: list[tuple[int, Ints, Ints]] = []
        for level, groups in enumerate(assumption.cover.groups):
            slots = np.flatnonzero((groups[self._cells] >= 0) & (tally.counts > 0))
            present = np.bincount(groups[self._cells[slots]])
            if present.max(initial=0) > 1:
                self._levels.append((level, slots, (np.cumsum(present > 0) - 1)[groups[self._cells[slots]]]))

    def _weigh(self, counts: Floats) -> list[_LevelEvidence]:
        means, radius = self._tally.means, self._assumption.cover.radius
        return [
            _LevelEvidence(
                groups, radius[level, self._cells[slots]], counts[slots], means[slots] / self._sigma
            )
            for level, slots, groups in self._levels
            if self._sigma
        ]

    @cached_property
    def _evidence(self) -> list[_LevelEvidence]:
        return self._weigh(self._tally.counts)

    @cached_property
    def _intervals(self) -> tuple[Floats, Floats]:
        """For all pulled arms at once, with a quarter of the test's α."""
        slots, sample = np.arange(len(self._cells)), arm_sample(self._tally)
        # Whole steps keep the table of boundaries small.
        levels = np.ceil(self._level + np.log(8 * (slots + 1.0) * (slots + 2.0)))
        noise, rounding = Noise.stated(self._settings), _ROUNDING * np.abs(sample.means)
        return noise.bound(sample, levels, -1) - rounding, noise.bound(sample, levels, 1) + rounding

    def refutes(self, scale: float) -> bool:
        if not self._levels:
            return False
        assumption, cover = self._assumption, self._assumption.cover
        needed = self._level + np.log(len(cover.groups) / 0.75)
        for (level, _, _), found in zip(self._levels, self._evidence, strict=False):
            if (
                found.evidence(scale / self._sigma, assumption.separate and not level, cover.n_groups)
                > needed
            ):
                return True
        lower, upper = self._intervals
        if lower.max() <= upper.min():
            return False
        for level, slots, groups in self._levels:
            slack = scale * cover.radius[level, self._cells[slots]]
            ceiling = np.full(len(slots), np.inf)
            np.minimum.at(ceiling, groups, upper[slots] + slack)
            if (lower[slots] - slack > ceiling[groups]).any():
                return True
        top = int(lower.argmax())
        return bool(
            (lower[top] - upper > scaled(cover.distance(int(self._cells[top]), self._cells), scale)).any()
        )

    def least(self) -> float:
        """The results refute every scale below this one."""
        return _largest_refuted(self.refutes, self._sigma or 1.0) if self.refutes(0.0) else 0.0

    def report(self) -> Check:
        title, scale = self._assumption.title, self._assumption.scale
        assert scale is not None
        if not self._levels:
            return Check(title, "untested", "No group has two pulled arms.")
        pulled = f"{len(self._levels[0][1]):,} pulled arms"
        if self.refutes(scale):
            least, by_level = self.least(), isinstance(self._assumption.stated.value, tuple)
            amount = f"{least:.3g} times as much" if by_level else f"{least:.3g}"
            detail = (
                f"Among {pulled}, those that share a group differ too much: it would need at least {amount}."
            )
            return Check(title, "refuted", detail, least=least)
        if not self._sigma:
            return Check(title, "not refuted", f"The exact values of {pulled} agree with it.", detectable=0.0)
        level = self._level + np.log(len(self._assumption.cover.groups) / 0.75)
        # The most pulled arms were chosen for being alike, so they would show less than their counts suggest.
        counts = self._tally.counts
        typical = self._weigh(np.minimum(counts, np.quantile(counts[counts > 0], 0.8)))
        spread = self._sigma * min(found.detectable(scale / self._sigma, level) for found in typical)
        detail = (
            f"Means with a standard deviation of {spread:.2g} within groups would likely have refuted it."
        )
        return Check(title, "not refuted", detail, detectable=spread)
