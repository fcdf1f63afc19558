"""A study's graphs: inside its file or, when large, in a file that it names and checks."""

import io
import os
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bestarm.errors import InputError, StorageError
from bestarm.graph import Graph, store
from bestarm.graph.archive import Archive, write_archive
from bestarm.graph.structure import Structure
from bestarm.runtime.arrays import Array
from bestarm.storage.file import StudyFile

MOST_EMBEDDED = 256 << 20


class _Embedded(Mapping[str, Array]):
    """Each array is read when it is asked for."""

    def __init__(self, file: StudyFile, place: int) -> None:
        self._file, self._place = file, place
        self._crcs = dict(file.database.run("SELECT name, crc FROM arrays WHERE graph = ?", (place,)))

    def __len__(self) -> int:
        return len(self._crcs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._crcs)

    def __contains__(self, name: object) -> bool:
        return name in self._crcs

    def __getitem__(self, name: str) -> Array:
        crc, query = self._crcs[name], "SELECT data FROM arrays WHERE graph = ? AND name = ? AND crc = ?"
        for (data,) in self._file.database.run(query, (self._place, name, crc)):
            array: Array = np.load(io.BytesIO(self._file.checked(data, crc, "arrays")), allow_pickle=False)
            return array
        raise self._file.replaced()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, takes the arrays with it."""
        return dict, (dict(self),)


class _StoredGraph(Graph):
    """Only the ids are read at once: telling and counting need nothing else."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.names, self._arrays = store.names_of(arrays), arrays

    @property
    def n_arms(self) -> int:
        return self.names.n_arms

    @cached_property
    def _parts(self) -> store.Parts:
        return store.from_arrays(self._arrays)

    @cached_property
    def structure(self) -> Structure:  # type: ignore[override]
        return self._parts[0]

    @cached_property
    def features(self) -> Any:  # type: ignore[override]
        return self._parts[2]


def _content_id(graph: Graph) -> str:
    return store.content_id(graph.structure, graph.names, graph.features)


def _holds(path: Path | None, arrays: Mapping[str, Array], fingerprint: str) -> bool:
    """Whether a saved graph is still this one, and has the same indexes."""
    if path is None or not store.is_saved_graph(path):
        return False
    return store.fingerprint(path) == fingerprint and set(arrays) <= set(Archive(path))


def save(file: StudyFile, place: int, graph: Graph) -> dict[str, str] | None:
    """Returns what `load` needs to find it, or None if it lies in the study's own file."""
    arrays = store.to_arrays(graph.structure, graph.names, graph.features)
    if sum(array.nbytes for array in arrays.values()) <= MOST_EMBEDDED:
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            data = buffer.getbuffer()
            file.database.run("INSERT INTO arrays VALUES (?, ?, ?, ?)", (place, name, zlib.crc32(data), data))
        return None
    fingerprint, path = _content_id(graph), getattr(graph.structure, "source", None)
    if path is None or not _holds(path, arrays, fingerprint):
        path = file.path.with_name(f"{file.path.name}-{fingerprint[:8]}.graph")
        write_archive(path, arrays)
    return {"path": os.fspath(path), "fingerprint": fingerprint}


def load(file: StudyFile, place: int, reference: Mapping[str, str] | None, given: Graph | None) -> Graph:
    wrong = f"is not the graph that {file.path.name} was made with: its ids, edges or features differ."
    if reference is None:
        if "graph" not in (arrays := _Embedded(file, place)):
            raise file.damaged("its graph is missing")
        graph = _StoredGraph(arrays)
        if given is not None and _content_id(given) != _content_id(graph):
            raise InputError(f"graph {wrong} The file holds its own, so leave out graph=.")
        return graph
    if given is not None:
        if _content_id(given) != reference["fingerprint"]:
            raise InputError(f"graph {wrong}")
        return given
    recorded = Path(reference["path"].replace("\\", "/"))
    found = [path for path in (file.path.with_name(recorded.name), recorded) if store.is_saved_graph(path)]
    for path in found:
        if store.fingerprint(path) == reference["fingerprint"]:
            return _StoredGraph(Archive(path))
    problem = f"{found[0]} {wrong}" if found else f"The study's graph is no longer at {recorded}."
    raise StorageError(f"{problem} Put the original beside the study, or pass it to Study.load as graph=.")
