"""How many pulls the pooled certificate needs in a scenario."""

from dataclasses import dataclass

import numpy as np

from bestarm.planning.scenario import Scenario
from bestarm.rules.assumption import Assumption
from bestarm.rules.bounds import scaled
from bestarm.rules.layers import Layers
from bestarm.rules.widths import gaussian_radius
from bestarm.runtime.arrays import Bools, Floats, Ints, merged

_NEVER = 1e15
# Where the threshold lies, as shares of the way from the answer down to the nearest rival.
_THRESHOLDS = (0.03, 0.08, 0.16, 0.28, 0.42, 0.58)


def fewest_pulls(layers: Layers, n_drawn: int) -> int:
    """No run can be certified sooner."""
    if not layers.assumptions:
        return n_drawn or layers.n_arms
    if n_drawn or len(layers.assumptions) > 1:
        return 1
    top = layers.groups[:1].max(axis=0, initial=-1)
    size, assumption = layers.cells.size, layers.assumptions[0]
    pulls = len(merged(top[top >= 0])) + int(size[top < 0].sum())
    if assumption.scale and not layers.settings.tolerance and layers.settings.noise != 0 and (top >= 0).all():
        # No group's bound can part the answer from the other arms of its cell.
        pulls += int(size.min()) - 1
    return pulls


@dataclass(frozen=True)
class _Level:
    """One level of groups, by set of arms."""

    group: Ints
    mean: Floats
    bias: Floats
    upper_level: Floats
    lower_level: Floats


