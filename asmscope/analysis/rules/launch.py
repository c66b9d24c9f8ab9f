"""How well a launch fills the GPU: resident blocks, the grid, and the lanes of each warp."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import prod

from asmscope.analysis.kernel.demand import AT_WORK, dynamic_shared_of, occupancy_of
from asmscope.analysis.kernel.spills import spills_of
from asmscope.analysis.rules.evidence.code import NO_LAUNCH, CannotCheckError, Code, Evidence
from asmscope.analysis.rules.evidence.strides import picks_lanes, warps_are_rows
from asmscope.analysis.rules.evidence.values import Varies
from asmscope.analysis.rules.remedies import REGISTER_STEP, remedy
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.gpus import default_gpu
from asmscope.core.launch import WARP_SIZE
from asmscope.core.text import plural
from asmscope.isa.model import Constant

_NEAR, _WITHIN_REACH = 1 / 8, 1 / 4  # of the amount in use
_WORTH_GAINING, _STEEP = 4 / 3, 2  # times the resident blocks
_AMPLE_PERCENT = 50
_ENOUGH_BLOCKS, _HALF_IDLE = 0.75, 0.5  # of the SMs
_LONG_WARP, _SHORT_WARP = 1000, 300  # instructions: a short kernel takes no more than its launch
_WASTED_LANES, _MOSTLY_IDLE = 0.2, 0.75  # of all that a warp runs
_DEEPEST_TEST = 6
_OWN_BLOCK = re.compile("%ctaid|%clusterid|SR_CTAID")
_SCATTERING = ("rem", "div", "shr", "bfe")
_FEW_HAVE_WORK = "Only some lanes of a warp have work here, and the others wait for them."
_SHARE_THE_LOOP = (
    "If the passes of the loop behind the branch are independent, or only add up a sum, share them "
    "among all the lanes."
)
_PACK_THE_LANES = "Give this work to neighbouring threads, so that whole warps do it or skip it."
_FOR_ONE_BLOCK = (
    "It never reads its block's index, so more blocks would only repeat the work. Rewrite it to "
    "share the work out, or merge it into the kernel before or after it."
)
_NO_SHARED = "only a launch settles the dynamic shared memory"


def _cliff(kernel: Evidence) -> Iterator[Hit]:
    subject = kernel.subject
    if not subject.entry:
        return
    bound = subject.cubin.largest_block(subject.name) if subject.cubin else None
    assumed = replace(
        AT_WORK,
        threads=prod(bound) if bound and not subject.threads else None,
        dynamic_shared=0 if dynamic_shared_of(subject) is None else None,
    )
    found = occupancy_of(subject, typed=assumed)
    if found.status != "known" or not found.blocks:
        raise CannotCheckError(found.reason or "its occupancy is not known")
    if assumed.dynamic_shared is not None and kernel.code.of_class("mma"):
        raise CannotCheckError(_NO_SHARED)  # the operands' tiles are likely to be the limit
    has_work = found.waves is None or found.waves.waves > 1
    for name, cliff in (("registers", found.registers), ("shared bytes", found.shared_bytes)):
        gain = cliff and cliff.gain
        if not (cliff and gain and has_work) or (found.percent or 0) > _AMPLE_PERCENT:
            continue
        ratio = gain.blocks / found.blocks
        if name == "registers" and kernel.code.of_class("setmaxnreg"):
            continue  # its warps share the registers out themselves
        excess, steep = cliff.used - gain.at, ratio >= _STEEP and not kernel.code.of_class("mma")
        near = excess <= max(_NEAR * cliff.used, REGISTER_STEP)
        if (near and ratio >= _WORTH_GAINING) or (steep and excess <= _WITHIN_REACH * cliff.used):
            proviso = ", if dynamic shared memory allows" * (assumed.dynamic_shared is not None)
            less = kernel.front_end.shared_memory_fix
            if kernel.front_end.tiled and not kernel.code.of_class("async-copy", "tma-load"):
                less = remedy(kernel, "smaller-tile")  # there are no stages to give up
            fewer = remedy(kernel, "fewer-registers", registers=gain.at, blocks=gain.blocks)
            if spills_of(subject) or not near:  # a lower limit would only spill
                fewer = remedy(kernel, "smaller-tile")
            yield Hit(
                f"{'a few ' * near}{name}{' too many' * near} cost resident blocks",
                f"{cliff.used:,} {name} allow {plural(found.blocks, 'block')} of {found.threads:,} "
                f"threads an SM; {gain.at:,} would allow {gain.blocks}{proviso}",
                kernel.code.work * (1 - 1 / ratio) / 2,
                advice=bool(proviso) or not (near and steep),
                cause=None if near else "An SM holds only whole blocks, so part of it lies unused.",
                fix=fewer if name == "registers" else less,
            )
    if assumed.dynamic_shared is not None:
        raise CannotCheckError(_NO_SHARED, partly=True)


def _for_more_blocks(kernel: Evidence) -> str | None:
    """A tile program with no product, reduction or loop has no sum to split."""
    code = kernel.code
    sums = code.of_class("mma", "shuffle", "redux") or code.flow.work_loops
    return remedy(kernel, "smaller-tile") if kernel.front_end.tiled and not sums else None


def _small_grid(kernel: Evidence) -> Iterator[Hit]:
    subject = kernel.subject
    if not subject.entry:
        return
    if subject.launch is None:
        raise CannotCheckError(NO_LAUNCH)
    if (gpu := default_gpu(subject.arch)) is None:
        raise CannotCheckError(f"no GPU of {subject.arch or 'its architecture'} is known")
    blocks, work = subject.launch.blocks, kernel.code.work
    if blocks < _ENOUGH_BLOCKS * gpu.sms:
        # A kernel that never asks which block it is was written for one.
        meant = blocks == 1 and not any(_OWN_BLOCK.search(x.code) for x in kernel.code.instructions)
        yield Hit(
            "the grid leaves SMs idle",
            f"{plural(blocks, 'block')} for the {gpu.sms} SMs of the {gpu.name}",
            work * (1 - blocks / gpu.sms),
            advice=blocks > _HALF_IDLE * gpu.sms or work < _LONG_WARP,
            faint=kernel.simulated and work < (_LONG_WARP if meant else _SHORT_WARP),
            fix=_FOR_ONE_BLOCK if meant else _for_more_blocks(kernel),
        )


def _divergence(kernel: Evidence) -> Iterator[Hit]:
    # In a tile program, every branch of the source is the whole block's.
    if kernel.front_end.tiled or all(
        len(each) < 2 for each in kernel.written.flow.graph.successors
    ):
        return
    if not kernel.simulated and warps_are_rows(kernel):
        yield from _branches_on_lanes(kernel.code)
        why = kernel.simulation
        raise CannotCheckError(f"only tests of the lane's bits were looked for; {why}", partly=True)
    code = kernel.ptx if kernel.executed.ptx else kernel.sass
    executed = kernel.run_of(code)
    graph, launch = code.flow.graph, kernel.subject.launch
    rows = {i: executed.instruction(i) for i in code.of_class("branch") if code[i].conditional}
    branches = [index for index, row in rows.items() if row.divergent_branches]
    full = launch.threads / launch.warps if launch else WARP_SIZE
    idle: dict[int, float] = {}
    for block in graph.order if branches else ():
        plain = next((i for i in graph.blocks[block].indices if not code[i].guard), None)
        # One lane is meant to issue TMA copies and MMAs, and to initialise barriers.
        row = (
            None if plain is None or _is_one_lanes_job(code, block) else executed.instruction(plain)
        )
        if row and row.executions and row.lanes is not None:
            unused = (row.executions - row.lanes / full) / kernel.warps
            idle[block] = unused * len(graph.blocks[block].indices)
    lost = sum(idle.values())
    if branches and lost >= _WASTED_LANES * code.work:
        branch = max(branches, key=partial(_lanes_lost, code, idle))
        row = rows[branch]
        often = (
            f"{(row.divergent_branches or 0) / row.executions:.0%}" if row.executions else "some"
        )
        source = graph.block_of(branch)
        sides = [_only_through(code, source.number, x) for x in source.successors]
        runs = [code.runs(*each) for each in sides[:2]]
        one_sided = min(runs) <= _WASTED_LANES * max(runs)
        serial = lost >= _MOSTLY_IDLE * code.work and any(
            code.by_loop(x).keys() - {code.flow.work_loop_of(branch)} for x in sides
        )
        fix = _SHARE_THE_LOOP if serial else _PACK_THE_LANES
        yield Hit(
            "the lanes of a warp take different paths",
            f"the branch splits {often} of the warps that reach it; "
            f"{lost / code.work:.0%} of all lanes are idle",
            lost,
            code,
            [branch],
            # As in a tree reduction or a wavefront, which have no more work to give.
            faint=one_sided and not serial and _takes_first_threads(code, branch),
            whole_kernel=True,
            cause=_FEW_HAVE_WORK if one_sided else None,
            fix=fix if one_sided else None,
        )
    elif doubts := [row.unknown for row in rows.values() if row.divergent_branches is None]:
        raise CannotCheckError(f"some branches depend on {doubts[0]}", partly=True)


def _lanes_lost(code: Code, idle: Mapping[int, float], branch: int) -> float:
    """Of the `idle` lanes in each block, those that were still at work before this branch."""
    graph, runs = code.flow.graph, code.runs(branch)
    source = graph.block_of(branch)
    before = idle.get(source.number, 0) / (runs * len(source.indices)) if runs else 0
    behind = [i for side in source.successors for i in _only_through(code, source.number, side)]
    blocks = {graph.block_numbers[index] for index in behind}
    return sum(idle.get(each, 0) for each in blocks) - before * code.runs(*behind)


def _takes_first_threads(code: Code, branch: int) -> bool:
    """Whether it only compares the thread's index, so that those that pass are neighbours."""
    guard = code[branch].guard
    made = code.values.ancestors(branch, guard) if guard else ()
    tests = [
        i for i in made if any(code.values.varies(i, x) & Varies.THREAD for x in code[i].sources)
    ]
    return not any(
        picks_lanes(code, i) or code[i].mnemonic in _SCATTERING or "load" in code[i].classes
        for i in tests
    )


