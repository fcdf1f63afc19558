"""A stored study as files see it: ids as text, tickets with a stamp, and the candidates' columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.runtime.arrays import Array, Ints
from bestarm.study import Study

# No vowels, so that a spreadsheet never takes a ticket for a date.
_STAMP_LETTERS = "bcdfghjkmnpqrstv"
_TICKET = re.compile(r"(?:([a-z]{6})-)?([0-9]{1,15})(?:[.,]0+)?")
# The columns that plates and lists of tickets add.
_OURS = ("ticket", "value", "state", "batch", "origin", "count")


class Campaign:
    def __init__(self, study: Study, path: Path) -> None:
        assert study.file is not None
        self.study, self.path, self._file = study, path, study.file
        self.stamp = "".join(_STAMP_LETTERS[int(digit, 16)] for digit in study.id[:6])
        self.own_columns: list[str] = list(study.file.columns)
        self.id_column: str = study.note("id_column") or "id"
        # Row numbers mean nothing outside this study.
        self.is_numbered: bool = study.note("numbered", False)
        # Rows that are equal in these columns are copies of one candidate.
        self.described_by: list[str] = study.note("described_by", [])
        self.columns = [self.id_column, *(name for name in self.own_columns if name != self.id_column)]

    def heading(self, column: str) -> str:
        """A candidate's column as a plate calls it."""
        return f"candidate {column}" if column.casefold() in _OURS else column

    def candidates(self, positions: Ints) -> dict[str, list[str]]:
        own = self._file.candidates(positions) if self.own_columns else {}
        ids = list(map(str, self.ids(positions).tolist()))
        return {name: ids if name == self.id_column else own[name] for name in self.columns}

    def records(self, positions: Ints) -> list[dict[str, str]]:
        columns = self.candidates(positions)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def label(self, ticket: int) -> str:
        return f"{self.stamp}-{ticket}"

    def ticket(self, label: str) -> int:
        """The number of a ticket of this study. An error's text follows the ticket's in a sentence."""
        parts = _TICKET.fullmatch(label.lower())
        if parts is None:
            raise ValueError(f"is not a ticket. Those of {self.path} look like {self.label(0)}.")
        if parts[1] not in (None, self.stamp):
            raise ValueError(f"is a ticket of another study. Those of {self.path} start with {self.stamp}.")
        if int(parts[2]) >= self._n_tickets:
            raise ValueError(f"was never issued by {self.path}. Is the study an older copy?")
        return int(parts[2])

    @cached_property
    def _n_tickets(self) -> int:
        return self.study.n_tickets

    def find(self, texts: Sequence[str]) -> Ints:
        """The positions of ids written as text, with -1 for unknown ones."""
        names = self.study.graph.names
        if names.values is None or names.values.dtype.kind in "iu":
            whole = np.array([re.fullmatch(r"-?[0-9]{1,18}", text) is not None for text in texts], bool)
            numbers = np.array(
                [int(text) if ok else 0 for text, ok in zip(texts, whole, strict=True)], np.int64
            )
            return np.where(whole, names.find(numbers), -1)
        if names.values.dtype.kind == "U":
            return names.find(np.array(texts, str))
        return np.array([self._position_of.get(text, -1) for text in texts], np.int64)

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {str(name).strip(): position for position, name in enumerate(self.study.graph.ids.tolist())}

    def ids(self, positions: Ints) -> Array:
        return self.study.graph.names.at(positions)

    def positions(self, ids: Any) -> Ints:
        return self.study.graph.names.positions(ids)


@contextmanager
def opened(path: Path) -> Iterator[Campaign]:
    if not path.is_file():
        raise InputError(f"There is no study {path}. Make one with `bestarm new`.")
    with Study.load(path) as study:
        yield Campaign(study, path)
