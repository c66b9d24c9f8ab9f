"""Describes a call to its compiler, and derives the launch from the compiler's reply.

The launch has Triton's scratch pointers, with a scratch tensor for a kernel that makes descriptors
on the device, and cuTile's sizes and strides. Its grid counts blocks: 256 programs with 2 blocks a
cluster are a grid of 512. Triton's `launch_cooperative_grid` and `launch_pdl` make it cooperative
and programmatic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from asmscope.build.pool import Message
from asmscope.core.arch import arch_number, with_all_features
from asmscope.core.cubin import Cubin
from asmscope.core.errors import InputError
from asmscope.core.front_ends import builders, compiler_of, front_end_named
from asmscope.core.front_ends.model import Builder
from asmscope.core.launch import Argument, Buffer, Launch, dim3
from asmscope.core.problem import DTYPE_BYTES, Tensor
from asmscope.core.tensor_map import SWIZZLES, TensorMap
from asmscope.core.workload import Call, Cuda, Descriptor, TileCall

Value = Tensor | Descriptor | int | float
_WANTED = {
    "wide": "a Tensor or a whole number",
    "int": "a whole number",
    "float": "a number",
    "map": "a Descriptor",
}


def describe(call: Call, arch: str, specialise: bool) -> Message:
    """Leaves out what the call's compiler never sees, so that more calls share a build."""
    request = {"source": call.source, "function": call.function, "constants": dict(call.constants)}
    if isinstance(call, Cuda):
        return {**request, "arch": with_all_features(arch), "args": [], "flags": list(call.flags)}
    assert isinstance(call, TileCall)
    builder = builders()[compiler_of(call)]
    return {
        **request,
        "arch": arch_number(arch),
        "args": [_describe(value, builder) for value in call.args],
        "options": {name: value for name, value in call.options.items() if value is not None},
        "specialise": specialise,
    }


def _describe(value: Value, builder: Builder) -> object:
    if isinstance(value, int | float):
        return value
    tensor = _view(value)
    dtype = builder.dtype_seen(tensor.dtype)
    described: Message = {"dtype": dtype, "itemsize": DTYPE_BYTES[dtype]}
    if isinstance(value, Descriptor):
        described["block"] = value.block
    if builder.reads_layout or isinstance(value, Descriptor):
        described |= {"shape": tensor.shape, "strides": tensor.strides}
    return described


def _view(value: Value) -> Tensor:
    if isinstance(value, Tensor):
        return value
    assert isinstance(value, Descriptor)
    tensor, order = value.tensor, -1 if value.transposed else 1
    return Tensor(tensor.name, tensor.dtype, tensor.shape[::order], tensor.strides[::order])


def derive(call: Call, reply: Message, cubin: Cubin, scratch: str) -> tuple[Launch, list[Tensor]]:
    """The launch, and the tensor named `scratch` if the kernel needs memory of its own."""
    name, front_end = reply["name"], front_end_named(compiler_of(call))
    cluster = dim3(reply.get("cluster") or cubin.required_cluster(name) or (1,))
    grid = front_end.blocks(call.grid, cluster)
    tensors: list[Tensor] = []
    if isinstance(call, Cuda):
        block, shared = dim3(call.block), call.dynamic_shared
        args = list(_cuda_arguments(call, reply["parameters"]))
    else:
        threads = reply.get("threads")
        block = dim3([threads] if threads else cubin.required_block(name) or [1])
        shared, args = reply["dynamic_shared"], []
        for kind, *details in reply["bindings"]:
            if kind == "scratch" and details[0]:
                held, size = f"{scratch}_{len(args)}", details[0] * prod(grid)
                tensors.append(Tensor(held, "uint8", (size,), role="scratch", zeroed="never"))
                args.append(Buffer(held))
            else:
                args.extend(_bound_arguments(call, kind, details))
    expected = len(cubin.parameters(name))
    if len(args) != expected:
        raise InputError(
            f"{call._place}: {call.function} has {expected} parameters, "
            f"but its launch would pass {len(args)}"
        )
    launch = Launch(name, grid, block, tuple(args), shared, cluster, front_end.self_sizing)
    options = call.options if isinstance(call, TileCall) else {}
    cooperative, programmatic = options.get("launch_cooperative_grid"), options.get("launch_pdl")
    return replace(launch, cooperative=bool(cooperative), programmatic=bool(programmatic)), tensors


def with_layouts(launch: Launch, tensors: Sequence[Tensor]) -> Launch:
    """Arguments take the type and layout of their tensors, unless they have their own."""
    pairs = zip(launch.references, launch.over(tensors).references, strict=True)
    chosen = (own if own.dtype else implied for own, implied in pairs)
    return launch.with_references(lambda _: next(chosen))


def _bound_arguments(call: Call, kind: str, details: list[Any]) -> tuple[Argument, ...]:
    if kind == "scratch":
        return (Buffer(),)
    if kind == "literal":
        return (details[0],)
    value = call.args[details[0]]
    if isinstance(value, int | float):
        return (float(value) if kind == "float" else int(value),)
    tensor = _view(value)
    if kind == "map":
        return (TensorMap(tensor.name, tuple(details[1]), details[2]),)
    if kind == "padded map":  # its sizes count fp4 values, which TMA spreads to a byte each
        shape = (*tensor.shape[:-1], 2 * tensor.shape[-1])
        box, strides = tuple(details[1]), tensor.strides[:-1]
        padded = TensorMap(tensor.name, box, details[2], "16u4_align16b", shape, strides)
        return replace(padded, size=tensor.extent), *shape
    if kind == "pointer":
        return (Buffer(tensor.name),)
    return tensor.shape if kind == "shape" else tensor.strides


def _cuda_arguments(call: Cuda, kinds: list[str]) -> Iterator[Argument]:
    """`kinds` has a key of _WANTED, or "other", for each of the kernel's parameters."""
    if len(kinds) != len(call.args):
        raise InputError(
            f"{call._place}: {call.function} takes {len(kinds)} arguments, "
            f"but `args` has {len(call.args)}"
        )
    for position, (kind, value) in enumerate(zip(kinds, call.args, strict=True), 1):
        if kind == "wide" and isinstance(value, Tensor):
            yield Buffer(value.name)
        elif kind == "map" and isinstance(value, Descriptor):
            row = value.block[-1] * DTYPE_BYTES[value.tensor.dtype]
            yield TensorMap(value.tensor.name, tuple(value.block), row if row in SWIZZLES else 0)
        elif kind == "float" and isinstance(value, int | float):
            yield float(value)
        elif isinstance(value, int) and kind in ("int", "wide"):
            yield int(value)
        else:
            raise InputError(
                f"{call._place}: argument {position} of {call.function} must be "
                + _WANTED.get(kind, "of a type that a workload cannot pass")
            )