def _branches_on_lanes(code: Code) -> Iterator[Hit]:
    """However the lanes split, some idle on each side. With no simulation, any loop may be hot."""
    graph = code.flow.graph
    for branch in code.of_class("branch"):
        block = graph.block_of(branch)
        if len(block.successors) != 2 or not _tests_lanes(code, branch):
            continue
        sides = [_only_through(code, block.number, side) for side in block.successors]
        lighter, heavier = sorted(code.runs(*side) for side in sides)
        loop = code.flow.work_loop_of(branch)
        both_loop = all(code.by_loop(side).keys() - {loop} for side in sides)
        weighs = (lighter + heavier) / 2 if both_loop else lighter
        special = any(_is_one_lanes_job(code, side) for side in block.successors)
        if weighs >= _WASTED_LANES * code.work and not special:
            yield Hit(
                "the lanes of a warp take different paths",
                "the branch tests the low bits of the thread's index, with "
                f"{len(sides[0]):,} and {len(sides[1]):,} instructions on its two sides",
                weighs,
                code,
                [branch],
                advice=True,
                whole_kernel=True,
            )


def _only_through(code: Code, source: int, side: int) -> list[int]:
    """The instructions that are reached only by the edge from one block to another."""
    graph, dominates = code.flow.graph, code.flow.dominators.dominates
    if any(x != source and not dominates(side, x) for x in graph.predecessors[side]):
        return []
    return [index for x in graph.order if dominates(side, x) for index in graph.blocks[x].indices]


