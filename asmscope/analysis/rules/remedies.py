"""Fixes that turn on what a kernel has room for, in its compiler's own terms."""

from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.core.front_ends import FRONT_ENDS
from asmscope.core.launch import WARP_SIZE
from asmscope.core.multiprocessor import MOST_REGISTERS

_PARTITION_REGISTERS, _PARTITIONS = 16384, 4
REGISTER_STEP = 8  # registers are given out in eights
_SHRINKING = ("smaller-tile", "more-warps", "more-registers")


def remedy(kernel: Evidence, name: str, **figures: int) -> str:
    """A front end that has no words of its own gets those for CUDA C++."""
    words = kernel.front_end.remedies.get(name) or FRONT_ENDS["cuda"].remedies[name]
    words = words.format(**figures)
    # A tile that is reduced must span its row, unless the kernel loops over the row.
    whole_rows = kernel.front_end.tiled and name in _SHRINKING and reduces_in_one_go(kernel.code)
    return words + " To reduce a row that is longer than the tile, loop over it." * whole_rows


def reduces_in_one_go(code: Code) -> bool:
    shuffles = code.of_class("shuffle", "redux")
    loads = code.of_class("global-load", "tma-load", "async-copy")
    if not (shuffles and loads) or code.of_class("mma"):
        return False
    loop = code.flow.work_loop_of(code.hottest(loads))
    return loop is None or bool(code.within(loop, shuffles))


def stages_of(kernel: Evidence) -> int | None:
    """The depth of the pipeline that the compiler was asked for, if it has such an option."""
    stages = kernel.subject.kernel.module.build.options.get("num_stages")
    return stages if isinstance(stages, int) else None


def register_ceiling(threads: int) -> int:
    """The most that each thread of such a block can have."""
    warps = -(-threads // (WARP_SIZE * _PARTITIONS))
    share = _PARTITION_REGISTERS // (warps * WARP_SIZE)
    return min(MOST_REGISTERS, share // REGISTER_STEP * REGISTER_STEP)


def for_registers(kernel: Evidence) -> str:
    """For a kernel that has run out of them. Only what its block leaves room for is offered."""
    used, threads = kernel.subject.resources, kernel.subject.threads
    if kernel.code.of_class("setmaxnreg") or not (used and used.registers):
        return remedy(kernel, "smaller-tile")
    ceiling = register_ceiling(threads or WARP_SIZE)
    if used.registers + REGISTER_STEP <= ceiling:
        return remedy(kernel, "more-registers")
    spreads = threads and register_ceiling(2 * threads) == ceiling
    return remedy(kernel, "more-warps" if spreads else "smaller-tile")
