"""Checks of the arguments of `Study` that are not plain settings."""

from typing import Any

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.graph import Graph
from bestarm.graph.edges import EdgeStructure
from bestarm.rules.levels import draw_size
from bestarm.runtime.arrays import Ints
from bestarm.settings import POLICIES, PULL_CAP, Settings


def checked_graphs(graph: Any) -> tuple[Graph, ...]:
    graphs = tuple(graph) if isinstance(graph, list | tuple) else (graph,)
    if not graphs or not all(isinstance(each, Graph) for each in graphs):
        raise InputError(
            "graph must be a Graph or a list of them. Build one with Graph.from_scipy, for example."
        )
    return graphs[0], *(_in_order_of(graphs[0], each) for each in graphs[1:])


def _in_order_of(first: Graph, other: Graph) -> Graph:
    if other.n_arms != first.n_arms:
        raise InputError(
            f"The graphs must have the same arms, but have {first.n_arms:,} and {other.n_arms:,}."
        )
    if (first.names.values is None and other.names.values is None) or np.array_equal(first.ids, other.ids):
        return other
    order = other.names.positions(first.ids, "The first graph, as another graph sees it,")
    if not isinstance(other.structure, EdgeStructure) or other.features is not None:
        raise InputError("A graph of labels or features must list its arms in the first graph's order.")
    return Graph(EdgeStructure(first.n_arms, other.adjacency[order][:, order].sorted_indices()), first.names)


def check_method(rule: Any, sampler: Any, settings: Settings) -> None:
    if rule is not None:
        from bestarm.rules.grub import Grub

        if not isinstance(rule, Grub):
            raise InputError(f"rule must be Grub(...), or None for the pooled certificate, not {rule!r}.")
    if sampler is not None and not (
        sampler in POLICIES if isinstance(sampler, str) else hasattr(sampler, "propose")
    ):
        raise InputError(
            f"sampler must be one of {', '.join(POLICIES)} or have a propose method, not {sampler!r}."
        )
    if rule is not None and (settings.n_graphs > 1 or settings.goal == "search"):
        raise InputError('Grub certifies on one graph. For several, or for goal="search", leave out rule=.')


def draw_arms(settings: Settings, n_arms: int) -> Ints:
    """The distinct arms that `top_fraction` compares the answer with."""
    size = draw_size(settings, n_arms)
    if size > PULL_CAP:
        raise LimitError(
            f"top_fraction={settings.top_fraction:g} would draw {size:,} arms; the limit is {PULL_CAP:,}."
        )
    # Its own stream, so that it cannot echo a shuffle that the user made with the same seed.
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(0xD4A3,)))
    return rng.choice(n_arms, size, replace=False)
