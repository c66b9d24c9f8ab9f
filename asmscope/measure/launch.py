"""Launches a cubin through the driver, on PyTorch's tensors and current stream."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from asmscope.core.errors import ToolError
from asmscope.core.launch import Dim3, Launch, members_of
from asmscope.core.module import Kernel, Variant
from asmscope.core.problem import Tensor
from asmscope.measure.arguments import pack_parameters, packer
from asmscope.measure.driver import checked, driver

Tensors = Mapping[str, Any]

_PORTABLE_CLUSTER = 8


def driver_geometry(launch: Launch) -> tuple[Dim3, Dim3]:
    """The grid and block that the driver is handed."""
    if not launch.self_sizing:
        return launch.grid, launch.block
    x, y, z = (blocks // each for blocks, each in zip(launch.grid, launch.cluster, strict=True))
    return (x, y, z), (1, 1, 1)


def scratch_of(variant: Variant) -> list[Tensor]:
    """The scratch tensors that this variant's kernels use."""
    launches = (kernel.launch for kernel in variant.kernels if kernel.launch)
    named = {each.tensor for launch in launches for each in launch.references}
    return [t for t in variant.problem.tensors if t.role == "scratch" and t.name in named]


@cache
def _library(cubin: bytes) -> Any:
    """Libraries belong to no context, and stay loaded for as long as the process lives."""
    return checked(driver().cuLibraryLoadData(cubin, None, None, 0, None, None, 0))


class _LoadedKernel:
    """A kernel in the current context. It holds its arguments: one thread at a time may use it."""

    def __init__(self, kernel: Kernel) -> None:
        cuda, packed, launch = driver(), pack_parameters(kernel), kernel.launch
        assert launch is not None
        self._name = kernel.name
        self._values = [ctypes.create_string_buffer(value, len(value)) for value in packed]
        self._pointers = (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, self._values))
        self._references = [
            (
                member.value.tensor,
                packer(member.value),
                memoryview(value).cast("B")[member.offset : member.end],
            )
            for argument, value in zip(launch.args, self._values, strict=True)
            for member in members_of(argument)
            if not isinstance(member.value, bytes) and member.value.tensor
        ]
        self._addresses = [-1] * len(self._references)  # that each reference was last packed for
        handle = checked(
            cuda.cuLibraryGetKernel(_library(kernel.module.cubin), kernel.name.encode())
        )
        self._function = checked(cuda.cuKernelGetFunction(handle))
        self._allow(launch)
        self._config = _configure(launch)
        self._stream = -1
        pointers = ctypes.addressof(self._pointers)
        self._launch = partial(cuda.cuLaunchKernelEx, self._config, self._function, pointers, 0)

    def _allow(self, launch: Launch) -> None:
        """Opts in to more shared memory and larger clusters than a kernel gets by default."""
        cuda = driver()
        names = cuda.CUfunction_attribute
        shared = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if launch.dynamic_shared > checked(cuda.cuFuncGetAttribute(shared, self._function)):
            (status,) = cuda.cuFuncSetAttribute(self._function, shared, launch.dynamic_shared)
            if status:
                raise ToolError(
                    f"{self._name} needs {launch.dynamic_shared:,} bytes of dynamic shared memory,"
                    " more than this GPU gives a block"
                )
        if launch.cluster[0] * launch.cluster[1] * launch.cluster[2] > _PORTABLE_CLUSTER:
            large = names.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            checked(cuda.cuFuncSetAttribute(self._function, large, 1))

    def launch(self, tensors: Tensors, stream: int) -> None:
        for number, (name, pack, value) in enumerate(self._references):
            address = tensors[name].data_ptr()
            if self._addresses[number] != address:
                value[:] = pack(address)
                self._addresses[number] = address
        if self._stream != stream:
            self._config.hStream = self._stream = stream
        (status,) = self._launch()
        if status:
            raise ToolError(f"the driver refused to launch {self._name}: {status.name}")


def _configure(launch: Launch) -> Any:
    cuda = driver()
    config = cuda.CUlaunchConfig()
    grid, block = driver_geometry(launch)
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes = launch.dynamic_shared
    attributes = []

    def attribute(name: str) -> Any:
        attributes.append(cuda.CUlaunchAttribute())
        attributes[-1].id = getattr(cuda.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return attributes[-1].value

    if launch.cluster != (1, 1, 1) and not launch.self_sizing:
        cluster = attribute("CLUSTER_DIMENSION").clusterDim
        cluster.x, cluster.y, cluster.z = launch.cluster
        # As Triton's launcher asks.
        spread = cuda.CUclusterSchedulingPolicy.CU_CLUSTER_SCHEDULING_POLICY_SPREAD
        policy = attribute("CLUSTER_SCHEDULING_POLICY_PREFERENCE")
        policy.clusterSchedulingPolicyPreference = spread
    if launch.cooperative:
        attribute("COOPERATIVE").cooperative = 1
    if launch.programmatic:
        attribute("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config


class LoadedVariant:
    """Kernels to launch in order, on whichever stream is current on `device`."""

    def __init__(self, kernels: Sequence[Kernel], device: int) -> None:
        import torch

        self._cuda = cuda = driver()
        self._stream = partial(torch._C._cuda_getCurrentRawStream, device)
        checked(cuda.cuInit(0))
        # PyTorch's own context. A thread that has run no CUDA operation yet has none current.
        self._context = checked(cuda.cuDevicePrimaryCtxRetain(checked(cuda.cuDeviceGet(device))))
        checked(cuda.cuCtxPushCurrent(self._context))
        try:
            self._kernels = [_LoadedKernel(kernel) for kernel in kernels]
        finally:
            cuda.cuCtxPopCurrent()

    def launch(self, tensors: Tensors) -> None:
        stream = self._stream()
        self._cuda.cuCtxPushCurrent(self._context)
        try:
            for kernel in self._kernels:
                kernel.launch(tensors, stream)
        finally:
            self._cuda.cuCtxPopCurrent()
