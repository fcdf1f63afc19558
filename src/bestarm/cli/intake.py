"""Brings plates into a study. Callers hold a transaction, so a bad file imports nothing."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from bestarm.cli.campaign import Campaign
from bestarm.cli.mangling import may_become
from bestarm.cli.naming import arms_of, tickets_of
from bestarm.errors import InputError
from bestarm.runtime.arrays import Bools, Floats, Ints
from bestarm.tables import Rows, Table
from bestarm.tables import cells as arrays
from bestarm.tables.numbers import as_number

OWN_NAME = "If these are new measurements, give them a name of their own with --source"


@dataclass
class Intake:
    told: int = 0
    already_known: int = 0
    blank: int = 0
    failed: int = 0
    own_picks: int = 0
    recovered_ids: dict[str, str] = field(default_factory=dict)


def values_in_range(campaign: Campaign, rows: Rows, column: int, advice: str = "") -> Floats:
    values = rows.numbers(column, advice)
    low, high = campaign.study.settings.limits
    rows.refuse(
        (values < low) | (values > high), column, f"is outside the range of values, {low:g} to {high:g}"
    )
    return values


def is_held(campaign: Campaign, positions: Ints, values: Floats) -> Bools:
    """Whether each arm already has that value among its results."""
    tickets = campaign.study.tickets()
    valued = ~np.isnan(tickets.value)
    # Complex numbers serve as pairs.
    return np.isin(positions + 1j * values, tickets.position[valued] + 1j * tickets.value[valued])


def import_plate(campaign: Campaign, table: Table, value: str, source: str | None, intake: Intake) -> None:
    study, column, rows = campaign.study, table.column(value), table.read()
    if not len(rows):
        raise InputError(f"{table.path} has a header but no rows.")
    pulls_before = study.status().pulls
    has_ticket = np.zeros(len(rows), bool) if table.find("ticket") is None else rows.filled("ticket")
    is_failed = arrays.matching(rows.cells(column), "(?i)^fail(ed)?$")
    rows.refuse(is_failed & ~has_ticket, column, "needs a ticket")
    values = np.full(len(rows), np.nan)
    advice = 'Leave a cell blank if it is not measured yet, or write "failed"'
    values[~is_failed] = values_in_range(campaign, rows.where(~is_failed), column, advice)
    measured = ~np.isnan(values)
    if has_ticket.any():
        ticketed = rows.where(has_ticket)
        tickets, recovered = tickets_of(campaign, ticketed)
        intake.recovered_ids |= recovered
        _tell_tickets(campaign, ticketed, column, tickets, values[has_ticket])
        if is_failed.any():
            study.fail(tickets[is_failed[has_ticket]])
    if (by_id := measured & ~has_ticket).any():
        n_tickets = study.n_tickets
        _tell_arms(campaign, rows.where(by_id), column, values[by_id], source)
        intake.own_picks += study.n_tickets - n_tickets
    told = study.status().pulls - pulls_before
    intake.told += told
    intake.already_known += int(measured.sum()) - told
    intake.failed += int(is_failed.sum())
    intake.blank += int((~measured & ~is_failed).sum())


def _tell_tickets(campaign: Campaign, rows: Rows, column: int, tickets: Ints, values: Floats) -> None:
    known = campaign.study.tickets(tickets)
    # A spreadsheet keeps 15 digits, so a value that went through one again is still the same result.
    values = np.where(np.isclose(values, known.value, rtol=1e-14, atol=0), known.value, values)
    measured = ~np.isnan(values)
    if (clash := measured & (known.state == "told") & (values != known.value)).any():
        index = int(clash.argmax())
        label = campaign.label(tickets[index])
        problem = (
            f"is a second value for ticket {label}, which has {known.value[index]}. To correct it, first run "
            f"`bestarm retract {campaign.path} {label}`. For a repeat, leave the row's ticket empty"
        )
        raise rows.fault(index, column, problem)
    if measured.any():
        campaign.study.tell(tickets=tickets[measured], values=values[measured])


def _tell_arms(campaign: Campaign, rows: Rows, column: int, values: Floats, source: str | None) -> None:
    """With no tickets to go by, the study remembers which rows of which file it has."""
    study, name = campaign.study, source or rows.table.path.name
    positions = arms_of(campaign, rows, [column])
    _check_not_mangled(campaign, rows, positions)
    pairs = list(zip(positions.tolist(), values.tolist(), strict=True))
    earlier = Counter((position, value) for position, value in study.note(f"rows of {name}", []))
    gone = earlier - Counter(pairs)
    has_changed = np.isin(positions, [position for position, _ in gone])
    if gone and source is None and not has_changed.any():
        earlier = Counter()  # Another file under the same name.
    is_new = _beyond(earlier, pairs)
    problem = f"is not what this arm had when {name!r} was last imported. {OWN_NAME}"
    rows.refuse(is_new & has_changed, column, problem)
    if source is None:
        problem = f"has no ticket, and is a result that this arm already has. {OWN_NAME}"
        rows.refuse(is_new & is_held(campaign, positions, values), column, problem)
    if is_new.any():
        study.tell(campaign.ids(positions[is_new]), values[is_new])
        study.set_note(f"rows of {name}", [*earlier.elements(), *compress(pairs, is_new)])


def _beyond(earlier: Counter[tuple[int, float]], pairs: list[tuple[int, float]]) -> Bools:
    """Which pairs are left after each has been passed over as often as it came earlier."""
    seen: Counter[tuple[int, float]] = Counter()
    is_new = np.empty(len(pairs), bool)
    for index, pair in enumerate(pairs):
        seen[pair] += 1
        is_new[index] = seen[pair] > earlier[pair]
    return is_new


def _check_not_mangled(campaign: Campaign, rows: Rows, positions: Ints) -> None:
    """A spreadsheet can turn one id into another, as 1.10 into 1.1."""
    column = rows.table.find(campaign.heading(campaign.id_column))
    if column is None or campaign.is_numbered:
        return
    texts = list(map(str, campaign.ids(positions).tolist()))
    absent: dict[float | None, list[str]] = {}
    for name in sorted(set(map(str, campaign.study.pending.arms.tolist())).difference(texts)):
        if (number := as_number(name)) is not None:
            absent.setdefault(number, []).append(name)
    for index, text in enumerate(texts if absent else ()):
        for name in absent.get(as_number(text), ()):
            if may_become(name, text):
                problem = (
                    f"may be a spreadsheet's version of {name!r}, which is pending. Keep the plate's tickets"
                )
                raise rows.fault(index, column, problem)
