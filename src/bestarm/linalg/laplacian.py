"""The Laplacian of a symmetric sparse matrix of weights."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bestarm.runtime.arrays import Floats, Ints


def laplacian(adjacency: Any) -> Any:
    return (sparse.diags_array(adjacency.sum(axis=1), dtype=float) - adjacency).tocsr()


def components(adjacency: Any) -> Ints:
    """Each arm's component, numbered from 0."""
    return np.asarray(csgraph.connected_components(adjacency, connection="strong")[1], np.int64)


def contracted(adjacency: Any, label: Ints) -> Any:
    """The total weight between labels 0, 1, …, with that within each on the diagonal."""
    n_arms, index_type = len(label), adjacency.indices.dtype
    rows = np.ones(n_arms, adjacency.dtype), label.astype(index_type), np.arange(n_arms + 1, dtype=index_type)
    member = sparse.csr_array(rows, shape=(n_arms, int(label.max()) + 1))
    # Renaming the columns is the product with `member`, and far quicker.
    renamed = sparse.csr_array(
        (adjacency.data, member.indices[adjacency.indices], adjacency.indptr), member.shape
    )
    return member.T.tocsr() @ renamed


def energy(adjacency: Any, values: Floats) -> float:
    """xᵀLx. Summing over edges avoids the cancellation in the matrix product."""
    edges = adjacency.tocoo()
    return float(edges.data @ (values[edges.row] - values[edges.col]) ** 2) / 2


def solve(adjacency: Any, right: Floats) -> Floats:
    """L⁺b, by conjugate gradients to a relative residual of 10⁻¹⁰."""
    from scipy.sparse.linalg import cg

    component = components(adjacency)

    def centred(values: Floats) -> Floats:
        return values - (np.bincount(component, values) / np.bincount(component))[component]

    degrees = adjacency.sum(axis=1)
    jacobi = sparse.diags_array(1 / np.where(degrees > 0, degrees, 1))
    solution, unfinished = cg(laplacian(adjacency), centred(right), rtol=1e-10, M=jacobi)
    if unfinished:
        raise np.linalg.LinAlgError("The Laplacian solve did not converge: the weights differ too widely.")
    return centred(solution)
