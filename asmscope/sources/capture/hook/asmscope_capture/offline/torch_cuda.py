"""`torch.cuda` with no GPU. Its Python still runs, over stand-ins for its C functions."""

from __future__ import annotations

import collections
import itertools
import struct
import threading
import uuid
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch

from .. import arguments, spool
from . import (
    BUS_BITS,
    CLOCK_KHZ,
    GPU,
    MADE_UP_MS,
    MOST_THREADS,
    REGISTERS,
    WARP_SIZE,
    checks,
    do_nothing,
    made_up,
    memory,
    operators,
    returning,
    shapes,
    torch_core,
)

_CUDA = 1  # c10::DeviceType
_streams = itertools.count(1)
_thread = threading.local()


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: Any = None, priority: int = 0, **identity: Any) -> Any:
        number = identity["stream_id"] if "stream_id" in identity else next(_streams)
        return super().__new__(cls, stream_id=number, device_index=0, device_type=_CUDA)

    priority = 0
    cuda_stream = native_handle = property(lambda self: self.stream_id)
    wait_event = wait_stream = synchronize = do_nothing
    query = returning(True)

    def record_event(self, event: Any = None) -> Any:
        return event or Event()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream_id


class Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return super().__new__(cls, device="cpu")

    cuda_event = 0
    record = wait = synchronize = do_nothing
    query = returning(True)
    elapsed_time = returning(MADE_UP_MS)


class CUDAGraph:
    """Launches are seen as a graph is recorded."""

    __init__ = capture_begin = capture_end = instantiate = replay = reset = do_nothing
    register_generator_state = enable_debug_mode = do_nothing
    pool = returning((0, 0))


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """One for the GPU is a CPU's underneath."""

    def __new__(cls, device: Any = "cpu") -> Any:
        on_gpu = torch.device(device).type == "cuda"
        return super().__new__(cls) if on_gpu else torch._C.Generator(device)

    device = memory.DEVICE
    get_offset = returning(0)
    set_offset = do_nothing

    def get_state(self) -> torch.Tensor:
        """A GPU's has 16 bytes: its seed, and how far it has got. Programs unpack them."""
        words = struct.pack("=Qq", self.initial_seed(), 0)
        return torch.tensor(list(words), dtype=torch.uint8, device="cpu")

    def set_state(self, state: torch.Tensor) -> Any:
        seed, _ = struct.unpack("=Qq", bytes(state.view(torch.uint8).tolist()))
        return self if seed == self.initial_seed() else self.manual_seed(seed)


def _properties(device: int) -> Any:
    return SimpleNamespace(
        name=GPU.name,
        gcnArchName=GPU.name,
        major=GPU.major,
        minor=GPU.minor,
        multi_processor_count=GPU.sms,
        total_memory=GPU.memory,
        L2_cache_size=GPU.l2,
        max_threads_per_multi_processor=GPU.warps * WARP_SIZE,
        max_threads_per_block=MOST_THREADS,
        regs_per_multiprocessor=REGISTERS,
        warp_size=WARP_SIZE,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=GPU.block_shared,
        shared_memory_per_multiprocessor=GPU.shared,
        clock_rate=CLOCK_KHZ,
        memory_clock_rate=GPU.memory_khz,
        memory_bus_width=BUS_BITS,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid=uuid.UUID(int=0),
    )


def _set_stream(stream_id: int, device_index: int, device_type: int) -> None:
    _thread.stream = stream_id


def _stream(device: int) -> int:
    return getattr(_thread, "stream", 0)


def _statistics(device: int) -> dict[str, Any]:
    zeros = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
    kinds = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
    return {kind: {"all": zeros} for kind in kinds}


