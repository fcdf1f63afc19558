"""Turn pulls given to groups into pulls of arms."""

from dataclasses import dataclass

import numpy as np

from bestarm.graph.cover import Cells
from bestarm.observations import Ledger
from bestarm.runtime.arrays import Bools, Floats, Ints, occurrence, offsets, ranks_in_runs, sums_by


@dataclass(frozen=True)
class Members:
    """Candidates for pulls, all (m,). One with an `arm` of -1 stands for `size` unpulled arms of its cell."""

    arm: Ints
    cell: Ints
    size: Ints
    pulls: Floats

    def __getitem__(self, which: Ints) -> "Members":
        return Members(self.arm[which], self.cell[which], self.size[which], self.pulls[which])

    def joined(self, others: "Members") -> "Members":
        return Members(*map(np.concatenate, zip(vars(self).values(), vars(others).values(), strict=True)))


def panel_size(pulls: Floats, top_k: int) -> Floats:
    """How many arms a group's pulls go to.

    Many arms would pool as well, but only repeats tell a spread of means from noise, and so test the graph.
    """
    return 2 * top_k + 0.7 * np.sqrt(pulls)


class Spreader:
    def __init__(
        self, cells: Cells, ledger: Ledger, free: Ints, top_k: int, rng: np.random.Generator
    ) -> None:
        self._cells, self._ledger, self._free, self._top_k, self._rng = cells, ledger, free, top_k, rng

    def spread(self, members: Members, node: Ints, given: Ints, most_repeats: Floats) -> Ints:
        """Share each node's `given` pulls evenly over a random panel of its members.

        The panel grows so that its arms need not go past `most_repeats`, where they stand on their own.
        """
        kept = np.flatnonzero(given[node])
        kept = kept[np.argsort(node[kept] + self._rng.random(len(kept)) / 2)]
        members, node, n_nodes = members[kept], node[kept], len(given)
        fresh = members.pulls == 0
        panel = np.bincount(node[~fresh], minlength=n_nodes)
        total = sums_by(node, members.pulls, n_nodes) + given
        wanted = np.ceil(np.maximum(np.floor(panel_size(total, self._top_k)), total / most_repeats))
        available = np.bincount(node[fresh], members.size[fresh], n_nodes).astype(np.int64)
        joining = np.clip(wanted - panel, 0, np.minimum(given, available)).astype(np.int64)
        new_arms, new_node = self._draw(members[np.flatnonzero(fresh)], node[fresh], available, joining)
        rest = given - joining
        if not np.count_nonzero(rest):
            return new_arms

        arms, node = np.concatenate([members.arm[~fresh], new_arms]), np.concatenate([node[~fresh], new_node])
        pulls = np.concatenate([members.pulls[~fresh], np.ones(len(new_arms))])
        order = np.argsort(node * (pulls.max(initial=0) + 1) + pulls, kind="stable")
        node, panel = node[order], panel + joining
        each, extra = np.divmod(rest, np.maximum(panel, 1))
        return np.concatenate(
            [new_arms, np.repeat(arms[order], each[node] + (ranks_in_runs(panel) < extra[node]))]
        )

    def _draw(self, fresh: Members, node: Ints, available: Ints, wanted: Ints) -> tuple[Ints, Ints]:
        """Distinct unpulled arms, each as likely as any other of its node. `node` is ascending."""
        of_node = np.repeat(np.arange(len(wanted)), wanted)
        if not len(of_node):
            return of_node, of_node
        # Evenly spaced points with a random start never ask a member for more arms than it has.
        start = (self._rng.random(len(wanted)) * available).astype(np.int64)
        points = (ranks_in_runs(wanted) * available[of_node] + start[of_node]) // wanted[of_node]
        chosen = np.searchsorted(np.cumsum(fresh.size), offsets(available)[of_node] + points, side="right")
        arms = fresh.arm[chosen]
        unnamed = np.flatnonzero(arms < 0)
        if len(unnamed):
            arms[unnamed] = self._from_cells(fresh.cell[chosen[unnamed]])
        return arms, of_node

    def _is_taken(self, arms: Ints) -> Bools:
        excluded = self._ledger.log.excluded
        taken = self._ledger.find(arms) >= 0
        return taken | np.isin(arms, excluded) if len(excluded) else taken

    def _from_cells(self, wanted: Ints) -> Ints:
        """A distinct random arm with no slot from each cell of `wanted`, in which a cell may repeat."""
        cells, rng = self._cells, self._rng
        sizes = cells.size[wanted]
        if sizes.max() == 1:
            return cells.member(wanted, np.zeros(len(wanted), np.int64))
        distinct, which, number = np.unique(wanted, return_inverse=True, return_counts=True)
        # Guessing is quick while much of the cell stays free. Otherwise it is small enough to list.
        crowded = 4 * (self._free[distinct] - number) < cells.size[distinct]
        arms, open_places = np.full(len(wanted), -1), np.flatnonzero(~crowded[which])
        while len(open_places):
            arms[open_places] = cells.member(wanted[open_places], rng.integers(sizes[open_places]))
            arms[open_places[self._is_taken(arms[open_places])]] = -1
            drawn = np.flatnonzero(arms >= 0)
            arms[drawn[occurrence(arms[drawn]) > 0]] = -1
            open_places = np.flatnonzero((arms < 0) & ~crowded[which])
        if np.count_nonzero(crowded):
            listed, places = distinct[crowded], np.flatnonzero(crowded[which])
            home = np.repeat(listed, cells.size[listed])
            everyone = cells.members(listed)
            left = np.flatnonzero(~self._is_taken(everyone))
            left = left[np.argsort(home[left] + rng.random(len(left)) / 2)]
            arms[places] = everyone[
                left[np.searchsorted(home[left], wanted[places]) + occurrence(wanted[places])]
            ]
        return arms
