"""What differs from one compiler front end to the next."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from asmscope.core.launch import Dim3, dim3


@dataclass(frozen=True, kw_only=True)
class Builder:
    """How to compile with a front end, with no GPU."""

    call: str  # the class that a workload writes: a subclass of TileCall, or Cuda
    worker: str  # the file with its `build` function, relative to build/workers
    package: str  # what the worker imports
    distribution: str  # what pip installs for that
    wheels: Sequence[str] = ()  # for `doctor`, if not that: the compiler's wheel and its aliases
    other_files: Sequence[str] = ()  # globs, under site-packages, of what else it runs or reads
    oldest: str | None = None  # the first release that works; with one, `versions` can vary it
    install_if_missing: bool = False  # in an environment of its own, in the cache
    assembler: Literal["ptxas", "tileiras"] = "ptxas"
    ptxas_variables: Sequence[str] = ()  # if it has a ptxas of its own, those that replace it
    cache_key_variables: str = ""  # a pattern for the variables that can change what it emits
    environment: Mapping[str, str] = field(default_factory=dict)  # {scratch} is a temporary folder
    unset_variables: Sequence[str] = ()
    reads_layout: bool = False  # it specialises on each tensor's sizes and strides
    takes_descriptors: bool = False
    takes_as_bytes: Sequence[str] = ()  # the dtypes that its kernels are handed as uint8
    checks_resources: bool = False  # it refuses to load a kernel that an SM cannot hold

    def dtype_seen(self, dtype: str) -> str:
        return "uint8" if dtype in self.takes_as_bytes else dtype


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """With no `builder`, its kernels come only from `capture` and from files."""

    name: str  # as in `Build.compiler` and in JSON
    title: str
    builder: Builder | None = None
    unrolls_loops: bool = False  # so the accesses of one line may be those of several small tiles
    decorator: str | None = None  # marks its kernels, if they bear another compiler's name
    grid_counts_clusters: bool = False  # its launcher's grid is not in blocks
    self_sizing: bool = False  # see `Launch.self_sizing`
    scratch_pointers: int = 0  # the most that its launcher passes after the user's arguments
    tiled: bool = False  # the compiler, not the programmer, gives each thread its elements
    prefers_tma: bool = False  # it uses TMA wherever it can, so code with none has a fault
    # If it may place a loop's MMAs at a line after the loop: a pattern for a product in its source.
    late_product: str | None = None
    tma_rounds_from: str = "0"  # the first release whose TMA descriptors may round fp32 to tf32
    # Advice in its own terms: for each rule by name, and on using less shared memory.
    fixes: Mapping[str, str] = field(default_factory=dict)
    remedies: Mapping[str, str] = field(default_factory=dict)  # for rules that choose among several
    shared_memory_fix: str = "Shrink the shared tile or its padding."

    def may_round(self, version: str | None) -> bool:
        """A release that is not known may be the latest."""
        own, first = (
            [int(part) for part in re.findall(r"\d+", each)]
            for each in (version or "", self.tma_rounds_from)
        )
        return not own or own >= first

    def blocks(self, grid: Sequence[int], cluster: Dim3) -> Dim3:
        """The blocks that run when its launcher is given `grid`."""
        scale = cluster if self.grid_counts_clusters else (1, 1, 1)
        return dim3([count * size for count, size in zip(dim3(grid), scale, strict=True)])
