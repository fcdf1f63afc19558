"""The page's plots, one by one. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from collections.abc import Callable
from functools import partial

from bestarm.report import drawing
from bestarm.report.drawing import Axes
from bestarm.report.subject import Subject
from bestarm.runtime.optional import require
from bestarm.study import Study


def _plot(draw: Callable[[Subject, Axes], None], study: Study, ax: Axes) -> Axes:
    subject = Subject(study)
    ax = require("matplotlib.pyplot").subplots(layout="constrained")[1] if ax is None else ax
    draw(subject, ax)
    return ax


def plot_leaders(study: Study, k: int = 10, *, ax: Axes = None) -> Axes:
    """The `k` best arms, with the model's intervals and their raw means."""
    return _plot(partial(drawing.leaders, k=k), study, ax)


def plot_in_play(study: Study, *, ax: Axes = None) -> Axes:
    """The arms in play, and the arms pulled, against pulls."""
    return _plot(drawing.in_play, study, ax)


def plot_best(study: Study, *, ax: Axes = None) -> Axes:
    """The best single result, and in a proof the leader's raw mean, against pulls."""
    return _plot(drawing.best, study, ax)


def plot_gap(study: Study, *, ax: Axes = None) -> Axes:
    """How close to the best the leader is proved to be, against pulls."""
    return _plot(drawing.gap, study, ax)


def plot_map(study: Study, *, ax: Axes = None) -> Axes:
    """The graph, with what was pulled and what is ruled out."""
    return _plot(drawing.graph_map, study, ax)
