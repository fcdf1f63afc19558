"""How a study came to where it is, found by replaying its tickets."""

from dataclasses import dataclass

import numpy as np

from bestarm.observations import Origin, Status
from bestarm.runtime.arrays import Floats, Ints
from bestarm.study.state import State


@dataclass(frozen=True, eq=False)
class History:
    """Columns with a row for each checkpoint. Results count in the order asked.

    Every row is under the present settings, and without the statements that have been refuted since.

    gap: as in `Result`, for the rule's own leader. It is infinite while nothing is proved.
    best_value: the best single result so far, or NaN before any.
    leader_mean: the raw mean of the rule's leader or, if it has none, the best raw mean.
    """

    pulls: Ints
    in_play: Ints
    arms_pulled: Ints
    gap: Floats
    best_value: Floats
    leader_mean: Floats


def _checkpoints(state: State, number: int) -> Ints:
    """Lengths of the log: half of them evenly spaced, and half in equal ratios."""
    log = state.log
    told = log.having(Status.TOLD)
    ends: Ints = told[log.origin[told] != Origin.HISTORY] + 1
    if len(ends) > number:
        ranks = [space(1, len(ends), number // 2) for space in (np.linspace, np.geomspace)]
        ends = ends[np.unique(np.rint(ranks).astype(np.int64)) - 1]
    return ends[:-1]


def _row(state: State) -> tuple[float, ...]:
    log, sign, director = state.log, state.settings.sign, state.director
    verdict, view = director.verdict(), director.view()
    valued = log.having(Status.TOLD, Status.HINT)
    values = sign * log.value[valued[~np.isin(log.arm[valued], log.excluded)]]
    means = view.means[view.arms == verdict.answer[0]] if len(verdict.answer) else view.means[:0]
    means = means if len(means) else view.means[~np.isin(view.arms, log.excluded)]
    best, leader = (sign * column.max() if len(column) else np.nan for column in (values, means))
    gap = np.inf if verdict.estimated else verdict.gap
    return log.pulls, verdict.n_in_play, len(view.arms), gap, best, leader


def replay(state: State, n_checkpoints: int) -> History:
    earlier, rows = state.empty_replica(), []
    # What rested on a statement that has since been refuted was never proved.
    earlier.agenda.refuted = dict(state.director.verdict().refuted)
    for n_tickets in _checkpoints(state, n_checkpoints).tolist():
        earlier.follow(state, n_tickets)
        rows.append(_row(earlier))
    pulls, in_play, pulled, gap, best, leader = np.array([*rows, _row(state)]).T
    return History(
        pulls.astype(np.int64), in_play.astype(np.int64), pulled.astype(np.int64), gap, best, leader
    )
