"""The `Graph` that users build: a thin front over the modules beside it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bestarm.errors import InputError
from bestarm.graph import edges as edge_lists
from bestarm.graph.cover import Metric
from bestarm.graph.ids import Ids
from bestarm.graph.structure import Adjacency, Structure
from bestarm.runtime.arrays import Array
from bestarm.runtime.parallel import check_executor

if TYPE_CHECKING:
    from bestarm.graph.features import Features

METRICS: dict[str, Metric] = {"smoothness": "resistance", "max_step": "path"}


class Graph:
    """The arms, and which of them are alike. Build one with a `from_...` method or with `read`.

    Directed input is made undirected, a repeated pair counts once at its greatest weight, and loops are
    dropped. `ids` names the arms; by default they are the positions 0..n-1.
    """

    def __init__(self, structure: Structure, names: Any = None, features: Features | None = None) -> None:
        if not isinstance(structure, Structure):
            raise InputError(
                "Build a Graph with Graph.from_scipy, Graph.from_edges or another `from_` method."
            )
        self.structure = structure
        self.names = Ids.checked(names, structure.n_arms)
        self.features = features

    @property
    def n_arms(self) -> int:
        return self.structure.n_arms

    @property
    def n_edges(self) -> int:
        """The number of undirected pairs."""
        return self.structure.n_edges

    @property
    def ids(self) -> Array:
        return self.names.all()

    @property
    def adjacency(self) -> Adjacency:
        """The symmetric matrix of weights, as a SciPy CSR array."""
        return self.structure.adjacency()

    def __repr__(self) -> str:
        return f"<Graph of {self.n_arms:,} arms>"

    @classmethod
    def from_scipy(cls, adjacency: Any, *, ids: Any = None) -> Graph:
        """From a square matrix of weights, sparse or dense."""
        return cls(*edge_lists.from_matrix(adjacency, ids))

    @classmethod
    def from_edges(cls, edges: Any, weights: Any = None, *, ids: Any = None) -> Graph:
        """From pairs of ids, as an (m, 2) array or a list.

        The arms are those that the edges name. To add arms with no edge, list every arm in `ids`.
        """
        return cls(*edge_lists.from_list(edges, weights, ids))

    @classmethod
    def from_networkx(cls, network: Any, *, weight: str | None = "weight") -> Graph:
        """The nodes are the ids. An edge without the `weight` attribute weighs 1."""
        return cls(*edge_lists.from_networkx(network, weight))

    @classmethod
    def from_groups(
        cls, labels: Any, *, columns: str | Sequence[str] | None = None, ids: Any = None
    ) -> Graph:
        """A clique per label, never built edge by edge. `[category, subcategory]` nests.

        `labels` may also be a table or the path of a Parquet file, whose `columns` hold the levels.
        """
        from bestarm.graph.labels import from_labels

        return cls(from_labels(labels, columns), ids)

    @classmethod
    def edgeless(cls, n_arms: int, *, ids: Any = None) -> Graph:
        """Arms of which nothing is known."""
        if not isinstance(n_arms, int | np.integer):
            raise InputError(f"n_arms must be a whole number, not {n_arms!r}.")
        return cls(edge_lists.Edgeless(int(n_arms)), ids)

    @classmethod
    def from_features(cls, matrix: Any, *, ids: Any = None, neighbours: int | None = None) -> Graph:
        """Join each row of a numeric (n, d) matrix to its nearest neighbours."""
        return cls._with_features("from_features", matrix, ids, neighbours=neighbours)

    @classmethod
    def from_smiles(
        cls, strings: Any, *, ids: Any = None, neighbours: int | None = None, executor: Executor | None = None
    ) -> Graph:
        """Join each molecule to those with the most similar fingerprints. Needs RDKit.

        Most of RDKit's work holds the GIL, so read a large library on a process pool, given as `executor`.
        """
        return cls._with_features("from_smiles", strings, ids, neighbours=neighbours, executor=executor)

    @classmethod
    def from_sequences(cls, strings: Any, *, ids: Any = None) -> Graph:
        """Join protein or DNA variants that differ at one site."""
        return cls._with_features("from_sequences", strings, ids)

    @classmethod
    def from_table(cls, frame: Any, *, features: Sequence[str], ids: Any = None) -> Graph:
        """Join rows with similar values in the named columns, categorical or numeric."""
        return cls._with_features("from_table", frame, ids, features=features)

    @classmethod
    def _with_features(cls, builder: str, rows: Any, ids: Any, **options: Any) -> Graph:
        from bestarm.graph import features as builders

        names = None if ids is None else Ids.checked(ids)
        structure, features = getattr(builders, builder)(rows, ids=names, **options)
        return cls(structure, names, features)

    @classmethod
    def read(cls, path: str | PathLike[str], *, ids: Any = str, **options: Any) -> Graph:
        """Read an edge list, a matrix, or a file written by `save`. Ids are text unless `ids=int`."""
        from bestarm.graph import readers, store

        if store.is_saved_graph(path):
            return cls(*store.load(path))
        return cls(*readers.read(path, ids=ids, **options))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph, with any index built so far, to one file."""
        from bestarm.graph import store

        store.save(path, self.structure, self.names, self.features)

    def index(
        self, assumption: str, *, executor: Executor | None = None, folder: str | PathLike[str] | None = None
    ) -> Graph:
        """Find the groups for "smoothness" or "max_step" now. A study does so when it first needs them.

        A large graph is indexed in blocks on `executor`. With a `folder`, its arrays stay on disk there.
        """
        if assumption not in METRICS:
            raise InputError(f'assumption must be "smoothness" or "max_step", not {assumption!r}.')
        check_executor(executor)
        if isinstance(self.structure, edge_lists.EdgeStructure):
            self.structure.cover(METRICS[assumption], executor, folder)
        return self
