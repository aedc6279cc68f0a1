"""How hot loops are compiled: by Numba, once, into a cache on disk."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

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
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


@cache
def _fingerprint() -> str:
    """Of every source file: a kernel holds the functions and constants of others."""
    digest = sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own cache goes by the date of one file, and fails if a file of its own is damaged."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # In the files' names, the fingerprint also guards against a write that fails halfway.
        self._stem = self._impl.filename_base.partition("-")[0]
        name = f"{self._impl.filename_base}.{_fingerprint()}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, _fingerprint())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            for path in Path(self.cache_path).glob(f"{self._stem}-*.nb?"):
                if _fingerprint() not in path.name:
                    path.unlink()
            super().save_overload(signature, compiled)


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
