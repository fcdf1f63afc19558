"""Brings a file of past results into a study, once under any name. Callers hold a transaction."""

import hashlib

import numpy as np

from bestarm.cli.campaign import Campaign
from bestarm.cli.intake import OWN_NAME, is_held, values_in_range
from bestarm.cli.naming import arms_of
from bestarm.errors import InputError
from bestarm.runtime.arrays import Floats
from bestarm.tables import Rows, Table
from bestarm.tables import cells as arrays


def import_history(
    campaign: Campaign, table: Table, value: str, count: str | None, complete: bool, source: str | None
) -> int:
    """The number of results added, which is 0 for a file that the study has."""
    study, column, rows = campaign.study, table.column(value), table.read()
    rows = rows.where(rows.filled(column))
    if table.find("ticket") is not None:  # As `bestarm tickets` writes it.
        rows = rows if table.find("state") is None else _standing(rows, complete)
        if count is None and table.find("count") is not None:
            count = "count"
    if not len(rows):
        raise InputError(f"{table.path} has no values in the column {value!r}.")
    values = values_in_range(campaign, rows, column)
    counts = np.ones(len(rows)) if count is None else _counts(rows, count)
    positions = arms_of(campaign, rows, [column])

    content = np.column_stack([positions, values, counts])
    digest = hashlib.sha256(content[np.lexsort(content.T)].tobytes()).hexdigest()
    name, seen = source or table.path.name, study.note("history", {})
    if seen.get(name) == digest or (source is None and digest in seen.values()):
        return 0
    if name in seen:
        raise InputError(
            f"Other results were already added under the name {name!r}. "
            "Keep only the new rows, and give them a name of their own with --source."
        )
    if source is None:
        problem = f"is a result that this arm already has. Keep only the new rows. {OWN_NAME}"
        rows.refuse(is_held(campaign, positions, values), column, problem)

    n_tickets = study.n_tickets
    study.add_history(campaign.ids(positions), values, counts, name, complete)
    study.set_note("history", seen | {name: digest})
    return study.n_tickets - n_tickets


def _standing(rows: Rows, complete: bool) -> Rows:
    """Those of another study's tickets whose values still hold."""
    rows = rows.where(~arrays.matching(rows.cells("state"), "^(retracted|cancelled)$"))
    if complete:
        is_hint = arrays.matching(rows.cells("state"), "^hint$")
        rows.refuse(is_hint, "state", "was not part of a complete history. Leave such rows out")
    return rows


def _counts(rows: Rows, column: str) -> Floats:
    rows.require(column)
    counts = rows.numbers(column)
    rows.refuse((counts < 1) | (counts % 1 != 0), column, "is not a whole number of at least 1")
    return counts
