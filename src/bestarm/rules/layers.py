"""The groups of every stated assumption as one stack of layers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bestarm.errors import InputError
from bestarm.graph import Graph
from bestarm.graph.cover import Cells, Cover, no_groups
from bestarm.graph.graph import METRICS
from bestarm.graph.labels import LabelStructure
from bestarm.rules.assumption import Assumption
from bestarm.rules.levels import Levels
from bestarm.runtime.arrays import Bools, Ints, offsets
from bestarm.settings import Settings, Stated


def check_graphs_fit(graphs: Sequence[Graph], settings: Settings) -> None:
    for stated in settings.assumptions:
        structure = graphs[stated.graph].structure
        depth = structure.depth if isinstance(structure, LabelStructure) else 1
        if isinstance(stated.value, tuple) and len(stated.value) != depth:
            raise InputError(
                f"max_step has {len(stated.value)} entries, but the graph has {depth} level(s) of labels. "
                "Give one number, or one for each level of Graph.from_groups([category, subcategory])."
            )
    if settings.top_k > graphs[0].n_arms:
        raise InputError(f"top_k is {settings.top_k:,}, but there are only {graphs[0].n_arms:,} arms.")


def _cover(graph: Graph, stated: Stated) -> tuple[Cover, float | None]:
    structure, value = graph.structure, stated.value
    if isinstance(structure, LabelStructure) and value == "auto":
        return structure.nested_cover([1.0] * structure.depth), None
    if isinstance(value, tuple):
        assert isinstance(structure, LabelStructure)
        return structure.nested_cover(value), 1.0
    return structure.cover(METRICS[stated.name]), None if value == "auto" else float(value)


def _common_cells(partitions: Sequence[Cells], n_arms: int) -> Cells:
    """The coarsest cells that lie within one cell of each partition."""
    arms, joint = np.arange(n_arms), np.zeros(n_arms, np.int64)
    for cells in partitions:
        _, joint = np.unique(joint * len(cells) + cells.holding(arms), return_inverse=True)
    return Cells(offsets(np.bincount(joint)), np.argsort(joint, kind="stable"), joint)


class Layers:
    """`groups` (D, C) and `pooled` (D, C) are as in a cover, over the rows of all assumptions."""

    def __init__(self, graphs: Sequence[Graph], settings: Settings) -> None:
        self.settings, self.n_arms = settings, graphs[0].n_arms
        covers = [_cover(graphs[stated.graph], stated) for stated in settings.assumptions]
        if len(covers) > 1:
            self.cells = _common_cells([cover.cells for cover, _ in covers], self.n_arms)
        else:
            self.cells = (covers[0][0] if covers else no_groups(self.n_arms)).cells
        first_rows = offsets(np.array([len(cover.groups) for cover, _ in covers], int)).tolist()
        shape = (first_rows[-1], len(self.cells))
        self.groups: Ints = np.full(shape, -1)
        self.pooled: Bools = np.ones(shape, bool)
        self.n_groups = 0
        self.assumptions: list[Assumption] = []
        some_arm = self.cells.member(np.arange(shape[1]), np.zeros(shape[1], int)) if covers[1:] else None
        for number, (stated, (cover, scale)) in enumerate(zip(settings.assumptions, covers, strict=True)):
            labelled = isinstance(graphs[stated.graph].structure, LabelStructure)
            assumption = Assumption(
                stated,
                settings.title(stated),
                cover,
                scale,
                slice(*first_rows[number : number + 2]),
                None if some_arm is None else cover.cells.holding(some_arm),
                stated.name == "smoothness" and (labelled or cover.has_exact_distances),
            )
            groups = assumption.to_stack(cover.groups)
            self.groups[assumption.rows] = np.where(groups >= 0, groups + self.n_groups, -1)
            if cover.pooled is not None:
                self.pooled[assumption.rows] = assumption.to_stack(cover.pooled)
            self.n_groups += cover.n_groups
            self.assumptions.append(assumption)
        self.pooled &= self.groups >= 0
        self.levels = Levels(settings, self.assumptions, self.groups, self.cells)

    @cached_property
    def has_subgroup(self) -> Bools:
        """(D, C): whether the cell lies in a smaller group of the same assumption."""
        nested = np.zeros(self.groups.shape, bool)
        for assumption in self.assumptions:
            nested[assumption.rows][:-1] = self.groups[assumption.rows][1:] >= 0
        return nested

    @cached_property
    def has_core(self) -> Bools:
        """By group, with a False at the end: whether only some of its cells are pooled."""
        cored = np.zeros(self.n_groups + 1, bool)
        cored[self.groups[~self.pooled & (self.groups >= 0)]] = True
        return cored
