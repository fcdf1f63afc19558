"""The cover that the index gives for resistances."""

import numpy as np

from bestarm.graph.cover import Cover
from bestarm.runtime.arrays import Floats


class GroundedCover(Cover):
    """Every centre is an arm, so radii add as squares, which is up to √2 times tighter.

    With G the inverse of the Laplacian grounded at the centre, ‖eᵢ − w‖² = Gᵢᵢ − 2(Gw)ᵢ + wᵀGw. No entry of
    G is negative, so the middle term may go.
    """

    def _via_centre(self, one: Floats, other: Floats) -> Floats:
        norm: Floats = np.sqrt(one**2 + other**2)
        return norm
