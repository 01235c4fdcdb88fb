"""The ways in which a function is compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import DTypeLike, NDArray

# These functions never allocate, so they can do without Numba's reference counts, which would
# otherwise cost more per sample than all the rules together.
_INTERNAL: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_DIRECT: dict[Any, Any] = {}


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled into each of its compiled callers. For small or frequent steps."""
    return cast(Function, register_jitable(forceinline=True, **_INTERNAL)(function))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Called from compiled code only."""
    return cast(Function, register_jitable(forceinline=False, **_INTERNAL)(function))


def entry_point[Function: Callable[..., Any]](function: Function, nogil: bool = True) -> Function:
    """Called from Python, and cached on disk."""
    # Numba's cache misses changes to callees in other files. It names its files after the function.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(nogil=nogil, error_model="numpy")(function)
    with suppress(RuntimeError):  # with no folder to write to, each run compiles anew
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def brief_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Keeps the GIL, since getting it back from a busy thread takes milliseconds."""
    return entry_point(function, nogil=False)


def direct(function: Callable[..., Any]) -> Callable[..., Any]:
    """The entry point, without the look at its arguments' types. They must never differ."""
    return _DIRECT.get(function) or partial(_first_call, function)


def specialised(function: Any, *arguments: object) -> Callable[..., Any]:
    """What `direct` gives once the entry point has had arguments like these."""
    if function not in _DIRECT:
        _DIRECT[function] = function.compile(tuple(map(numba.typeof, arguments)))
    return direct(function)


def _first_call(function: Any, *arguments: object) -> Any:
    return specialised(function, *arguments)(*arguments)


@cache
def _digest(package: Path) -> str:
    sources = sorted(package.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def frozen(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Contiguous and read-only. Numba compiles a function anew for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
