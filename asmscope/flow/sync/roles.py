"""Groups of warps that run different code.

Code that exactly one set of warps can run is that set's region. A kernel is specialised when two
sets with no warp in common each have a job of their own. One warp that issues an MMA or sets up a
barrier for the rest, in passing, is no role.

The block's size comes from the launch, the cubin, `.reqntid` or `.maxntid`. With none, roles are
named but their warps are unknown. A second role of one name gets `-2`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from asmscope.core.grouping import group_by
from asmscope.flow.cfg.graph import Graph
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.sync.waits import effect_of
from asmscope.isa.arithmetic import scalar_flops
from asmscope.isa.model import Instruction
from asmscope.isa.sass import families

ALL = "all"
IDLE = "idle"
# What a role is called after: the first of these that it does.
_JOBS = ("mma", "softmax", "correction", "epilogue", "schedule", "load", "store", "compute")
_FEW_EXPS = 4  # a factor for each row, as against a tile of scores
_ARITHMETIC = frozenset({"fma", "add", "sub", "mul", "mad", "div", "max", "min"})


@dataclass(frozen=True)
class Role:
    name: str
    warps: tuple[int, ...] | None  # None if the size of the block is not known
    mask: int = field(repr=False)  # a bit for each warp that it has, or may have


@dataclass
class _Region:
    jobs: set[str] = field(default_factory=set)
    loops: bool = False  # it has a work loop of its own
    alone: bool = False  # some of its work is outside the loops that other warps run too
    waits: bool = False
    cooperates: bool = False
    budgeted: bool = False  # it sets its own number of registers


def numbers_in(mask: int) -> tuple[int, ...]:
    return tuple(warp for warp in range(mask.bit_length()) if mask >> warp & 1)


def find_roles(
    graph: Graph, loops: Sequence[Loop | None], reach: Sequence[int], sized: bool
) -> tuple[Role, ...]:
    """`loops` and `reach` have each block's innermost work loop and its set of warps.

    Gives nothing if the kernel is not specialised.
    """
    everyone = reach[0]
    sets = set(reach) - {0}
    parted = any(not first & second for first in sets for second in sets)
    regions = _regions(graph, loops, reach) if parted else {}
    # Loads and arithmetic that all warps share are mostly set-up, and name no role.
    common = _Region(regions.pop(everyone, _Region()).jobs - {"load", "compute"})
    distinct = [warps for warps in regions if _is_distinct(warps, regions)]
    if all(first & second for first in distinct for second in distinct):
        return ()
    groups: dict[tuple[int, ...], int] = defaultdict(int)
    for warp in numbers_in(everyone):
        groups[tuple(warps for warps in distinct if warps >> warp & 1)] |= 1 << warp
    named: dict[str, int] = defaultdict(int)
    taken: Counter[str] = Counter()
    for own, mask in groups.items():
        # A few of a group's warps, or one lane, may do the whole of its job.
        within = (region for warps, region in regions.items() if warps & mask == warps)
        job = _job(regions[warps] for warps in own) or _job(within) or _job([common]) or IDLE
        taken[job] += 1
        named[job if taken[job] == 1 or job == IDLE else f"{job}-{taken[job]}"] |= mask
    # With no block size, idle warps may be warps that do not exist.
    return tuple(
        Role(name, numbers_in(mask) if sized else None, mask)
        for name, mask in named.items()
        if sized or name != IDLE
    )


def _regions(
    graph: Graph, loops: Sequence[Loop | None], reach: Sequence[int]
) -> dict[int, _Region]:
    regions: dict[int, _Region] = defaultdict(_Region)
    for block, warps in enumerate(reach):
        if not warps:
            continue
        region, loop, code = regions[warps], loops[block], graph.instructions(block)
        jobs = {job for each in code if (job := _job_of(each))}
        effects = {effect_of(each) for each in code}
        region.jobs |= jobs
        region.loops |= loop is not None and reach[loop.header] == warps
        region.alone |= bool(jobs) and loop is None
        region.waits |= "blocks" in effects
        region.cooperates |= not effects.isdisjoint(("blocks", "signals"))
        region.budgeted |= any("setmaxnreg" in each.classes for each in code)
    for (warps, _), blocks in group_by(range(len(reach)), lambda x: (reach[x], loops[x])).items():
        if warps and loops[blocks[0]] and "epilogue" in regions[warps].jobs:
            regions[warps].jobs |= _attention_jobs(
                [x for b in blocks for x in graph.instructions(b)]
            )
    return dict(regions)


def _attention_jobs(loop: Sequence[Instruction]) -> set[str]:
    """An epilogue's results leave the kernel. These go back to an MMA, pass after pass."""
    classes = {name for each in loop for name in each.classes}
    if not classes.isdisjoint(("global-store", "tma-store")):
        return set()
    maxima = any(each.mnemonic in ("max", *families.MAXIMA) for each in loop)
    exps = sum("exp" in each.classes for each in loop)
    if exps > _FEW_EXPS and (maxima or "tcgen05.st" in classes):
        return {"softmax"}
    return {"correction"} if {"tcgen05.ld", "tcgen05.st"} <= classes else set()


def _is_distinct(warps: int, regions: dict[int, _Region]) -> bool:
    region = regions[warps]
    if region.budgeted or (region.jobs and region.loops):
        return True
    in_passing = any(
        other != warps and other & warps == warps and each.jobs for other, each in regions.items()
    )
    independent = region.waits or (region.alone and region.cooperates)
    return bool(region.jobs) and independent and not in_passing


def _job(regions: Iterable[_Region]) -> str | None:
    jobs = {job for region in regions for job in region.jobs}
    return next((job for job in _JOBS if job in jobs), None)


def _job_of(instruction: Instruction) -> str | None:
    classes = instruction.classes
    if "mma" in classes:
        return "mma"
    if not classes.isdisjoint(("tcgen05.ld", "exp")):
        return "epilogue"
    if "takes-work" in classes:
        return "schedule"
    if "tma" in classes:
        return "load" if "shared" in instruction.effects.writes else "store"
    if not classes.isdisjoint(("async-copy", "global-load", "generic-load")):
        return "load"
    if not classes.isdisjoint(("global-store", "generic-store", "atomic")):
        return "store"
    floating = "f" in instruction.opcode.rpartition(".")[2][:2]
    computes = (floating and instruction.mnemonic in _ARITHMETIC) or scalar_flops(instruction)
    if "shared-store" in classes or computes:
        return "compute"
    return None
