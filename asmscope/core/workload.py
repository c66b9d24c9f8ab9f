"""What a user writes to declare a workload. Reading one imports no compiler and no torch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from asmscope.core.problem import Setting, Tensor, Tolerance


def cdiv(size: int, tile: int) -> int:
    """How many tiles cover `size`."""
    return -(-size // tile)


def _declared_at() -> str:
    """The file and line that called a dataclass's constructor, for messages about mistakes."""
    frame = inspect.currentframe()
    for _ in ("this function", "the constructor"):
        frame = frame.f_back if frame else None
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor made on the host: TMA copies of `block` from `tensor`.

    With `transposed`, it describes the two-dimensional tensor's transpose. For a Gluon kernel it
    has the default layout for its block. CUDA C++ gets a `CUtensorMap`, in which a block's rows
    are swizzled if they have 32, 64 or 128 bytes.
    """

    tensor: Tensor
    block: tuple[int, ...]
    transposed: bool = False


@dataclass(frozen=True, kw_only=True)
class Call:
    """One launch of `function` in the file `source`, which is relative to the workload's file.

    `args` are the run-time arguments in order; `constants` are the compile-time ones by name.
    """

    source: str
    function: str
    grid: tuple[int, ...]
    args: Sequence[Tensor | Descriptor | int | float]
    constants: Mapping[str, Setting] = field(default_factory=dict)
    _place: str = field(default_factory=_declared_at, init=False, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class TileCall(Call):
    """A call whose compiler chooses the block and specialises on the arguments."""

    options: Mapping[str, Setting] = field(default_factory=dict)


class Triton(TileCall):
    """A Triton or Gluon kernel. `options` are launch options, such as `num_warps`."""


class CuTile(TileCall):
    """`options` are cuTile's kernel hints, such as `num_ctas` and `occupancy`."""


@dataclass(frozen=True, kw_only=True)
class Cuda(Call):
    """CUDA C++. `constants` become macros, and `flags` go to NVRTC."""

    block: tuple[int, ...]
    dynamic_shared: int = 0
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Torch:
    """A baseline that PyTorch runs: a formula, written as a reference is."""

    formula: str


@dataclass(frozen=True, kw_only=True)
class Case:
    """A workload at one shape and one choice of settings.

    With no `reference`, its variants are timed as unchecked. A reference needs a `tolerance`.
    `bytes` defaults to reading each input once and writing each output once.
    """

    tensors: Sequence[Tensor]
    reference: str | None = None
    tolerance: Tolerance | None = None
    variants: Mapping[str, Call | Sequence[Call] | Torch]
    flops: int = 0
    bytes: int | None = None
    _place: str = field(default_factory=_declared_at, init=False, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A computation and the kernels that compete to do it.

    `case` is a function. Its positional parameters are the shape's dimensions. Its keyword-only
    parameters are the settings, with their defaults; one named `arch` is no setting, and is handed
    the target as a number, such as 90.

    `shapes` are those to time; `shape` is the one to analyse, by default the first. `compare`
    names the variants used when none is picked, by default all. `tune` gives, for a variant, the
    values to try for each setting. `experiments` gives, for a rule, the `--vary` that tests its
    finding, such as "b_layout=column".
    """

    name: str
    case: Callable[..., Case]
    shapes: Sequence[tuple[int, ...]]
    summary: str = ""
    shape: tuple[int, ...] | None = None
    compare: Sequence[str] = ()
    tune: Mapping[str, Mapping[str, Sequence[Setting]]] = field(default_factory=dict)
    experiments: Mapping[str, str] = field(default_factory=dict)
    _place: str = field(default_factory=_declared_at, init=False, repr=False, compare=False)
