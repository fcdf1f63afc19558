"""Every fast route to exact distances agrees with a plain one."""

import numpy as np
import pytest
from index import awkward_graphs as graphs

from bestarm.graph.exact import elimination
from bestarm.graph.exact.build import exact_cover


def all_distances(cover, n_arms):
    cell = cover.cells.holding(np.arange(n_arms))
    return np.where(np.eye(n_arms), 0, np.stack([cover.distance(own, cell) for own in cell]))


@pytest.mark.parametrize("spread", [0, 1.5])
@pytest.mark.parametrize("shape", graphs.SHAPES)
def test_distances_through_a_core_match_plain_ones(shape, spread, monkeypatch):
    monkeypatch.setattr(elimination, "SMALLEST", 10)
    monkeypatch.setattr(elimination, "_ARMS_PER_EDGE", 2)
    rng = np.random.default_rng(0)
    adjacency = 0.3 * graphs.joined([shape(150, rng), shape(150, rng)], 150, rng, spread=spread)[0]
    paths, resistances = graphs.path_lengths(adjacency), graphs.resistances(adjacency)
    assert np.allclose(all_distances(exact_cover(adjacency, "path"), 300), paths, rtol=1e-12, atol=0)
    found = all_distances(exact_cover(adjacency, "resistance"), 300) ** 2
    assert np.allclose(found, resistances, rtol=1e-5, atol=0) and (found >= resistances).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_core_never_understates_resistances_under_wild_weights(seed, monkeypatch):
    monkeypatch.setattr(elimination, "SMALLEST", 3)
    monkeypatch.setattr(elimination, "_ARMS_PER_EDGE", 1)
    rng = np.random.default_rng(seed)
    adjacency = graphs.joined([graphs.hubs(20, rng)], 20, rng, spread=5)[0]
    found = all_distances(exact_cover(adjacency, "resistance"), 20) ** 2
    assert np.isfinite(found).all() and (found >= graphs.resistances_by_elimination(adjacency)).all()
