"""The model's estimates beside the raw results, arm by arm and group by group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from bestarm.graph import Graph
from bestarm.graph.communities import community_of
from bestarm.graph.labels import LabelStructure
from bestarm.runtime.arrays import Array, Floats, Ints, merged, occurrence

# A cap per group looks this far down the ranking.
_DEEPEST = 1_000_000


class Row(NamedTuple):
    """`estimate` and `interval` are the model's guesses. `mean` is of the arm's results, if any."""

    id: Any
    estimate: float
    interval: tuple[float, float]
    mean: float | None
    pulls: int


class GroupRow(NamedTuple):
    """`group` is a label, or for a graph of edges the id of the group's best pulled arm."""

    group: Any
    pulls: int
    arms_pulled: int
    finds: int
    mean: float


class Estimates(Protocol):
    def predict(self, arms: Ints) -> tuple[Floats, Floats, Floats]:
        """The estimate, and the two ends of its interval."""

    def best(self, k: int, without: Ints) -> Ints: ...

    def weights(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Ranking:
    """`arms`, `counts` and `means` are the results, with higher being better. `first` heads every list."""

    graph: Graph
    sign: float
    limits: tuple[float, float]
    arms: Ints
    counts: Ints
    means: Floats
    excluded: Ints
    first: Ints
    fit: Callable[[], Estimates]

    @cached_property
    def estimates(self) -> Estimates:
        return self.fit()

    def best(self, k: int, cap: int | None) -> Ints:
        available, depth = self.graph.n_arms - len(self.excluded), k
        while True:
            depth = min(depth, available)
            arms = self.first[:depth]
            if depth > len(arms):
                without = merged(self.excluded, self.first)
                others = self.estimates.best(depth - len(arms), without)
                arms = np.concatenate([arms, others])
            if cap is not None:
                arms = arms[occurrence(community_of(self.graph, arms)) < cap]
            if len(arms) >= k or depth >= min(available, _DEEPEST):
                return arms[:k]
            depth *= 8

    def columns(self, arms: Ints) -> dict[str, Array]:
        estimate, *ends = (
            np.clip(self.sign * column, *self.limits) for column in self.estimates.predict(arms)
        )
        order = np.argsort(self.arms)
        place = np.append(order, -1)[np.searchsorted(self.arms, arms, sorter=order)]
        place[np.append(self.arms, -1)[place] != arms] = -1
        return {
            "id": self.graph.names.at(arms),
            "estimate": estimate,
            "low": np.minimum(*ends),
            "high": np.maximum(*ends),
            "mean": np.append(self.sign * self.means, np.nan)[place],
            "pulls": np.append(self.counts, 0)[place],
        }

    def rows(self, arms: Ints) -> list[Row]:
        columns = (column.tolist() for column in self.columns(arms).values())
        return [
            Row(name, estimate, (low, high), mean if pulls else None, pulls)
            for name, estimate, low, high, mean, pulls in zip(*columns, strict=True)
        ]

    def by_group(self, finds: Ints) -> list[GroupRow]:
        order = np.argsort(-self.means, kind="stable")
        arms, counts, structure = self.arms[order], self.counts[order], self.graph.structure
        _, best, group = np.unique(community_of(self.graph, arms), return_index=True, return_inverse=True)
        pulls, found = np.bincount(group, counts), np.bincount(group, np.isin(arms, finds))
        means, pulled = np.bincount(group, counts * self.means[order]) / pulls, np.bincount(group)

        def name(arm: int) -> Any:
            if not isinstance(structure, LabelStructure):
                return self.graph.names.one(arm)
            return structure.label_of(arm)[0] if structure.depth > 1 else structure.label_of(arm)

        return [
            GroupRow(
                name(int(arms[best[g]])),
                int(pulls[g]),
                int(pulled[g]),
                int(found[g]),
                self.sign * float(means[g]),
            )
            for g in np.argsort(-pulls, kind="stable")
        ]
