"""What commands print, for people and for scripts."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

# Ids come from files, and a terminal would obey the control characters in them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Exit(IntEnum):
    DONE = 0
    SYSTEM = 1
    BAD_INPUT = 2
    NOT_THERE = 3
    PROGRAM_FAILS = 4
    INTERRUPTED = 130


@dataclass(frozen=True)
class Grid:
    heads: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Reply:
    """A command's outcome: `data` for --json, or else `parts` for people."""

    data: dict[str, Any]
    parts: Sequence[str | Grid] = field(default_factory=list)
    code: Exit = Exit.DONE
    # A table for other programs to read, printed as `str` gives it.
    raw: object = ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(items: Iterable[object], most: int = 8) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def warn(message: str) -> None:
    print(_printable(message), file=sys.stderr)


def _for_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else f"{value:,}" if type(value) is int else _printable(str(value))


def _print_grid(grid: Grid) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, head in enumerate(grid.heads):
        is_text = any(isinstance(row[place], str) for row in grid.rows)
        table.add_column(Text(_printable(head)), justify="left" if is_text else "right", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    # In a pipe or a log, an id stays on one line.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def show(reply: Reply, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_for_json(reply.data), default=str))
        return
    sys.stdout.write(_printable(str(reply.raw)) if sys.stdout.isatty() else str(reply.raw))
    for part in reply.parts:
        if isinstance(part, Grid):
            _print_grid(part)
        elif part:
            print(_printable(part))
