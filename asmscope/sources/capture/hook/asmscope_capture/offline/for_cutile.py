"""cuTile with no GPU: its own launcher, on a CUDA driver whose calls do nothing."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_float, c_int, c_void_p
from typing import Any

from . import ATTRIBUTES, DRIVER_VERSION, MADE_UP_MS


def _giving(kind: Any, answer: Any) -> Any:
    """A driver function that stores `answer`, of its second argument, through its first."""

    def function(result: Any, argument: int) -> int:
        result[0] = answer(argument)
        return 0

    return CFUNCTYPE(c_int, POINTER(kind), c_int)(function)


# Native code that returns 0: kernels are unloaded as Python ends, when a callback would be gone.
_SUCCEED = ctypes.CDLL(None).sched_yield
_FUNCTIONS = {
    b"cuDriverGetVersion": _giving(c_int, lambda _: DRIVER_VERSION),
    b"cuDeviceGetAttribute": _giving(c_int, lambda attribute: ATTRIBUTES.get(attribute, 1)),
    b"cuDeviceGetCount": _giving(c_int, lambda _: 1),
    b"cuEventElapsedTime": _giving(c_float, lambda _: MADE_UP_MS),
    **dict.fromkeys(
        (b"cuDeviceGet", b"cuCtxGetDevice", b"cuPointerGetAttribute"), _giving(c_int, lambda _: 0)
    ),
}


@CFUNCTYPE(c_int, c_char_p, POINTER(c_void_p))  # type: ignore[untyped-decorator]
def _find(name: bytes, address: Any) -> int:
    address[0] = ctypes.cast(_FUNCTIONS.get(name, _SUCCEED), c_void_p).value
    return 0


def driver_address() -> int:
    """Where the pointer to cuGetProcAddress is."""
    return ctypes.addressof(_find)


def tune_in_this_process(module: Any) -> None:
    """To guard against a hang it would share the GPU's memory with a child."""
    module._ipc_supported = False
