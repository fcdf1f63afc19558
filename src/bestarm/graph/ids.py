"""The users' names for arms, and the positions 0..n-1 that everything inside works with."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from bestarm.errors import InputError
from bestarm.runtime.arrays import Array, Ints, read_only
from bestarm.runtime.mapped import blocks_of

# Fixed-width text pads every id to the longest, so a few long ones make objects the smaller choice.
_MOST_PADDING = 4
# Fewer than these are sorted before Arrow has loaded.
_MANY_IDS, _MANY_NUMBERS = 100_000, 2_000_000
_CACHED_IDS = 8192


def id_array(ids: Any, name: str = "ids") -> Array:
    """One id per element, each keeping its type: NumPy alone would turn [1, "a"] into text."""
    if isinstance(ids, str | bytes | Mapping | Set) or not (
        isinstance(ids, Iterable) or hasattr(ids, "__array__")
    ):
        raise InputError(f"{name} must be a list or array of ids, not {type(ids).__name__}.")
    if hasattr(ids, "__array__"):
        array: Array = np.asanyarray(ids)
        if array.ndim != 1:
            raise InputError(f"{name} must have one dimension, but its shape is {array.shape}.")
        if array.dtype.kind not in "OT":
            return array
        ids = array.tolist()
    items = list(ids)
    kinds = set(map(type, items))
    if bool not in kinds and all(issubclass(kind, Integral) for kind in kinds):
        if min(items, default=0) >= -(2**63) and max(items, default=0) < 2**63:
            return np.array(items, np.int64)
    elif all(issubclass(kind, str) for kind in kinds):
        joined = "".join(items)
        if max(map(len, items)) * len(items) <= _MOST_PADDING * len(joined) and "\0" not in joined:
            return np.array(items, str)
    return np.fromiter(items, object, len(items))


def distinct(ids: Array) -> tuple[Array, Ints]:
    """The distinct ids in order, and the place of each given one among them."""
    if ids.dtype.kind in "iuU" and len(ids) > (_MANY_IDS if ids.dtype.kind == "U" else _MANY_NUMBERS):
        import pyarrow

        # Hashing first leaves far less to sort.
        coded = pyarrow.array(_keys(ids)).dictionary_encode()
        code, example = np.asarray(coded.indices), np.empty(len(coded.dictionary), np.int64)
        example[code] = np.arange(len(ids))
        found = ids[example]
        blocks = zip(blocks_of(code, _CACHED_IDS), blocks_of(ids, _CACHED_IDS), strict=True)
        if all((found[codes] == own).all() for codes, own in blocks):
            names, place = np.unique(found, return_inverse=True)
            return names, place[code]
    return np.unique(ids, return_inverse=True)


def _keys(ids: Array) -> Ints:
    """A number for each id. Different texts may share one, though hardly ever."""
    if ids.dtype.kind != "U":
        return ids.astype(np.int64, copy=False)
    factors = np.random.default_rng(0).integers(2**63, size=ids.itemsize // 4)
    letters = ids[:, None].view(np.int32)
    return np.concatenate([block @ factors for block in blocks_of(letters, _CACHED_IDS)])


def check_present(ids: Array, name: str) -> None:
    """Refuse None and NaN, which stand for an empty cell and would all become one arm."""
    if ids.dtype.kind == "O":
        missing = np.fromiter(
            (item is None or (isinstance(item, float) and item != item) for item in ids), bool
        )
    elif ids.dtype.kind == "f":
        missing = np.isnan(ids)
    else:
        return
    if missing.any():
        raise InputError(f"{name} has a missing id (None or NaN) at position {missing.argmax()}.")


class Ids:
    """`values` (n,) holds distinct ids, or is None where the ids are the positions."""

    def __init__(self, n_arms: int, values: Array | None = None) -> None:
        self.n_arms = n_arms
        self.values = values

    @classmethod
    def checked(cls, ids: Any, n_arms: int | None = None) -> "Ids":
        """From what a user passed as `ids=`."""
        if ids is None and n_arms is not None:
            return cls(n_arms)
        named = ids if isinstance(ids, Ids) else cls._distinct(id_array(ids))
        if n_arms is not None and named.n_arms != n_arms:
            raise InputError(f"ids has {named.n_arms:,} entries but there are {n_arms:,} arms.")
        return named

    @classmethod
    def _distinct(cls, values: Array) -> "Ids":
        check_present(values, "ids")
        # A copy, so that later edits to the caller's array cannot rename arms.
        named = cls(len(values), values if isinstance(values, np.memmap) else values.copy())
        repeats = named._repeats(values)
        if len(repeats):
            raise InputError(f"ids must be distinct, but {repeats[:1].tolist()[0]!r} is repeated.")
        return named

    def _repeats(self, values: Array) -> Array:
        if values.dtype.kind == "O":
            return np.asarray(values[self.find(values) != np.arange(self.n_arms)])
        ordered = values if self._order is None else values[self._order]
        return np.asarray(ordered[1:][ordered[1:] == ordered[:-1]])

    @cached_property
    def _order(self) -> Ints | None:
        assert self.values is not None
        return None if (self.values[1:] > self.values[:-1]).all() else np.argsort(self.values)

    @cached_property
    def _position_of(self) -> dict[Any, int]:
        assert self.values is not None
        return {name: position for position, name in enumerate(self.values.tolist())}

    def all(self) -> Array:
        return read_only(np.arange(self.n_arms) if self.values is None else self.values)

    def at(self, positions: Ints) -> Array:
        return np.array(positions) if self.values is None else np.asarray(self.values[positions])

    def one(self, position: int) -> Any:
        """The id as a plain Python value."""
        return self.at(np.array([position])).tolist()[0]

    def positions(self, ids: Any, name: str = "arms") -> Ints:
        asked = id_array(ids, name)
        found = self.find(asked)
        if len(found) and found.min() < 0:
            unknown = asked[found < 0].tolist()
            more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise InputError(
                f"{name} has an unknown id, {unknown[0]!r}{more}. The graph's ids look like {self.one(0)!r}."
            )
        return found

    def find(self, asked: Array) -> Ints:
        """Positions, with -1 for unknown ids."""
        values = self.values
        if values is not None and values.dtype.kind == "O":
            return self._look_up(asked)
        if asked.dtype.kind == "O":
            return np.fromiter(map(self._find_object, asked), np.int64, len(asked))
        kind = "i" if values is None else values.dtype.kind
        if asked.dtype.kind not in ("iuf" if kind in "iuf" else kind):
            return np.full(len(asked), -1)
        if values is None:
            known = (asked >= 0) & (asked < self.n_arms)
            if asked.dtype.kind == "f":
                known &= asked == np.floor(asked)
            return np.where(known, np.where(known, asked, 0).astype(np.int64), -1)
        if len(asked) <= _MANY_IDS:
            return self._search(values, asked)
        # A search in order stays in the processor's cache.
        names, which = distinct(asked)
        return self._search(values, names)[which]

    def _look_up(self, asked: Array) -> Ints:
        try:
            return np.fromiter((self._position_of.get(item, -1) for item in asked.tolist()), np.int64)
        except TypeError as error:
            raise InputError(
                f"An id must be hashable, such as a number, text or a tuple: {error}."
            ) from error

    def _find_object(self, item: Any) -> int:
        """One Python object among ids of a NumPy type."""
        typed = np.array([item]) if isinstance(item, float | bytes | str) else id_array([item])
        return -1 if typed.dtype.kind == "O" else int(self.find(typed)[0])

    def _search(self, values: Array, asked: Array) -> Ints:
        # In the ids' own type, or NumPy would convert all n of them for each search.
        with np.errstate(invalid="ignore"):
            found = np.searchsorted(values, asked.astype(values.dtype), sorter=self._order)
        found = np.minimum(found, self.n_arms - 1)
        found = found if self._order is None else self._order[found].astype(np.int64)
        return np.where(values[found] == asked, found, -1)
