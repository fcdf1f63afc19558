"""Pulls that are enough for GRUB."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.graph.exact.pairs import tamed
from bestarm.graph.resistance import all_resistances
from bestarm.linalg.laplacian import components
from bestarm.runtime.arrays import Floats, Ints
from bestarm.settings import POLICIES
from bestarm.theory.objects import Instance, influence_within

# The arms of each component that has an edge, and the resistances between them.
Blocks = list[tuple[Ints, Floats]]


@dataclass(frozen=True)
class Sufficient:
    """rivals: the sum of Theorem 4.4, which leaves out the best arm.
    best_arm: its own pulls. It takes a turn for as long as any other component does.
    parts: each arm's part (n,) in the subgraph that gave the least sum. Edges between parts are dropped.
    """

    rivals: float
    best_arm: float
    parts: Ints

    @property
    def pulls(self) -> float:
        return self.rivals + self.best_arm


def _cheapest_cut(graph: Graph, cost: Callable[[Ints], float], alone: Floats) -> list[tuple[float, Ints]]:
    """The cost and arms of each part of the cheapest partition into groups and single arms."""
    cover = graph.structure.cover("resistance")
    groups = cover.groups[:, cover.cells.holding(np.arange(graph.n_arms))]

    def split(arms: Ints, level: int) -> list[tuple[float, Ints]]:
        below = groups[level, arms] if level < len(groups) else np.full(len(arms), -1)
        parts = [(float(alone[arm]), np.array([arm])) for arm in arms[below < 0]]
        for group in np.unique(below[below >= 0]):
            members = arms[below == group]
            whole, finer = cost(members), split(members, level + 1)
            parts += [(whole, members)] if whole <= sum(part[0] for part in finer) else finer
        return parts

    return split(np.arange(graph.n_arms), 0)


def sufficient_pulls(
    graph: Graph,
    means: Any,
    *,
    noise: float,
    smoothness: float,
    rho: float,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> Sufficient:
    """Theorem 4.4 for the cyclic policy, and with a `tolerance` Theorem 6.2.

    Each component of a subgraph costs Σ_{i∈H} g(Δᵢ) + 2 max_{i∈N} g(Δᵢ), where
    g(Δ) = (c₁/Δ²)(ln(c₂/(√δ Δ²)) + c₃). The minimum is over the subgraphs induced by the cuts of the
    default method's hierarchy, which run from the whole graph to no edge at all.
    """
    instance = Instance(graph, means, noise, smoothness, confidence, tolerance, rho)
    instance.check_one_best()
    gaps = np.maximum(instance.gaps, tolerance)
    squared = np.where(gaps > 0, gaps**2, 1) / noise**2
    level = np.maximum(np.log(896 * math.sqrt(2 * graph.n_arms / instance.delta) / squared), 0)
    alone = 1792 / squared * (level + instance.bias**2 / (112 * noise**2))
    # For a huge gap the formula falls below the one pull that every component gets.
    alone = np.maximum(alone, 1)
    alone[instance.best], adjacency = 0, graph.adjacency

    def cost(arms: Ints) -> float:
        induced = adjacency[arms][:, arms]
        hard, piece = instance.is_competitive(gaps[arms], influence_within(induced)), components(induced)
        shared = np.zeros(len(arms))
        np.maximum.at(shared, piece[~hard], alone[arms[~hard]])
        return float(alone[arms[hard]].sum() + 2 * shared.sum())

    parts, terms = np.empty(graph.n_arms, np.int64), np.zeros(graph.n_arms)
    component = components(adjacency)
    for number, (term, arms) in enumerate(_cheapest_cut(graph, cost, alone)):
        parts[arms] = number
        terms[component[arms[0]]] += term
    return Sufficient(float(terms.sum()), float(terms.max()), parts)


def _plays_for(instance: Instance, widths: Floats) -> Floats:
    """Effective plays from which on GRUB's width is below `widths`."""
    # With a level of at least 2 the width falls as the plays grow, and this iteration contracts.
    level, plays = max(math.log(2 * instance.n_arms / instance.delta), 2), np.full(len(widths), 1e100)
    for _ in range(60):
        noise_term = 2 * instance.sigma * np.sqrt(14 * (level + 2 * np.log(np.maximum(plays, 1))))
        plays = ((noise_term + instance.bias) / widths) ** 2
    # The policies count scores within 10⁻⁹ as tied.
    return np.asarray(plays * (1 + 1e-6))


