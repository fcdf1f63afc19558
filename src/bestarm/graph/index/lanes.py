"""Rows of `WIDTH` numbers as single values within kernels, held in vector registers.

Numba turns a loop over so short a row into code that is several times slower. `get(matrix, i)` reads a
row and `put(matrix, i, row)` writes it, with no check of `i`. `same(x)` repeats a number, `total(row)` sums,
and rows have the four operators. They are in double precision, whatever their matrix.

After an edit here, delete Numba's cache, which does not watch this file.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT = ir.IntType(32)


class _RowType(types.Opaque):  # type: ignore[misc]
    """Numba finds a type's layout by its class."""


_ROW = _RowType("bestarm.row")
register_model(_RowType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, index: Any) -> tuple[Any, Any]:
    """The vector type of a row of this C-ordered matrix, and where row `index` lies."""
    stored = ir.VectorType(context.get_value_type(kind.dtype), WIDTH)
    first = builder.bitcast(context.make_array(kind)(context, builder, matrix).data, stored.as_pointer())
    return stored, builder.gep(first, [index])


def _get(_: Any, matrix: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fpext(builder.load(_address(context, builder, matrix, *values)[1], align=4), _VECTOR)

    return _ROW(matrix, types.intp), emit


def _put(_: Any, matrix: Any, index: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        stored, address = _address(context, builder, matrix, *values[:2])
        builder.store(builder.fptrunc(values[2], stored), address, align=4)

    return types.void(matrix, types.intp, _ROW), emit


def _total(_: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, half = values[0], WIDTH
        while half := half // 2:
            swapped = ir.VectorType(_INT, WIDTH)([lane ^ half for lane in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped))
        return builder.extract_element(sums, _INT(0))

    return types.float64(_ROW), emit


def _all_equal(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))

    return _ROW(types.float64), emit


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _ROW if left == right == _ROW else None)
    lower_builtin(operation, _ROW, _ROW)(
        lambda context, builder, _, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


get: Any = intrinsic(_get)
put: Any = intrinsic(_put)
total: Any = intrinsic(_total)
same: Any = intrinsic(_all_equal)
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
