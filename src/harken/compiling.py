"""Compiling inner loops with Numba, which takes a third of a second to import."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # A call, or a division that could raise, keeps Numba counting references in inner loops.
    "forceinline": True,
    "error_model": "numpy",
    # Nothing calls these functions from C, and a wrapper for that takes time to compile.
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile a function at its first call. It runs without the interpreter's lock.

    Numba keeps the machine code beside the source, or else in the user's cache folder. Where it can
    write to neither, each process compiles anew. A shared temporary folder is no way out, because
    Numba would run whatever another user had put there.
    """
    return _compile(function, _OPTIONS)


def compiled_in_place(function: Function) -> Function:
    """The same for a function that creates no array or list, and only fills those it is given.

    Numba then counts no references, which can take most of a loop's time, and compiles sooner.
    """
    return _compile(function, {**_OPTIONS, "_nrt": False})


def _compile(function: Function, options: dict[str, Any]) -> Function:
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Numba has no narrower error for a cache that has no place.
        return cast(Function, numba.njit(function, **options))