def _shared_pulls(plays: Floats, reach: Floats, rho: float) -> Floats:
    """Pulls anywhere within resistance `reach` of an arm that give it `plays`. Infinite if none do."""
    left = 1 / plays - reach / rho
    return np.where(left > 0, np.ceil(1 / np.maximum(left, 1e-300)), np.inf)


def policy_pulls(
    graph: Graph,
    means: Any,
    *,
    policy: str,
    noise: float,
    smoothness: float,
    rho: float,
    confidence: float = 0.95,
    tolerance: float = 0.0,
) -> float:
    """The most pulls that `Grub(rho)` makes under `policy`, one at a time, if its widths cover.

    It counts the best arm too. docs/policies.md states and proves the bounds.
    """
    if policy not in POLICIES:
        raise InputError(f"policy must be one of {', '.join(map(repr, POLICIES))}, not {policy!r}.")
    instance = Instance(graph, means, noise, smoothness, confidence, tolerance, rho)
    instance.check_one_best()
    if graph.n_arms == 1:
        return 0.0
    gaps = instance.gaps.copy()
    gaps[instance.best] = np.partition(gaps, 1)[1]
    plays = _plays_for(instance, np.maximum(gaps / 4, tolerance / 2))
    blocks = list(all_resistances(tamed(graph.adjacency)).blocks()) if rho and graph.n_edges else []
    sizes = np.ones(graph.n_arms)
    for arms, _ in blocks:
        sizes[arms] = len(arms)
    if policy == "cyclic":
        return _cyclic_pulls(instance, blocks, sizes, plays)
    if policy != "mvm":
        plays = np.sqrt(1 / 4 + sizes * plays * (plays + 1)) - 1 / 2
    return _pulls_until(graph, blocks, plays, rho)


def _cyclic_pulls(instance: Instance, blocks: Blocks, sizes: Floats, plays: Floats) -> float:
    """Each component takes a pull in every round up to the last that one of its arms can survive."""
    reach = np.zeros(len(plays))
    for arms, block in blocks:
        reach[arms] = block.max(axis=1)

    def rounds_until(size: Floats, farthest: Floats) -> Floats:
        return np.minimum(size * np.ceil(plays), _shared_pulls(plays, farthest, instance.rho or 1))

    rounds = np.maximum(rounds_until(sizes, reach), rounds_until(sizes[instance.best], reach[instance.best]))
    # An arm that the tolerance spares keeps its turn until the rule stops.
    rounds[(instance.gaps == 0) | (instance.gaps < 2 * instance.zeta)] = rounds.max()
    return float(rounds[sizes == 1].sum() + sum(rounds[arms].max() for arms, _ in blocks))


def _pulls_until(graph: Graph, blocks: Blocks, plays: Floats, rho: float) -> float:
    """The most pulls of a policy that pulls an arm only while it has fewer than its `plays`."""
    alone = np.ceil(plays)
    if not blocks:
        return float(alone.sum())
    block_of, place = np.full(len(plays), -1), np.zeros(len(plays), np.int64)
    for number, (arms, _) in enumerate(blocks):
        block_of[arms], place[arms] = number, np.arange(len(arms))

    def cost(arms: Ints) -> float:
        reach = blocks[block_of[arms[0]]][1][np.ix_(place[arms], place[arms])].max(axis=1)
        shared = _shared_pulls(plays[arms], reach, rho)
        # The arms that need the most shared pulls are charged their own instead.
        order = np.argsort(-shared)
        return float((np.append(0, np.cumsum(alone[arms[order]])) + np.append(shared[order], 0)).min())

    return sum(part[0] for part in _cheapest_cut(graph, cost, alone))
