"""Draws each plot on Matplotlib axes."""

from typing import Any

import numpy as np

from bestarm.report.layout import THE_REST
from bestarm.report.subject import Map, Subject
from bestarm.runtime.optional import require

Axes = Any
_BLUE, _ORANGE, _GREY, _PALE, _SKY = "#1f5fa8", "#d9730d", "#6b7280", "#d4d7dc", "#8fbcec"
_MOST_NAMED_DISCS = 20


def printable(value: Any, longest: int) -> str:
    """Control characters are spelt out: they could hide or reorder the text around them."""
    text = str(value)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: longest + 1])
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def _plain_text(**options: Any) -> dict[str, Any]:
    return {"parse_math": False, "usetex": False, **options}


def _frame(ax: Axes, x: str, y: str) -> None:
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#eceef1")
    ax.set_axisbelow(True)


def _legend(ax: Axes) -> None:
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)


def _value_label(subject: Subject) -> str:
    return f"value ({'higher' if subject.settings.sign > 0 else 'lower'} is better)"


def _against_pulls(subject: Subject, ax: Axes, y: str) -> None:
    _frame(ax, "pulls", y)
    ax.set_xlim(0, 1.02 * max(subject.history.pulls[-1], 1))
    ax.locator_params(axis="x", integer=True, nbins=5)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    _legend(ax)


def _line(subject: Subject, ax: Axes, values: Any, color: str, label: str) -> None:
    ax.plot(subject.history.pulls, values, color=color, label=label, marker="o", ms=4, markevery=[-1])


def _say(ax: Axes, words: str) -> None:
    ax.text(0.5, 0.5, words, ha="center", va="center", color=_GREY, transform=ax.transAxes)
    ax.set_axis_off()


def leaders(subject: Subject, ax: Axes, k: int = 10) -> None:
    if not (rows := subject.leaders(k)):
        return _say(ax, "There are no results yet.")
    places, means = np.arange(len(rows)), [np.nan if row.mean is None else row.mean for row in rows]
    if subject.are_exact(rows):
        ax.plot(means, places, "o", color=_ORANGE, label="measured value")
    else:
        label = "Grub's estimate and bounds" if subject.result.grub else "model's estimate and 90% interval"
        ax.hlines(places, *np.transpose([row.interval for row in rows]), color=_SKY, linewidth=4)
        ax.plot([row.estimate for row in rows], places, "o", color=_BLUE, label=label)
        ax.plot(means, places, "x", color=_ORANGE, label="mean of the arm's results")
    ax.set_yticks(places, [printable(row.id, 28) for row in rows], **_plain_text())
    ax.set_ylim(len(rows) - 0.5, -0.5)
    _frame(ax, _value_label(subject), "arm")
    _legend(ax)


def in_play(subject: Subject, ax: Axes) -> None:
    history = subject.history
    _line(subject, ax, history.in_play, _BLUE, "in play")
    _line(subject, ax, history.arms_pulled, _GREY, "pulled at least once")
    ax.set_ylim(0.7, 1.5 * max(history.in_play.max(), history.arms_pulled.max(), 7))
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.tick_params(axis="y", which="minor", left=False, labelleft=False)
    _against_pulls(subject, ax, "arms")


def best(subject: Subject, ax: Axes) -> None:
    history = subject.history
    if np.isnan(history.best_value).all():
        return _say(ax, "There are no results yet.")
    _line(subject, ax, history.best_value, _ORANGE, "best single result")
    # In a search the page's leader is the model's, and this line would be about another arm.
    followed = subject.graph.names.at(subject.state.director.verdict().answer[:1]).tolist()
    is_of_leader = followed == [subject.result.best]
    if is_of_leader and not np.allclose(history.leader_mean, history.best_value, atol=0, equal_nan=True):
        _line(subject, ax, history.leader_mean, _BLUE, "leader's mean")
    _against_pulls(subject, ax, _value_label(subject))