class Predictor:
    """Pulls to lift the leaders' lower bounds to a threshold, and to bring all upper bounds down to it."""

    def __init__(self, layers: Layers, scenario: Scenario) -> None:
        self._layers, self._scenario, self._settings = layers, scenario, layers.settings
        self._stated = [(each, self._levels(each)) for each in layers.assumptions]
        self._apart = [self._farthest_leader(each) for each in layers.assumptions]

    def _farthest_leader(self, assumption: Assumption) -> Floats:
        """Each set's greatest distance from a leader."""
        cells = assumption.to_own(self._scenario.cell)
        apart, finite = np.zeros(len(cells)), np.arange(len(cells))
        for cell in set(cells[: self._scenario.n_leaders].tolist()):
            apart[finite] = np.maximum(apart[finite], assumption.cover.distance(cell, cells[finite]))
            finite = finite[np.isfinite(apart[finite])]
        return apart

    def _levels(self, assumption: Assumption) -> list[_Level]:
        layers, scenario, bias, levels = self._layers, self._scenario, assumption.cover.new_bias(), []
        cell = scenario.cell
        for level, row in enumerate(range(assumption.rows.start, assumption.rows.stop)):
            group, weight = layers.groups[row, cell], scenario.size * layers.pooled[row, cell]
            total = np.bincount(group + 1, weight)[group + 1]
            mean = np.bincount(group + 1, weight * scenario.mean)[group + 1] / np.maximum(total, 1)
            unit_bias = assumption.to_stack(bias(level, assumption.to_own(cell), weight))[cell]
            unit_bias[(group < 0) | (total == 0)] = np.inf
            levels.append(
                _Level(
                    group,
                    mean,
                    unit_bias,
                    layers.levels.upper_of_groups[row, cell],
                    layers.levels.joint_of_groups[row, cell],
                )
            )
        return levels

    def _needed(self, room: Floats, level: Floats, mean: Floats) -> Floats:
        """The pulls after which a pool's width is within `room`."""
        settings, sigma = self._settings, self._settings.sigma or 0.0
        if not sigma:
            return np.where(room >= 0, 1.0, _NEVER)
        scale: Floats | float = sigma
        if settings.signed_range is not None and self._scenario.absolute:
            low, high = settings.signed_range
            # The variance that bounded values can have, a little way from the mean towards the middle.
            near = np.clip(
                mean + np.clip((low + high) / 2 - mean, -np.abs(room) / 2, np.abs(room) / 2), low, high
            )
            scale = np.clip(np.sqrt((near - low) * (high - near)), sigma * 1e-6, sigma)
        ratio = np.minimum(scale / np.maximum(room, sigma * 1e-12), 1e6)
        pulls = np.maximum((5 * ratio) ** 2, 1)
        for _ in range(2):
            pulls = np.maximum((gaussian_radius(pulls, level) * ratio) ** 2 * pulls, 1)
        return np.where(ratio < 1e6, np.ceil(pulls), _NEVER)

    def pulls(self, factor: float | None = 1.0) -> tuple[float, int]:
        """The pulls and the number of pools that they go to, with every assumption multiplied by `factor`.

        A factor of None drops the assumptions. An estimated spread is taken to be 0.
        """
        scenario, tolerance = self._scenario, self._settings.tolerance
        scales = [] if factor is None else [factor * (each.scale or 0.0) for each, _ in self._stated]
        rival = np.arange(len(scenario.cell)) >= scenario.n_leaders
        for apart, scale in zip(self._apart, scales, strict=False):
            rival &= scaled(apart, scale) > tolerance
        if not rival.any():
            return float(scenario.n_leaders), scenario.n_leaders
        top = scenario.mean[: scenario.n_leaders].min()
        room = top - scenario.mean[rival].max() + tolerance
        pulls, pools = min(self._at(top - share * room, rival, scales) for share in _THRESHOLDS)
        return (pulls if pulls < _NEVER else np.inf), pools

    def _at(self, threshold: float, rival: Bools, scales: list[float]) -> tuple[float, int]:
        layers, scenario = self._layers, self._scenario
        leaders, ceiling = slice(scenario.n_leaders), threshold + self._settings.tolerance
        # Without assumptions single arms have all of δ, not half.
        saved = np.log(2) if layers.assumptions and not scales else 0.0
        drawn = round(scenario.size.sum()) if self._settings.top_fraction else 0
        lower_level = layers.levels.joint_of_slots(scenario.cell[leaders], drawn) - saved
        for_leaders = self._needed(scenario.mean[leaders] - threshold, lower_level, scenario.mean[leaders])
        upper_level = layers.levels.upper_of_arms[scenario.cell] - saved
        cost = self._needed(ceiling - scenario.mean, upper_level, scenario.mean) * scenario.size * rival
        pools = scenario.size * rival
        for (_, levels), scale in zip(self._stated, scales, strict=False):
            for level in reversed(levels):
                bias = scaled(level.bias, scale)
                room = (level.mean - bias - threshold)[leaders]
                for_leaders = np.minimum(
                    for_leaders, self._needed(room, level.lower_level[leaders], level.mean[leaders])
                )
                needed = self._needed(ceiling - level.mean - bias, level.upper_level, level.mean)
                _pool_where_cheaper(level.group, needed, cost, pools)
        return float(for_leaders.sum() + cost.sum()), scenario.n_leaders + round(pools.sum())


def _pool_where_cheaper(group: Ints, needed: Floats, cost: Floats, pools: Floats) -> None:
    """Give each group the count that saves most. It replaces the `cost` of the sets that need no more."""
    sets = np.flatnonzero((needed < _NEVER) & (cost > 0))
    if not len(sets):
        return
    sets = sets[np.lexsort((needed[sets], group[sets]))]
    is_first = np.diff(group[sets], prepend=-1) > 0
    firsts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    # Clipping keeps a hopeless set from swamping the running sum of the groups after it.
    own = np.minimum(cost[sets], 2 * needed[sets].max() + 1)
    running = np.cumsum(own)
    replaced = running - (running - own)[firsts][run]
    saving = replaced - needed[sets]
    best = np.lexsort((-saving, run))[firsts][run]
    settled = (np.arange(len(sets)) <= best) & (saving[best] > 0)
    share = (own / replaced[best])[settled]
    cost[sets[settled]], pools[sets[settled]] = share * needed[sets[best[settled]]], share


def predicted_pulls(layers: Layers, scenario: Scenario, dropped: bool = False) -> float:
    return Predictor(layers, scenario).pulls(None if dropped else 1.0)[0]
