"""A software prefetch instruction for Numba kernels."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

_CACHE_LINE_BYTES = 64
_READ_ACCESS, _HIGH_LOCALITY, _DATA_CACHE = map(ir.IntType(32), (0, 3, 1))


@njit(cache=True, forceinline=True)
def prefetch_row(table: NDArray[Any], row: int) -> None:
    """Start loading `row` of `table` into the CPU cache. It changes no result, and cannot fault."""
    row_bytes = table.strides[0]
    for offset in range(row * row_bytes, (row + 1) * row_bytes, _CACHE_LINE_BYTES):
        _prefetch_address(table.ctypes.data + offset)  # type: ignore[call-arg]


@intrinsic
def _prefetch_address(_: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        operands = [pointer, _READ_ACCESS, _HIGH_LOCALITY, _DATA_CACHE]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        builder.call(function, operands)

    return types.void(types.uintp), generate_code