def _tests_lanes(code: Code, index: int, depth: int = _DEEPEST_TEST) -> bool:
    """Whether its predicate comes from the lane's bits and constants, and from nothing else."""
    if picks_lanes(code, index):
        return True
    inputs = [
        x
        for x in set(code.values.writers(index))
        if code[x].reads or "pred" not in code[x].modifiers
    ]
    is_test = "test" in code[index].classes and not any(
        isinstance(each, Constant) for each in code[index].sources
    )
    return depth > 0 and is_test and len(inputs) == 1 and _tests_lanes(code, inputs[0], depth - 1)


def _is_one_lanes_job(code: Code, block: int) -> bool:
    loop = code.flow.work_loop_of(code.flow.graph.blocks[block].start)
    issued = code.of_class("tma", "tcgen05.mma", "mbarrier")
    blocks = loop.blocks if loop else {block}
    return any(code.flow.graph.block_numbers[index] in blocks for index in issued)


RULES = (
    Rule(
        name="occupancy-cliff",
        title="A little more of one resource costs resident blocks",
        severity="warning",
        check=_cliff,
        detects="Occupancy of at most 50%, where 8 fewer registers, or an eighth fewer registers "
        "or shared bytes, would fit a third more blocks. It is a warning where it would double "
        "them, in a kernel with no MMA; there, up to a quarter too many is advice.",
        cause="An SM holds only whole blocks, and the next one just fails to fit.",
        fix="Ask for that many blocks in __launch_bounds__; then look for spills.",
    ),
    Rule(
        name="small-grid",
        title="The grid is too small for the GPU",
        severity="warning",
        check=_small_grid,
        detects="A grid with blocks for fewer than three quarters of the SMs of the architecture's "
        "default GPU. It is a warning below a half, if a warp runs 1,000 instructions or more.",
        cause="A block runs on one SM, so the other SMs have nothing to do.",
        fix="Launch more blocks, with less work each. If one long sum is all that is left to "
        "divide, split it over blocks and add up their parts.",
    ),
    Rule(
        name="divergence",
        title="The lanes of a warp take different paths",
        severity="warning",
        check=_divergence,
        detects="Branches that split warps so that a fifth of all lanes are idle, in a simulation "
        "of the launch. Tile programs are left out, as is code that one lane runs to issue "
        "TMA copies or MMAs, and a step that only the first threads take, as in a tree reduction. "
        "From the "
        "code alone, a branch on the lane's bits with much work on both sides is advice.",
        cause="A warp runs both sides of a branch in turn, each with some of its lanes off.",
        fix="Branch on values that a whole warp shares, or give each warp work of one kind.",
    ),
)