def gap(subject: Subject, ax: Axes) -> None:
    gaps = subject.history.gap
    if np.isinf(gaps).all():
        return _say(ax, "No gap is proved yet.")
    _line(subject, ax, np.where(np.isinf(gaps), np.nan, gaps), _BLUE, "proved gap")
    if tolerance := subject.settings.tolerance:
        ax.axhline(tolerance, color=_GREY, linestyle="--", linewidth=1, label="tolerance")
    # The first gaps are many times the last, which would look like 0 on a linear scale.
    if gaps.min() > 0 and gaps[np.isfinite(gaps)].max() > 10 * gaps.min():
        ax.set_yscale("log")
        ax.locator_params(axis="y", subs=(1, 2, 5))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="y", which="minor", labelleft=False)
    else:
        ax.set_ylim(bottom=0)
    _against_pulls(subject, ax, "gap to the best")


def _draw_discs(drawn: Map, ax: Axes) -> float:
    """Returns the area of a dot that fits between its neighbours."""
    layout = drawn.layout
    shapes, circle = require("matplotlib.collections"), require("matplotlib.patches").Circle
    ax.add_collection(shapes.LineCollection(layout.lines, color=_PALE, linewidth=0.6, zorder=0))
    discs = [circle(centre, radius) for centre, radius in zip(layout.centres, layout.radii, strict=True)]
    ax.add_collection(shapes.PatchCollection(discs, facecolor="#f8f9fb", edgecolor=_PALE, linewidth=0.6))
    margin = layout.radii[:, None] + 1.5
    low, high = (layout.centres - margin).min(axis=0), (layout.centres + margin).max(axis=0)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    for disc, name in layout.names.items():
        # Among many, only the first, which is the leader's, and the one for all other groups.
        if len(layout.names) <= _MOST_NAMED_DISCS or (disc == 0 and drawn.n_leaders) or name is THE_REST:
            above = layout.centres[disc] + (0, layout.radii[disc] + 0.02 * (high - low).max())
            backing = {"facecolor": "white", "alpha": 0.8, "pad": 1, "linewidth": 0}
            ax.text(
                *above, printable(name, 20), **_plain_text(ha="center", va="center", size=8, bbox=backing)
            )
    # Arms lie one unit apart, and a marker's size is in points.
    room = 72 * ax.figure.get_size_inches() * ax.get_position(original=True).size
    return float(np.clip(0.9 * (room / (high - low)).min(), 2, 9)) ** 2


def _draw_dots(drawn: Map, area: float, ax: Axes) -> None:
    plain = ~drawn.excluded & (np.arange(len(drawn.pulled)) >= drawn.n_leaders)
    pulled, unpulled, out = plain & drawn.pulled, plain & ~drawn.pulled, drawn.ruled_out
    pulled_area = max(area, 14) if pulled.sum() < 1000 else area
    in_play = ", in play" if out.any() else ""
    for chosen, label, size, color, marker in (
        (unpulled & out, "not pulled, ruled out", area, _PALE, "o"),
        (pulled & out, "pulled, ruled out", pulled_area, "#4b5563", "o"),
        (unpulled & ~out, f"not pulled{in_play}", area, _SKY, "o"),
        (pulled & ~out, f"pulled{in_play}", pulled_area, _ORANGE, "o"),
        (drawn.excluded, "excluded", area, "#b42318", "X"),
    ):
        if chosen.any():
            ax.scatter(*drawn.layout.points[chosen].T, size, color, marker=marker, linewidths=0, label=label)


def graph_map(subject: Subject, ax: Axes) -> None:
    drawn = subject.map
    _draw_dots(drawn, _draw_discs(drawn, ax), ax)
    if drawn.n_leaders:
        label = subject.role if drawn.n_leaders == 1 else f"best {drawn.n_leaders}"
        stars = drawn.layout.points[: drawn.n_leaders].T
        ax.scatter(
            *stars, 130, "#ffd21f", marker="*", edgecolors="black", linewidths=0.7, label=label, zorder=4
        )
    legend = ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    for handle in legend.legend_handles:
        handle.set_sizes([60])
