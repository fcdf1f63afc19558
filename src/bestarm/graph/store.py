"""A graph with its index as named arrays, and as one file."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from bestarm.errors import InputError
from bestarm.graph.archive import NAME, Archive, describe, write_archive
from bestarm.graph.cover import Cells, Cover, Metric
from bestarm.graph.edges import Edgeless, EdgeStructure
from bestarm.graph.exact.cover import ExactCover
from bestarm.graph.ids import Ids
from bestarm.graph.index.cover import GroundedCover
from bestarm.graph.index.stream import mapped_adjacency
from bestarm.graph.labels import LabelStructure
from bestarm.graph.structure import Adjacency, Structure
from bestarm.runtime.arrays import Array
from bestarm.runtime.limits import Folder

if TYPE_CHECKING:
    from bestarm.graph.features import Features

VERSION = 1
# An index is only saved work: one of another version is ignored, and built again when it is needed.
INDEX_VERSION = 1
# In a larger file, the edges and each index are checked when first used. Most studies never read the edges.
CHECKED_WHOLE = 1 << 30
# Edges that features imply are saved work too, kept beside an index.
_IMPLIED_EDGES = "index/edges/"
_COVERS: dict[str, type[Cover]] = {"plain": Cover, "grounded": GroundedCover, "exact": ExactCover}

Arrays = Mapping[str, Array]
Parts = tuple[Structure, Ids, "Features | None"]


def _from_json(array: Array) -> Any:
    return json.loads(array.tobytes())


def _as_json(value: Any) -> Array:
    def plain(item: Any) -> Any:
        if isinstance(item, np.bool_ | np.integer | np.floating):
            return item.item()
        raise InputError(
            f"Only numbers, text and tuples of them can be saved as ids or labels, not {item!r}."
        )

    return np.frombuffer(json.dumps(value, default=plain).encode(), np.uint8)


def _put_names(name: str, values: Array) -> dict[str, Array]:
    return {f"{name}.json": _as_json(values.tolist())} if values.dtype.hasobject else {name: values}


def _get_names(arrays: Arrays, name: str) -> Array | None:
    def hashable(item: Any) -> Any:
        return tuple(map(hashable, item)) if isinstance(item, list) else item

    if f"{name}.json" in arrays:
        return np.fromiter(map(hashable, _from_json(arrays[f"{name}.json"])), object)
    return arrays.get(name)


def _put(prefix: str, named: Mapping[str, Any]) -> dict[str, Array]:
    return {prefix + name: value for name, value in named.items() if isinstance(value, np.ndarray)}


def _get(arrays: Arrays, prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): np.asarray(arrays[name]) for name in arrays if name.startswith(prefix)}


def _put_fields(prefix: str, record: Cells | Cover) -> dict[str, Array]:
    return _put(prefix, {each.name: getattr(record, each.name) for each in fields(record)})


def _put_cover(metric: Metric, cover: Cover) -> dict[str, Array]:
    (kind,) = (name for name, each in _COVERS.items() if type(cover) is each)
    scalars = {each.name: value for each in fields(cover) if np.isscalar(value := getattr(cover, each.name))}
    return {
        f"index/{metric}": _as_json({"version": INDEX_VERSION, "kind": kind, "scalars": scalars}),
        **_put_fields(f"index/{metric}/cells/", cover.cells),
        **_put_fields(f"index/{metric}/cover/", cover),
    }


def _has_cover(arrays: Arrays, metric: Metric) -> bool:
    return f"index/{metric}" in arrays and _from_json(arrays[f"index/{metric}"])["version"] == INDEX_VERSION


def _get_cover(arrays: Arrays, metric: Metric) -> Cover:
    about = _from_json(arrays[f"index/{metric}"])
    kind = _COVERS[about["kind"]]
    cells = Cells(**_get(arrays, f"index/{metric}/cells/"))
    return kind(cells=cells, **_get(arrays, f"index/{metric}/cover/"), **about["scalars"])


class _StoredEdges(EdgeStructure):
    """Reads its edges and each index when they are first needed."""

    def __init__(self, about: Mapping[str, Any], arrays: Arrays, features: "Features | None") -> None:
        super().__init__(about["n_arms"], self._read_edges)
        self.is_implied = about["kind"] == "features"
        self._about, self._arrays, self._features = about, arrays, features

    def _read_edges(self) -> Adjacency:
        if stored := _get(self._arrays, _IMPLIED_EDGES if self.is_implied else "edges/"):
            return mapped_adjacency(**stored)
        from bestarm.graph.features import edges_of

        assert self._features is not None
        return edges_of(self.n_arms, self._features)

    @property
    def n_edges(self) -> int:
        return super().n_edges if self.is_implied else int(self._about["n_edges"])

    def indexed_metrics(self) -> list[Metric]:
        return sorted(
            each for each in get_args(Metric) if each in self.covers or _has_cover(self._arrays, each)
        )

    def _build_cover(self, metric: Metric, executor: Executor | None, folder: Folder) -> Cover:
        if _has_cover(self._arrays, metric):
            return _get_cover(self._arrays, metric)
        return super()._build_cover(metric, executor, folder)


def _has_implied_edges(structure: Structure, features: "Features | None") -> bool:
    if features is None:
        return False
    from bestarm.graph.features import FeatureStructure

    return (
        structure.is_implied
        if isinstance(structure, _StoredEdges)
        else isinstance(structure, FeatureStructure)
    )


def _put_edges(prefix: str, adjacency: Adjacency) -> dict[str, Array]:
    index_type = np.int32 if adjacency.nnz < 2**31 else np.int64
    indices, indptr = (part.astype(index_type, copy=False) for part in (adjacency.indices, adjacency.indptr))
    return _put(prefix, {"indptr": indptr, "indices": indices, "data": adjacency.data})


def to_arrays(
    structure: Structure, names: Ids, features: "Features | None", *, index: bool = True
) -> dict[str, Array]:
    """No array holds objects. With `index`, the covers built so far are among them."""
    about: dict[str, Any] = {"version": VERSION, "n_arms": structure.n_arms, "kind": "edgeless"}
    arrays = {} if names.values is None else _put_names("ids", names.values)
    if isinstance(structure, LabelStructure):
        about["kind"] = "labels"
        arrays |= {"labels/codes": structure.codes, **_put_fields("leaves/", structure.leaves)}
        for level, labels in enumerate(structure.labels):
            arrays |= _put_names(f"labels/{level}", labels)
    elif _has_implied_edges(structure, features):
        about["kind"] = "features"
    elif not isinstance(structure, Edgeless):
        about |= {"kind": "edges", "n_edges": structure.n_edges}
        arrays |= _put_edges("edges/", structure.adjacency())
    if index and isinstance(structure, EdgeStructure):
        for metric in structure.indexed_metrics():
            arrays |= _put_cover(metric, structure.cover(metric))
        if about["kind"] == "features" and structure.covers:
            arrays |= _put_edges(_IMPLIED_EDGES, structure.adjacency())
    if features is not None:
        arrays |= _put("features/", features.to_arrays())
    return {"graph": _as_json(about), **arrays}


def _about(arrays: Arrays) -> dict[str, Any]:
    about: dict[str, Any] = _from_json(arrays["graph"])
    if about["version"] > VERSION:
        raise InputError(
            f"This graph was saved in format {about['version']}, and this release reads up to format "
            f"{VERSION}. Upgrade bestarm."
        )
    return about


def names_of(arrays: Arrays) -> Ids:
    """Reads nothing but the ids."""
    return Ids(_about(arrays)["n_arms"], _get_names(arrays, "ids"))


def from_arrays(arrays: Arrays) -> Parts:
    """The edges and the index are asked of `arrays` only when they are first needed."""
    about, features = _about(arrays), None
    if stored := _get(arrays, "features/"):
        from bestarm.graph.features import Features

        features = Features.from_arrays(stored)
    structure: Structure
    if about["kind"] == "edgeless":
        structure = Edgeless(about["n_arms"])
    elif about["kind"] == "labels":
        codes = np.asarray(arrays["labels/codes"])
        labels: list[Any] = [_get_names(arrays, f"labels/{level}") for level in range(len(codes))]
        structure = LabelStructure(Cells(**_get(arrays, "leaves/")), codes, labels)
    else:
        structure = _StoredEdges(about, arrays, features)
    return structure, names_of(arrays), features


def save(path: str | PathLike[str], structure: Structure, names: Ids, features: "Features | None") -> None:
    write_archive(Path(path), to_arrays(structure, names, features))


def load(path: str | PathLike[str]) -> Parts:
    """The structure's `source` is the file's full path."""
    archive = Archive(Path(path))
    parts = from_arrays(archive)
    if archive.n_bytes <= CHECKED_WHOLE:
        list(archive.values())
    parts[0].source = archive.path.resolve()
    return parts


def is_saved_graph(path: str | PathLike[str]) -> bool:
    """Also true of a file that was copied as text, so that it is reported as damaged."""
    if not isinstance(path, str | PathLike) or not Path(path).is_file():
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(NAME)) == NAME
    except OSError:
        return False


def _digest(contents: Mapping[str, Mapping[str, Any]]) -> str:
    entries = [
        [name, entry["dtype"], entry["shape"], entry["sha256"]]
        for name, entry in sorted(contents.items())
        if not name.startswith("index/")
    ]
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


def fingerprint(path: str | PathLike[str]) -> str:
    """Names a saved graph's content, whatever index it has. Only the table of contents is read."""
    return _digest(Archive(Path(path)).contents)


def content_id(structure: Structure, names: Ids, features: "Features | None") -> str:
    """The `fingerprint` that this graph would have if it were saved."""
    arrays = to_arrays(structure, names, features, index=False)
    return _digest({name: describe(array) for name, array in arrays.items()})
