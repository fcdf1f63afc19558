"""One HTML page that needs no other file and runs no script."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from bestarm.errors import InputError
from bestarm.report import drawing
from bestarm.report.drawing import printable
from bestarm.report.subject import Subject
from bestarm.result import Row
from bestarm.runtime.optional import require
from bestarm.settings import whole_number
from bestarm.study import Study
from bestarm.study.overview import overview

_MOST_PLOTTED = 20
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 58rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 0 1rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
#guarantee { border-left: 5px solid #d9730d; background: #fdf6ee; padding: .1rem 1rem }
#guarantee.certified { border-color: #1a7f4b; background: #eef8f2 }
#guarantee h2 { margin-top: .8rem }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: .92rem }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #e3e6ea; vertical-align: top }
th, td.number { overflow-wrap: normal } td { unicode-bidi: isolate; min-width: 4rem }
#checks td:not(:last-child), td.number { white-space: nowrap; font-variant-numeric: tabular-nums }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); gap: 0 2rem }
figure { margin: .8rem 0; break-inside: avoid } img { width: 100% }
figcaption, .note { color: #596372; font-size: .88rem }
"""
_WORDS = "An <i>arm</i> is one of the options being compared, and a <i>pull</i> is one measurement of an arm."
_STATES = {
    "told": "with a result",
    "pending": "waiting for a result",
    "retracted": "with a retracted result",
    "abandoned": "cancelled after starting",
    "cancelled": "cancelled before starting",
}
_ENDINGS = {
    "budget": "the budget is spent",
    "exhausted": "nothing is left to ask",
    "estimated": "the answer is estimated",
    "refuted": "an assumption was refuted",
    "unresolved": "lost or pending results hold up the proof",
}


def _text(value: Any, longest: int = 200) -> str:
    return escape(printable(value, longest))


class _Number(str):
    """A number, already written out. Its cell is not wrapped."""