_NATIVE = {
    "_cuda_getDeviceCount": returning(1),
    "_cuda_getDevice": returning(0),
    "_cuda_exchangeDevice": returning(0),
    "_cuda_maybeExchangeDevice": returning(0),
    "_cuda_getCurrentRawStream": _stream,
    "_cuda_getCurrentStream": lambda device: (_stream(device), 0, _CUDA),
    "_cuda_getDefaultStream": returning((0, 0, _CUDA)),
    "_cuda_setStream": _set_stream,
    "_cuda_getArchFlags": lambda: f"sm_{GPU.major}{GPU.minor}",
    "_cuda_getAllocatorBackend": returning("native"),
    "_cuda_memoryStats": _statistics,
    "_cuda_isCurrentStreamCapturing": returning(False),
    "_cuda_cudaCachingAllocator_is_enabled": returning(True),
    "_cuda_hasPrimaryContext": returning(True),
    "_cuda_getCurrentBlasHandle": returning(0),
    "_accelerator_getDeviceIndex": returning(0),
    "_select_conv_backend": returning(torch._C._ConvBackend.Cudnn),
    "_conv_determine_backend_memory_format": shapes.convolution_format,
    **dict.fromkeys(
        (
            "_cuda_init",
            "_cuda_setDevice",
            "_cuda_synchronize",
            "_cuda_sleep",
            "_cuda_emptyCache",
            "_cuda_ipc_collect",
            "_cuda_resetPeakMemoryStats",
            "_cuda_resetAccumulatedMemoryStats",
            "_cuda_setMemoryFraction",
            "_cuda_clearCublasWorkspaces",
            "_cuda_set_sync_debug_mode",
            "_host_emptyCache",
            "_accelerator_setDeviceIndex",
            "_accelerator_synchronizeDevice",
            "_accelerator_emptyCache",
        ),
        do_nothing,
    ),
}


@cache  # it is asked for twice
def stand_in(module: Any) -> None:
    torch_core.claim_a_gpu()
    operators.register()
    for name, function in _NATIVE.items():
        # torch.compile knows each by its identity, so no two may be one.
        setattr(torch._C, name, returning(None) if function is do_nothing else function)
    _replace_in_cuda(torch.cuda)
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.Generator = Generator
    # It would ask the GPU. torch falls back on operators of its own, with the same results.
    torch._C._set_cudnn_enabled(False)
    torch._C._set_cudnn_enabled = do_nothing
    # torch.compile's wrappers allocate through this, which goes round the dispatcher.
    torch._C._dynamo.guards._empty_strided_cuda = lambda shape, strides, dtype: torch.empty_strided(
        shape, strides, dtype=dtype, device=memory.DEVICE
    )
    _replace_in_tensors()
    spool.patch(torch.autograd.profiler.profile, "__init__")(_profile_the_host)
    checks.excuse(torch, "allclose", "equal")
    checks.excuse(torch.testing, "assert_close")
    arguments.handed_to_a_kernel = lambda tensor: memory.set_trust(tensor, made_up.MADE_UP)


def _profile_the_host(original: Any, /, *args: Any, **keywords: Any) -> None:
    keywords.pop("use_cuda", None)
    original(*args, **keywords | {"use_device": None, "use_cpu": True})


def _replace_in_cuda(cuda: Any) -> None:
    cuda._initialized, cuda._cached_device_count = True, 1
    cuda._get_device_properties = _properties
    cuda._exchange_device, cuda._maybe_exchange_device = returning(0), returning(0)
    operators.generator = Generator("cuda")
    cuda.default_generators = (operators.generator,)
    cuda.cudart = returning(
        SimpleNamespace(
            cudaMemGetInfo=returning((GPU.memory, GPU.memory)),
            cudaProfilerStart=returning(0),
            cudaProfilerStop=returning(0),
        )
    )
    cuda.profiler.start = cuda.profiler.stop = do_nothing
    cuda.nvtx._nvtx = collections.namedtuple(
        "Nvtx", ["rangePushA", "rangePop", "markA", "rangeStartA", "rangeEnd"]
    )(*[returning(0)] * 5)
    cuda.Stream = cuda.streams.Stream = Stream
    cuda.Event = cuda.streams.Event = Event
    cuda.CUDAGraph = cuda.graphs.CUDAGraph = CUDAGraph
    cuda.graphs._graph_pool_handle = returning((0, 0))
    cuda.graphs._cuda_isCurrentStreamCapturing = returning(False)


def _replace_in_tensors() -> None:
    @spool.patch(torch.Tensor, "item")
    def _(original: Any, tensor: Any, /) -> Any:
        value = original(tensor)
        plain = type(value) is float and type(tensor) is torch.Tensor
        return made_up.Number(value) if plain and memory.trust(tensor) == made_up.MADE_UP else value

    # Copying, pickling and loading tensors all start from an empty storage.
    new = torch.UntypedStorage.__new__

    def new_storage(cls: Any, *args: Any, **keywords: Any) -> Any:
        device = keywords.get("device")
        if device is not None and torch.device(device).type == "cuda":
            return memory.new_storage(*args or (0,))
        return new(cls, *args, **keywords)

    torch.UntypedStorage.__new__ = new_storage
