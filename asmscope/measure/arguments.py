"""The bytes of a kernel's parameters, as the driver is handed them."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from asmscope.core.cubin import cubin_of
from asmscope.core.errors import InputError, ToolError
from asmscope.core.launch import Argument, Buffer, Member, Struct, members_of
from asmscope.core.module import Kernel
from asmscope.core.tensor_map import (
    ELEMENT_BITS,
    INTERLEAVES,
    L2_PROMOTIONS,
    SWIZZLE_ATOMS,
    SWIZZLES,
    TENSOR_MAP_BYTES,
    TensorMap,
)
from asmscope.measure.driver import checked, driver

_NEEDED = ("dtype", "shape", "stride_bytes", "box", "swizzle_bytes")
# On Blackwell, this bit of a map lets TMA reach 128 KiB around a tensor. Some drivers set it for
# smaller tensors too, which can fault. CUTLASS, Triton and cuTile all leave it clear for those.
_LARGE_TENSOR_BIT, _LARGE_TENSOR_BYTES = 85, 128 << 10


def pack_parameters(kernel: Kernel) -> list[bytes]:
    """Checks a launch's arguments against the parameters that its cubin declares."""
    cubin, launch = cubin_of(kernel.module), kernel.launch
    if cubin is None or launch is None:
        raise InputError(f"{kernel.module.label}: {kernel.name} has no cubin and launch to run")
    sizes = [parameter.size for parameter in cubin.parameters(kernel.name)]
    if len(sizes) != len(launch.args):
        raise InputError(
            f"{kernel.module.label}: {kernel.name} takes {len(sizes)} parameters,"
            f" and its launch has {len(launch.args)}"
        )
    packed = []
    for number, (argument, size) in enumerate(zip(launch.args, sizes, strict=True)):
        try:
            packed.append(pack_constant(argument, size))
        except ValueError as error:
            place = f"{kernel.module.label}: parameter {number} of {kernel.name}"
            raise InputError(f"{place}: {error}") from None
    return packed


def pack_constant(argument: Argument, size: int) -> bytes:
    """A parameter's bytes. A pointer or a tensor map is zeros until the launch fills it in."""
    try:
        if isinstance(argument, float):
            return struct.pack({4: "<f", 8: "<d"}[size], argument)
        if isinstance(argument, int):
            return argument.to_bytes(size, "little", signed=argument < 0)
    except (KeyError, OverflowError):
        raise ValueError(f"{argument} does not fit its {size} bytes") from None
    members = members_of(argument)
    end = max((member.end for member in members), default=0)
    short = end < size and not isinstance(argument, Struct)
    if short or end > size or any(member.offset < 0 for member in members):
        raise ValueError(f"an argument of {end} bytes does not fit its {size} bytes")
    given = {at: byte for each in members for at, byte in enumerate(_fixed(each), each.offset)}
    if missing := [at for at in range(size) if at not in given]:
        raise ValueError(f"it cannot be run, for its launch does not give byte {missing[0]}")
    return bytes(given[at] for at in range(size))


def _fixed(member: Member) -> bytes:
    value = member.value
    if isinstance(value, TensorMap):
        if fault := value.fault:
            raise ValueError(fault)
        for name in (name for name in _NEEDED if getattr(value, name) is None):
            raise ValueError(f"it cannot be run, for its launch does not give the map's {name}")
    return value if isinstance(value, bytes) else bytes(member.end - member.offset)


def packer(reference: Buffer | TensorMap) -> Callable[[int], bytes]:
    """From the address of its tensor to its bytes. One thread at a time may call it."""
    offset = reference.offset
    if isinstance(reference, Buffer):
        return lambda allocation: (allocation + offset).to_bytes(8, "little")
    cuda, small = driver(), (reference.extent or 0) < _LARGE_TENSOR_BYTES
    held, encoded = cuda.CUtensorMap(), False
    view = memoryview((ctypes.c_char * TENSOR_MAP_BYTES).from_address(held.getPtr())).cast("B")

    def pack(allocation: int) -> bytes:
        nonlocal encoded
        if encoded:  # moving a map is many times quicker than encoding one
            checked(cuda.cuTensorMapReplaceAddress(held, allocation + offset))
        else:
            view[:], encoded = encode_tensor_map(reference, allocation + offset), True
        if small:
            view[_LARGE_TENSOR_BIT // 8] &= ~(1 << _LARGE_TENSOR_BIT % 8)
        return bytes(view)

    return pack


def encode_tensor_map(stated: TensorMap, address: int) -> bytes:
    """The driver lists the innermost dimension first."""
    assert stated.dtype and stated.shape and stated.box and stated.stride_bytes is not None
    cuda, rank = driver(), len(stated.shape)
    tile: list[Any] = [[cuda.cuuint32_t(size) for size in stated.box[::-1]]]
    if corners := stated.im2col:
        tile = [list(corners.lower[::-1]), list(corners.upper[::-1]), *stated.box[::-1]]
    swizzle = SWIZZLES.index(stated.swizzle_bytes or 0) + SWIZZLE_ATOMS.index(stated.swizzle_atom)
    status, encoded = (cuda.cuTensorMapEncodeIm2col if corners else cuda.cuTensorMapEncodeTiled)(
        cuda.CUtensorMapDataType(list(ELEMENT_BITS).index(stated.dtype)),
        rank,
        address,
        [cuda.cuuint64_t(size) for size in stated.shape[::-1]],
        # With one dimension no stride is read, but the array must be there.
        [cuda.cuuint64_t(stride) for stride in stated.stride_bytes[::-1] or [16]],
        *tile,
        [cuda.cuuint32_t(step) for step in stated.element_strides[::-1] or [1] * rank],
        cuda.CUtensorMapInterleave(INTERLEAVES.index(stated.interleave_bytes)),
        cuda.CUtensorMapSwizzle(swizzle),
        cuda.CUtensorMapL2promotion(L2_PROMOTIONS.index(stated.l2_promotion_bytes)),
        cuda.CUtensorMapFloatOOBfill(int(stated.nan_fill)),
    )
    if status:
        raise ToolError(f"the driver refused the tensor map of {stated.tensor}: {status.name}")
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
