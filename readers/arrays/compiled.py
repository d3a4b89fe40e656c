"""What the engine's compiled loops share. Numba compiles them on first use, and keeps the result.

Numba's cache notices a change only in a function's own file. So a compiled function calls none
from another file. After a change to this one, or to a constant that they import, delete `*.nbi`.
"""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from ..errors import DatasetError

if numba.config.DISABLE_JIT:
    raise DatasetError("The reader's loops run only when compiled. Unset NUMBA_DISABLE_JIT.")

# Half a second's work at the first call, which each of a DataLoader's workers would do again.
cpu_target.target_context.refresh()

if hasattr(os, "register_at_fork"):
    # A child that is forked while a thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The result runs without the GIL, and checks no index."""
    # The cache is named after this, and must not serve a copy of the package under another name.
    function.__qualname__ = f"{__package__}.{function.__name__}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only compiled ones call. It is kept within them, and has no wrapper."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def memory_at(address: int, length: int) -> memoryview:
    return _memory_view(address, length, 0x200)  # PyBUF_WRITE


_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """For `numba.carray`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), generate


def _crc_instruction() -> str | None:
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if triple.startswith("x86_64") and "+sse4.2" in features.split(","):
        return "llvm.x86.sse42.crc32.64.64"
    return "llvm.aarch64.crc32cx" if "+crc" in features.split(",") else None


CRC_INSTRUCTION = _crc_instruction()


@intrinsic
def crc_word(_: Any, crc: Any, word: Any) -> Any:
    """Takes eight bytes into a CRC-32C. Only where there is a `CRC_INSTRUCTION`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if CRC_INSTRUCTION is None:
            return arguments[0]
        long = ir.IntType(64)
        state = long if "x86" in CRC_INSTRUCTION else ir.IntType(32)
        function = numba.core.cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(state, [state, long]), CRC_INSTRUCTION
        )
        result = builder.call(function, [builder.trunc(arguments[0], state), arguments[1]])
        return builder.zext(result, long)

    return numba.uint64(numba.uint64, numba.uint64), generate


@intrinsic
def blend(_: Any, target: Any, first: Any, second: Any, a: Any, b: Any) -> Any:
    """`target = first * a + second * b`, for the four float32 values at each of three addresses.

    LLVM does not find this form of one pixel's channels by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lanes = ir.VectorType(ir.FloatType(), 4), ir.VectorType(ir.IntType(32), 4)
        target, *sources = (builder.inttoptr(a, vector.as_pointer()) for a in arguments[:3])
        terms = []
        for source, weight in zip(sources, arguments[3:], strict=True):
            one = builder.insert_element(vector(None), weight, lanes.element(0))
            spread = builder.shuffle_vector(one, one, lanes(None))
            terms.append(builder.fmul(builder.load(source, align=4), spread))
        builder.store(builder.fadd(*terms), target, align=4)

    address = numba.int64
    return numba.void(address, address, address, numba.float32, numba.float32), generate
