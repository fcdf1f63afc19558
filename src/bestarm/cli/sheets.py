"""Tables of tickets on their way out: to a file, to standard output or into JSON."""

import os
from pathlib import Path
from typing import Any

from bestarm.cli.campaign import Campaign
from bestarm.errors import InputError
from bestarm.runtime.arrays import Ints
from bestarm.tables.writer import WRITTEN_FORMATS, Columns, csv_text, table_bytes


class Sheet:
    """A row for each ticket: its candidate's columns, its label, and then `more`."""

    def __init__(self, campaign: Campaign, positions: Ints, tickets: Ints, more: Columns) -> None:
        own = {campaign.heading(name): cells for name, cells in campaign.candidates(positions).items()}
        self._columns = {**own, "ticket": list(map(campaign.label, tickets.tolist())), **more}

    def __str__(self) -> str:
        return csv_text(self._columns)

    def tolist(self) -> list[dict[str, Any]]:
        """The rows, which is how JSON shows a sheet."""
        rows = zip(*self._columns.values(), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]

    def write(self, path: Path, force: bool) -> None:
        content = table_bytes(self._columns, path.suffix)
        with path.open("wb" if force else "xb") as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                path.unlink()
                raise


def check_destination(path: Path | None, force: bool, campaign: Campaign) -> None:
    if path is None:
        return
    if path.suffix.lower() not in WRITTEN_FORMATS:
        raise InputError(f"{path} must end in .csv, .tsv or .xlsx.")
    if path.exists() and (not force or path.samefile(campaign.path)):
        raise InputError(f"{path} exists, and may hold results. Choose another name, or pass --force.")
