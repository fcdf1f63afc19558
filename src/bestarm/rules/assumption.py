"""One statement about one graph, with the groups that it is used on."""

from dataclasses import dataclass

from bestarm.graph.cover import Cover
from bestarm.runtime.arrays import Array, Ints
from bestarm.settings import Stated


@dataclass(frozen=True)
class Assumption:
    """A stated assumption with its groups, which fill `rows` of the stack.

    `scale` multiplies the cover's bounds, and is None where the spread is to be estimated.
    `own_cell` (C,) leads from the stack's cells to the cover's, and is None if they are the same.
    `separate` says that no edge lies in two top groups' components, so they share one budget of smoothness.
    """

    stated: Stated
    title: str
    cover: Cover
    scale: float | None
    rows: slice
    own_cell: Ints | None
    separate: bool

    def to_own(self, cells: Ints) -> Ints:
        return cells if self.own_cell is None else self.own_cell[cells]

    def to_stack(self, values: Array) -> Array:
        return values if self.own_cell is None else values[..., self.own_cell]
