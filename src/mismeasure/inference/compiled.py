"""How hot loops are compiled: by Numba, once, into a cache on disk."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile a function of numbers and arrays. Division by zero gives infinity, as in NumPy."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """Like `kernel`, for a small function that kernels call once for each row."""
    return _compile(function, inline="always")


def in_place(function: Function) -> Function:
    """Like `kernel`, for a function that makes no arrays and returns none.

    Without reference counts it compiles faster, and calling it from a kernel costs less.
    """
    return _compile(function, _nrt=False)


def subroutine(function: Function) -> Function:
    """Like `in_place`, for a function that only kernels call; Python cannot."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(
        nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options
    )(function)
    # With no writable folder for the cache, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


class FirstUseNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once."""

    said = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("mismeasure.")
        if is_ours and not self.said:
            FirstUseNotice.said = True
            print("Compiling for this machine; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", FirstUseNotice())
