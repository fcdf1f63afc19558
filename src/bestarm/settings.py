"""What the user stated, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from bestarm.errors import InputError, LimitError
from bestarm.runtime.sizes import MAX_TICKETS

# The most pulls that `optimize` makes when there is no budget.
PULL_CAP = 10_000_000
# Squares and sums of larger values would overflow.
MAX_VALUE = 1e100
# The samplers that have names: the paper's.
POLICIES = ("cyclic", "mvm", "jvm-n", "jvm-o")


class Stated(NamedTuple):
    """One assumption about one of a study's graphs. A tuple has a step for each level of labels."""

    graph: int
    name: Literal["smoothness", "max_step"]
    value: float | tuple[float, ...] | Literal["auto"]


def whole_number(name: str, value: Any, least: int) -> int:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and least <= value < math.inf and value % 1 == 0):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _number(name: str, value: Any, least: float = 0.0) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= MAX_VALUE:
        wanted = "a finite number" + (" of at least 0" if least == 0 else "")
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def _fraction(name: str, value: Any, example: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, such as {example}, not {value!r}.")
    return float(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def _bound(name: str, value: Any) -> Any:
    if _is_list(value):
        return tuple(_bound(name, item) for item in value)
    return value if value is None or (name, value) == ("smoothness", "auto") else _number(name, value)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `Study`, as plain values that JSON can hold. `Study` documents them."""

    direction: str
    noise: float | None = None
    value_range: tuple[float, float] | None = None
    smoothness: Any = None
    max_step: Any = None
    confidence: float = 0.95
    tolerance: float = 0.0
    top_k: int = 1
    top_fraction: float | None = None
    budget: int | None = None
    goal: str = "auto"
    group_cap: int | None = None
    random_losses: bool = False
    check_assumptions: bool = True
    seed: int = 0
    n_graphs: int = 1

    def __post_init__(self) -> None:
        for name, choices in (
            ("direction", ("maximize", "minimize")),
            ("goal", ("auto", "certify", "search")),
            ("random_losses", (True, False)),
            ("check_assumptions", (True, False)),
        ):
            if getattr(self, name) not in choices:
                allowed = " or ".join(map(repr, choices))
                raise InputError(f"{name} must be {allowed}, not {getattr(self, name)!r}.")
        plain: dict[str, Any] = {
            "smoothness": _bound("smoothness", self.smoothness),
            "max_step": _bound("max_step", self.max_step),
            "confidence": _fraction("confidence", self.confidence, 0.95),
            "tolerance": _number("tolerance", self.tolerance),
            "top_k": whole_number("top_k", self.top_k, 1),
            "seed": whole_number("seed", self.seed, 0),
        }
        if self.noise is not None:
            plain["noise"] = _number("noise", self.noise)
        if self.top_fraction is not None:
            plain["top_fraction"] = _fraction("top_fraction", self.top_fraction, 0.01)
        for name in ("budget", "group_cap"):
            if getattr(self, name) is not None:
                plain[name] = whole_number(name, getattr(self, name), 1)
        if self.value_range is not None:
            plain["value_range"] = self._checked_range(self.value_range)
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        self._check_together()

    @staticmethod
    def _checked_range(ends: Any) -> tuple[float, float]:
        if _is_list(ends) and len(ends) == 2:
            low, high = (_number("Each end of value_range", end, -MAX_VALUE) for end in ends)
            if low < high:
                return low, high
        raise InputError(f"value_range must be (lo, hi) with lo below hi, not {ends!r}.")

    def _check_together(self) -> None:
        if self.budget is not None and self.budget > MAX_TICKETS:
            raise LimitError(f"budget may be at most {MAX_TICKETS:,}, not {self.budget:,}.")
        if self.top_fraction is not None and self.top_k > 1:
            raise InputError("top_fraction certifies one arm, so it cannot go with top_k. State one of them.")
        if self.goal == "certify" and self.sigma is None:
            raise InputError('goal="certify" needs noise= (0 for exact values) or value_range=.')
        for stated in self.assumptions:
            if isinstance(stated.value, tuple) and (
                stated.name == "smoothness" or not all(isinstance(step, float) for step in stated.value)
            ):
                raise InputError(
                    f"{stated.name} must be one number for a graph, not {list(stated.value)}. "
                    "Only max_step may have a number for each level of nested labels."
                )

    @cached_property
    def assumptions(self) -> tuple[Stated, ...]:
        found = []
        for name in ("smoothness", "max_step"):
            values = getattr(self, name)
            if values is None:
                continue
            if self.n_graphs == 1 and not (isinstance(values, tuple) and len(values) == 1):
                values = (values,)
            if not isinstance(values, tuple) or len(values) != self.n_graphs:
                raise InputError(
                    f"With {self.n_graphs} graphs, {name} must be a list with an entry for each, "
                    "and None for a graph that it says nothing about."
                )
            found += [Stated(graph, name, value) for graph, value in enumerate(values) if value is not None]
        return tuple(found)

    def title(self, stated: Stated) -> str:
        """An assumption as the user wrote it."""
        shown = list(stated.value) if isinstance(stated.value, tuple) else stated.value
        title = f"{stated.name}={shown:g}" if isinstance(shown, float) else f"{stated.name}={shown!r}"
        return title + (f" on graph {stated.graph + 1}" if self.n_graphs > 1 else "")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that may be told."""
        return self.value_range or (-MAX_VALUE, MAX_VALUE)

    @property
    def sign(self) -> float:
        """Values are multiplied by this, so that inside the library higher is always better."""
        return 1.0 if self.direction == "maximize" else -1.0

    @property
    def delta(self) -> float:
        return 1 - self.confidence

    @property
    def sigma(self) -> float | None:
        """The sub-Gaussian scale that the statements imply, or None if they imply none."""
        if self.value_range is None:
            return self.noise
        half_range = (self.value_range[1] - self.value_range[0]) / 2
        return half_range if self.noise is None else min(self.noise, half_range)

    @property
    def signed_range(self) -> tuple[float, float] | None:
        if self.value_range is None or self.sign > 0:
            return self.value_range
        return -self.value_range[1], -self.value_range[0]