def _cell(value: str | int) -> str:
    if isinstance(value, int):
        value = _Number(f"{value:,}")
    return (
        f'<td class="number">{value}</td>' if isinstance(value, _Number) else f"<td>{_text(value, 1000)}</td>"
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in heads)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _figure(
    subject: Subject, draw: Callable[[Subject, Any], None], size: tuple[float, float], name: str, caption: str
) -> str:
    image = io.BytesIO()
    # The browser draws the text, with fonts that cover more scripts than Matplotlib's.
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": "bestarm"}]
    with require("matplotlib.style").context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = require("matplotlib.figure").Figure(size, layout="constrained")
        draw(subject, figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<figure><img alt="{name}" src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'


def _guarantee(subject: Subject) -> str:
    result = subject.result
    verdict = "Certified" if result.certified else "Not certified"
    if result.stop_reason in _ENDINGS:
        verdict += f": {_ENDINGS[result.stop_reason]}"
    summary = f"{result.pulls:,} pulls among {subject.graph.n_arms:,} arms."
    if result.answer:
        more = f" and {len(result.answer) - 1:,} more" * (len(result.answer) > 1)
        role = subject.role.capitalize()
        summary = f"{role}: <b><bdi>{_text(result.best)}</bdi></b>{more}, after {summary}"
    # A long id must not crowd out the assumptions.
    claim = result.guarantee.replace(repr(result.best), printable(repr(result.best), 200))
    return (
        f'<section id="guarantee" class="{"certified" * result.certified}"><h2>{verdict}</h2>'
        f"<p>{summary}</p><p>{_text(claim, 6 * len(claim))}</p></section>"
        f'<p class="note">{_WORDS}</p>'
    )


def _estimate_columns(rows: list[Row], has_noise: bool) -> dict[str, list[Any]]:
    """With noise, all are rounded to about 1% of the narrowest interval: more digits mean nothing."""
    narrowest = min((high - low for _, _, (low, high), _, _ in rows if high > low), default=0)
    form = f",.{max(2 - round(math.log10(narrowest)), 0)}f" if has_noise and 1e-6 < narrowest < 1e9 else ".5g"

    def number(*values: float | None) -> _Number:
        return _Number(" to ".join(format(value, form) for value in values if value is not None))

    return {
        "estimate": [number(row.estimate) for row in rows],
        "interval": [number(*row.interval) for row in rows],
        "mean of results": [number(row.mean) for row in rows],
        "pulls": [row.pulls for row in rows],
    }


def _leaders(subject: Subject, study: Study, top: int) -> str:
    if not (rows := subject.leaders(top)):
        return ""
    has_noise = subject.settings.noise != 0
    columns: dict[str, list[Any]]
    if subject.are_exact(rows):
        columns, caption = {"value": [_Number(f"{row.mean:.6g}") for row in rows]}, "Values as measured."
    elif subject.result.grub:
        columns, caption = _estimate_columns(rows, has_noise), "Estimates and intervals are Grub's own."
    else:
        columns = _estimate_columns(rows, has_noise)
        caption = (
            "Estimates and intervals are a model's guesses, and nothing is proved of them. The model also "
            "uses the results of similar arms, so it can rank an unpulled arm, and doubt a lucky one."
        )
    if len(rows) > 1 and subject.settings.sign * (rows[1].estimate - rows[0].estimate) > 0:
        caption += (
            f" The {subject.role} comes first because it is chosen by its results, not by its estimate."
        )
    ids = [str(row.id) for row in rows]
    own = study.file.candidates(subject.graph.names.positions([row.id for row in rows])) if study.file else {}
    own = {name: cells for name, cells in own.items() if cells != ids}
    body = zip([printable(name, 200) for name in ids], *columns.values(), *own.values(), strict=True)
    number = min(len(rows), _MOST_PLOTTED)
    plot = _figure(subject, partial(drawing.leaders, k=number), (9, 1.1 + 0.26 * number), "Leaders", caption)
    table = _table(["arm", *columns, *own], body)
    if (n_chosen := len(subject.result.answer)) > len(rows):
        table += f'<p class="note">These are {len(rows):,} of the {n_chosen:,} chosen arms.</p>'
    return f'<section id="leaders"><h2>Leaders</h2>{plot}{table}</section>'


def _progress(subject: Subject) -> str:
    if not subject.result.pulls:
        return ""
    luck = "" if subject.settings.noise == 0 else " If results are noisy, the best single one is partly luck."
    plots = [(drawing.best, "Best value against pulls", f"The best value found so far.{luck}")]
    if subject.can_rule_out:
        plots.append((drawing.in_play, "Arms in play against pulls", subject.meaning_of_out))
    if math.isfinite(subject.history.gap.min()):
        goal = f"A proof needs it down to {subject.settings.tolerance:g}, the tolerance."
        caption = f"The most by which another arm may beat the leader, as far as is proved. {goal}"
        plots.append((drawing.gap, "Proved gap against pulls", caption))
    figures = "".join(_figure(subject, draw, (4.6, 3), name, caption) for draw, name, caption in plots)
    return f'<section id="progress"><h2>Progress</h2><div class="pair">{figures}</div></section>'


def _checks(subject: Subject) -> str:
    rows = [(check.name, check.status, check.detail) for check in subject.result.checks]
    body = "<p>Grub tests no assumption.</p>" if subject.result.grub else "<p>No assumption was tested.</p>"
    if rows:
        body = _table(["assumption", "finding", "evidence"], rows)
        body += (
            '<p class="note">An assumption that is not refuted may still be false: '
            "no test can see an arm that was never pulled.</p>"
        )
    return f'<section id="checks"><h2>Assumption checks</h2>{body}</section>'


def _record(subject: Subject) -> str:
    status = overview(subject.state)
    counts = {f"pulls {_STATES.get(state, state)}": number for state, number in status.tickets.items()}
    counts |= {"past results": status.history, "arms measured": status.arms_measured}
    counts |= {"arms excluded": status.excluded, "arms in all": status.n_arms}
    tickets = _table(["count", "number"], (row for row in counts.items() if row[1]))
    stated = [
        (each.name, str(value))
        for each in fields(subject.settings)
        if (value := getattr(subject.settings, each.name)) != each.default
    ]
    settings = _table(["setting", "value"], stated)
    return f'<section id="record"><h2>Record</h2><div class="pair">{tickets}{settings}</div></section>'


def html(study: Study, *, title: str | None = None, top: int = 10) -> str:
    """The page as text, with the `top` best arms listed."""
    require("matplotlib")
    subject, top = Subject(study), whole_number("top", top, 1)
    heading = _text(title or (study.file.path.name if study.file else "Study report"))
    graph_map = _figure(subject, drawing.graph_map, (9, 6.5), "Map of the graph", subject.map.caption)
    return "\n".join(
        [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{heading}</title><style>{_STYLE}</style></head><body><h1>{heading}</h1>",
            _guarantee(subject),
            _leaders(subject, study, top),
            _progress(subject),
            f'<section id="map"><h2>Map</h2>{graph_map}</section>',
            _checks(subject),
            _record(subject),
            "</body></html>\n",
        ]
    )


def write(study: Study, path: str | PathLike[str], *, title: str | None = None, top: int = 10) -> None:
    """Write the page to `path`, which must end in .html or .htm."""
    # A slip of the hand must not replace a study or its data.
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name must end in .html, unlike {str(path)!r}.")
    Path(path).write_text(html(study, title=title, top=top), encoding="utf-8")
