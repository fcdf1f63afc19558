"""A study's state at one moment, and the named entries that hold it in a file, its tickets aside."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bestarm.rules.verdict import Check
from bestarm.runtime.arrays import Ints
from bestarm.settings import Settings
from bestarm.storage.file import Commit
from bestarm.storage.undo import Mark
from bestarm.study.director import Agenda

if TYPE_CHECKING:
    from bestarm.study.state import State

_NOTE = "note:"


class Claim(NamedTuple):
    """The tickets that a call of `optimize` asked for, as ranges. None from `begun_before` on has begun."""

    ranges: list[list[int]]
    begun_before: int


class Snapshot(NamedTuple):
    """`agenda` holds the agenda's fields. Dictionaries and arrays in it are replaced, never edited."""

    log: Mark
    settings: Settings
    agenda: dict[str, Any]
    exhausted: bool
    notes: Mapping[str, str]
    claims: Mapping[str, Claim]
    commit: Commit


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=lambda number: number.tolist()).encode()


def from_positions(arms: Ints) -> bytes:
    return np.asarray(arms, "<i4").tobytes()


def to_positions(data: bytes) -> Ints:
    return np.frombuffer(data, "<i4").astype(np.int64)


def _head(moment: Snapshot) -> dict[str, Any]:
    agenda = {name: value for name, value in moment.agenda.items() if name != "queue"}
    agenda["refuted"] = {title: asdict(check) for title, check in agenda["refuted"].items()}
    return {
        "tickets": moment.log.size,
        "excluded_after_results": moment.log.excluded_after_results,
        "exhausted": moment.exhausted,
        "agenda": agenda,
        "claims": moment.claims,
    }


def changed_entries(old: Snapshot | None, new: Snapshot) -> dict[str, bytes]:
    """What a file that holds `old`, or nothing, must be given. If more than notes changed, it has a head."""
    entries = {}
    if old is None or old.settings is not new.settings:
        entries["settings"] = to_json(asdict(new.settings))
    if old is None or old.agenda["queue"] is not new.agenda["queue"]:
        entries["queue"] = from_positions(new.agenda["queue"])
    if old is None or old.log.excluded is not new.log.excluded:
        entries["excluded"] = from_positions(new.log.excluded)
    if old is None or old.log.sources != new.log.sources:
        entries["sources"] = to_json(sorted(new.log.sources))
    head = to_json(_head(new))
    if old is None or entries or old.log.edits != new.log.edits or head != to_json(_head(old)):
        entries["head"] = head
    if old is None or old.notes is not new.notes:
        before = old.notes if old else {}
        entries |= {_NOTE + key: text.encode() for key, text in new.notes.items() if before.get(key) != text}
    return entries


def _check(fields: dict[str, Any]) -> Check:
    return Check(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})  # type: ignore[arg-type]


def n_tickets_in(entries: Mapping[str, bytes]) -> int:
    return int(json.loads(entries["head"])["tickets"])


def apply_entries(state: State, entries: Mapping[str, bytes]) -> None:
    """The reverse of `changed_entries`."""
    log = state.log
    if notes := {
        name[len(_NOTE) :]: data.decode() for name, data in entries.items() if name.startswith(_NOTE)
    }:
        state.notes = {**state.notes, **notes}
    if "head" not in entries:
        return
    head = json.loads(entries["head"])
    if "settings" in entries:
        state.set_settings(Settings(**json.loads(entries["settings"])))
    if "excluded" in entries:
        log.excluded = to_positions(entries["excluded"])
    if "sources" in entries:
        log.sources = set(json.loads(entries["sources"]))
    log.excluded_after_results = head["excluded_after_results"]
    log.version += 1
    queue = to_positions(entries["queue"]) if "queue" in entries else state.agenda.queue
    refuted = {title: _check(fields) for title, fields in head["agenda"]["refuted"].items()}
    state.set_agenda(Agenda(**{**head["agenda"], "queue": queue, "refuted": refuted}))
    state.claims = {run: Claim(*claim) for run, claim in head["claims"].items()}
    state.set_exhausted(head["exhausted"])
