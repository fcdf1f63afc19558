"""Graph formats that SciPy and NetworkX parse."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.graph.edges import from_matrix, from_pairs
from bestarm.graph.ids import Ids
from bestarm.graph.readers.numbering import integer_ids
from bestarm.graph.structure import Structure
from bestarm.runtime.optional import require
from bestarm.tables.source import extension, open_bytes

# NetworkX holds a document and its graph in memory, at some twenty times the size of the text.
MAX_DOCUMENT_BYTES = 2**28
# A matrix's first line can claim any size, and each arm takes memory whether or not it has an edge.
MAX_ARMS_WITHOUT_EDGES = 10**7


@contextmanager
def _reading(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except Exception as error:  # These parsers let through whatever a malformed file makes them hit.
        raise InputError(f"{path} cannot be read as {format_name}: {str(error)!r}.") from error


def _from_matrix(matrix: Any, first_id: int, id_type: type, weight: object) -> tuple[Structure, Ids]:
    n_arms = matrix.shape[0]
    if isinstance(weight, str):
        raise InputError("a matrix has no named columns, so weight can only be False.")
    if n_arms > 2 * matrix.size + MAX_ARMS_WITHOUT_EDGES:
        raise LimitError(
            f"{n_arms:,} rows but {matrix.size:,} entries leave over 10 million arms with no edge."
        )
    names = integer_ids(np.arange(first_id, first_id + n_arms), id_type) if n_arms else None
    return from_matrix(matrix != 0 if weight is False else matrix, names)


def read_matrix_market(path: Path, id_type: type, weight: object) -> tuple[Structure, Ids]:
    """The ids are the file's own row numbers, which start at 1."""
    from scipy.io import mmread

    with _reading(path, "Matrix Market"):
        # By name: if a stream is closed after a parsing error, SciPy's reader aborts the process.
        return _from_matrix(mmread(path), 1, id_type, weight)


def read_npz(path: Path, id_type: type, weight: object) -> tuple[Structure, Ids]:
    """A matrix from `scipy.sparse.save_npz`, or the arrays `edges` (m, 2) and maybe `weights` (m,)."""
    from scipy.sparse import load_npz

    with _reading(path, "a NumPy archive"):
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a zip file")
        with np.load(path, allow_pickle=False) as arrays:
            if "edges" in arrays:
                edges = arrays["edges"]
                if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iuU":
                    raise InputError("edges must be an (m, 2) array of whole numbers or text.")
                weights = None if weight is False else arrays.get("weights")
                structure, names = from_pairs(edges[:, 0], edges[:, 1], weights)
                return structure, Ids.checked(names.all().astype(id_type))
            if "format" not in arrays:
                raise InputError(f"it holds {arrays.files}, not a SciPy sparse matrix or an array `edges`.")
        matrix = load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return _from_matrix(matrix, 0, id_type, weight)


def read_network(path: Path, id_type: type, weight: str | bool | None) -> tuple[Structure, Ids]:
    networkx = require("networkx")
    kind = extension(path)[1:]
    with _reading(path, {"graphml": "GraphML"}.get(kind, kind.upper())), open_bytes(path) as stream:
        document = stream.read(MAX_DOCUMENT_BYTES + 1)
        if len(document) > MAX_DOCUMENT_BYTES:
            raise LimitError("it is past the limit of 256 MiB. Save the graph as an edge list.")
        if kind == "gml":
            network = networkx.parse_gml(document.decode("utf-8-sig"), label=None)
            labels = {node: str(label) for node, label in network.nodes(data="label") if label is not None}
            names = labels if len(set(labels.values())) == len(network) else {}
        else:
            network, names = getattr(networkx, f"read_{kind}")(io.BytesIO(document)), {}
        name_of = {node: id_type(names.get(node, node)) for node in network}
        edges = list(network.edges(data=True))
        key = _weight_key({key for *_, attributes in edges for key in attributes}, weight, kind)
        default = network.graph.get("edge_default", {}).get(key, 1)
        return from_pairs(
            [name_of[edge[0]] for edge in edges],
            [name_of[edge[1]] for edge in edges],
            [attributes.get(key, default) for *_, attributes in edges],
            list(name_of.values()),
        )


def _weight_key(keys: set[str], weight: str | bool | None, kind: str) -> str | None:
    if isinstance(weight, str):
        if weight not in keys:
            raise InputError(f"no edge has the attribute {weight!r}. They have {sorted(keys)}.")
        return weight
    usual = ("weight", "Weight", "WEIGHT", *(["value"] if kind == "gml" else []))
    return None if weight is False else next((key for key in usual if key in keys), None)
