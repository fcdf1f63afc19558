"""Which arms and tickets the rows of a user's file mean."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

import numpy as np

from bestarm.cli.campaign import Campaign
from bestarm.cli.mangling import may_become
from bestarm.cli.output import listed
from bestarm.errors import InputError
from bestarm.runtime.arrays import Ints
from bestarm.tables import Dialect, Rows, Table, open_table
from bestarm.tables.numbers import as_number
from bestarm.tables.writer import unescape

# A likely match is looked for among this many ids, after those that were asked for.
_MOST_COMPARED = 200_000


def open_for(campaign: Campaign, path: Path, dialect: Dialect, *more: str) -> Table:
    return open_table(path, [*map(campaign.heading, campaign.columns), *more], dialect, short_rows=True)


def unknown_id(campaign: Campaign, text: str) -> str:
    """The end of a sentence that begins with an id."""
    pending = list(dict.fromkeys(map(str, campaign.study.pending.arms.tolist())))
    others = campaign.ids(np.arange(min(campaign.study.graph.n_arms, _MOST_COMPARED))).tolist()
    for names in (pending, list(map(str, others))):
        if likely := [name for name in names if may_become(name, text)]:
            return (
                f"is not an id of this study. Did a spreadsheet make it from {listed(map(repr, likely), 3)}?"
            )
    close = get_close_matches(text, [*pending, *map(str, others[:10_000])], 1, 0.8)
    return "is not an id of this study." + (f" Did you mean {close[0]!r}?" if close else "")


def arms_of(campaign: Campaign, rows: Rows, not_from: Sequence[int] = (), copies: bool = False) -> Ints:
    """By the id column, or by the candidates' other columns where ids are absent or only row numbers.

    A row that describes a repeated candidate means its first arm or, with `copies`, all of them.
    """
    table = rows.table
    present = {
        name: column
        for name in campaign.columns
        if (column := table.find(campaign.heading(name))) is not None and column not in not_from
    }
    id_column = present.pop(campaign.id_column, None)
    if id_column is not None and not (campaign.is_numbered and present):
        return _by_id(campaign, rows, id_column)
    if not present:
        raise table.no_column(campaign.heading(campaign.id_column))
    meant = _by_columns(campaign, rows, present, id_column)
    return np.fromiter(chain.from_iterable(meant) if copies else (arms[0] for arms in meant), np.int64)


def _by_id(campaign: Campaign, rows: Rows, column: int) -> Ints:
    rows.require(column)
    texts = rows.text(column)
    # An id as a plate shows it comes first, so "'=1" means "=1" even if both are ids.
    found = campaign.find(list(map(unescape, texts)))
    missing = np.flatnonzero(found < 0)
    found[missing] = campaign.find([texts[index] for index in missing])
    if (found < 0).any():
        first = int(found.argmin())
        raise rows.fault(first, column, unknown_id(campaign, texts[first]))
    return found


def _comparable(text: str) -> str | float:
    return unescape(text) if (number := as_number(text)) is None else number


def _by_columns(
    campaign: Campaign, rows: Rows, columns: dict[str, int], id_column: int | None
) -> Iterator[list[int]]:
    """For each row, the arms that have its cells: one, or the copies of a repeated candidate.

    The columns that describe a candidate must match. The others, and the id, only choose among such matches.
    """
    describing = campaign.described_by or campaign.own_columns
    needed = describing if set(describing) <= set(columns) else list(columns)
    own = campaign.candidates(np.arange(campaign.study.graph.n_arms))
    given = {name: list(map(_comparable, rows.text(column))) for name, column in columns.items()}
    keys = list(zip(*(given[name] for name in needed), strict=True))
    matches: dict[tuple[str | float, ...], list[int]] = {key: [] for key in keys}
    for position, key in enumerate(zip(*(map(_comparable, own[name]) for name in needed), strict=True)):
        if key in matches:
            matches[key].append(position)
    by_id = [-1] * len(rows) if id_column is None else campaign.find(rows.text(id_column)).tolist()
    for index, key in enumerate(keys):
        alike = matches[key]
        if not alike:
            problem = f"matches no candidate in {listed(map(repr, needed))}"
            raise rows.fault(index, columns[needed[0]], problem)
        if by_id[index] in alike:
            alike = [by_id[index]]
        if len(alike) > 1:
            for name, cells in given.items():
                alike = [arm for arm in alike if _comparable(own[name][arm]) == cells[index]] or alike
            if len({tuple(own[name][arm] for name in describing) for arm in alike}) > 1:
                problem = f"matches {len(alike):,} candidates. Add the column {campaign.id_column!r}"
                raise rows.fault(index, columns[needed[0]], problem)
        yield alike


def chosen_arms(campaign: Campaign, ids: Sequence[str] | None, file: Path | None, dialect: Dialect) -> Ints:
    if not ids and file is None:
        raise InputError("Name the arms by id, or give a table of them with --file.")
    found = campaign.find(ids or [])
    for text, position in zip(ids or [], found, strict=True):
        if position < 0:
            raise InputError(f"{text!r} {unknown_id(campaign, text)}")
    if file is None:
        return found
    table = open_for(campaign, file, dialect)
    heading = campaign.heading(campaign.id_column)
    if len(table.names) == 1 and table.find(heading) is None and campaign.find(table.names)[0] >= 0:
        table = Table(file, table.source, [heading], 0, dialect)  # Just ids, with no header.
    return np.append(found, arms_of(campaign, table.read(), copies=True))


def tickets_of(campaign: Campaign, rows: Rows) -> tuple[Ints, dict[str, str]]:
    """The rows' tickets, checked against their ids, and what a spreadsheet made of any id that it changed."""
    numbers = np.empty(len(rows), np.int64)
    for index, label in enumerate(rows.text("ticket")):
        try:
            numbers[index] = campaign.ticket(label)
        except ValueError as error:
            raise rows.fault(index, "ticket", str(error)) from None
    recovered = {}
    if (column := rows.table.find(campaign.heading(campaign.id_column))) is not None:
        expected = map(str, campaign.study.tickets(numbers).arm.tolist())
        for index, (text, name) in enumerate(zip(rows.text(column), expected, strict=True)):
            if text in (name, "") or unescape(text) == name:
                continue
            if not may_become(name, text):
                problem = (
                    f"is not the id of ticket {campaign.label(numbers[index])}, which is {name!r}. "
                    "Were some columns sorted without the others, or is this another study's plate?"
                )
                raise rows.fault(index, column, problem)
            recovered[name] = text
    return numbers, recovered
