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
    return _compile(function, inline="never")


def inlined(function: Function) -> Function:
    """Like `kernel`, for a small function that kernels call once for each row."""
    return _compile(function, inline="always")


def _compile(function: Function, inline: str) -> Function:
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", inline=inline)(
        function
    )
    # With no writable folder for the cache, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


class _FirstUseNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, to someone at a terminal."""

    said = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("mismeasure.")
        if is_ours and not self.said and sys.stderr.isatty():
            self.said = True
            print("Compiling for this machine; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstUseNotice())
