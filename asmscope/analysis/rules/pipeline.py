"""How a matrix product's loop gets its operands."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from asmscope.analysis.kernel.work import global_bytes
from asmscope.analysis.rules.evidence.accesses import WIDEST, groups_of, is_gather, pointer_of
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.values import stored_by
from asmscope.analysis.rules.remedies import stages_of
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.analysis.rules.tensor_cores import drains, products_of
from asmscope.core.grouping import group_by
from asmscope.core.text import plural
from asmscope.flow.cfg.loops import Loop, leaves_of

if TYPE_CHECKING:
    from asmscope.analysis.rules.evidence.footprints import Footprints

_MEMORY_LATENCY = 200
_TILE_BYTES = 16  # for each thread: less is a scale or an index
_FIRST_WITH_ASYNC_COPIES, _FIRST_WITH_TMA = 80, 90
_FEWEST_PASSES, _ENOUGH_STAGES = 3, 3
_DEEPER = (
    "The kernel already fetches a tile ahead, but as compiled it waits before the work starts. Add "
    "a buffer, and leave the newest copies in flight (cp.async.wait_group 1)."
)
_ACROSS_PASSES = (
    "Later copies of the pass already run beside its MMAs, but the first ones do not. Issue these "
    "near the end of the pass before, into a buffer that is free by then."
)
_SMALLEST_COPY = 4  # bytes, for cp.async


def _bytes(code: Code, indices: Sequence[int]) -> int:
    return global_bytes(code[index] for index in indices) or 0


def _operand_loads(code: Code, users: Sequence[int]) -> dict[int, int]:
    """Each global load that one of `users` takes its data from, and the first that does."""
    loads: dict[int, int] = {}
    for user in sorted(users):
        for operand in stored_by(code[user]):
            walk = code.values.feeders if "mma" in code[user].classes else code.values.origins
            for origin in walk(user, operand):
                if "global-load" in code[origin].classes:
                    loads.setdefault(origin, user)
    return loads


def _fetching_loops(code: Code, work: Sequence[int]) -> list[Loop]:
    """For each product, the innermost loop around it that fetches from global memory."""
    fetches = code.of_class("global-load", "async-copy", "tma-load")
    # A loop that waits for operands belongs to a consumer; another role fetches them.
    fetches += code.of_class("mbarrier-poll")
    nests = (loop.nest for loop in code.by_loop(work) if loop)
    found = {next((x for x in nest[::-1] if code.within(x, fetches)), None) for nest in nests}
    return leaves_of([loop for loop in code.flow.work_loops if loop in found])


def _exposed_loads(code: Code, loop: Loop, work: Sequence[int]) -> list[int]:
    """Loads through registers, with none of the product's work between issue and use."""
    mmas = [index for index in work if "mma" in code[index].classes]
    loads = _operand_loads(code, [*code.within(loop, code.of_class("shared-store")), *mmas])
    exposed = [i for i in code.within(loop, loads) if not any(i < each < loads[i] for each in work)]
    if mmas and exposed:  # narrower ones beside a tile's are of its scales
        exposed = max(
            group_by(exposed, lambda i: code[i].opcode).values(), key=partial(_bytes, code)
        )
    return exposed if _bytes(code, exposed) >= (_TILE_BYTES if mmas else 1) else []


def _exposed_copies(code: Code, loop: Loop, work: Sequence[int]) -> list[int]:
    """Copies that the same pass waits for, before it starts on the product."""
    for fetches, waits in (
        (
            code.of_class("async-copy"),
            [i for i in code.of_class("async-copy-wait") if drains(code[i])],
        ),
        (code.of_class("tma-load"), code.of_class("mbarrier-poll")),
    ):
        copies = [index for index in code.within(loop, fetches) if index < work[0]]
        waited = copies and any(copies[-1] < wait < work[0] for wait in waits)
        # Which copy a barrier waits for cannot be seen, but a pipeline has to be filled first.
        if waited and ("async-copy" in code[copies[0]].classes or fetches[0] == copies[0]):
            return copies
    return []


def _take_turns(kernel: Evidence, code: Code, work: Sequence[int]) -> bool:
    """Whether some warps skip a part of the product, and so can load while others multiply."""
    launch, run = kernel.subject.launch, kernel.run_in(code.isa)
    if not (launch and run):
        return False
    name, hottest = "executions" if code.isa == "ptx" else "sass_executions", [code.hottest(work)]
    ends = (run.sums(hottest, [warp])[name] for warp in (0, launch.warps - 1))
    return any(each and not each[1] for each in ends)


def _is_primed(kernel: Evidence, code: Code, loop: Loop, exposed: Sequence[int]) -> bool:
    """Whether a tile of the same array is fetched before the loop, and is not used there."""
    fetches = [*code.of_class("async-copy"), *_operand_loads(code, code.of_class("shared-store"))]
    before = groups_of(code, [index for index in fetches if index < loop.first])
    arrays = {pointer_of(kernel, each) for each in groups_of(code, exposed)} - {None}
    used = any(index < loop.first for index in products_of(code))
    return not used and any(pointer_of(kernel, each) in arrays for each in before)


def _to_pipeline(kernel: Evidence, code: Code, loop: Loop, exposed: Sequence[int]) -> str | None:
    """What kept the author's pipeline from working, or a compiler from making its own."""
    if not kernel.front_end.tiled:
        work, copies = (
            code.within(loop, x) for x in (products_of(code), code.of_class("async-copy"))
        )
        if work and exposed[0] in copies and any(min(work) < each < max(work) for each in copies):
            return _ACROSS_PASSES
        return _DEEPER if _is_primed(kernel, code, loop, exposed) else None
    stages, written = stages_of(kernel), [loop.last, code.flow.graph.blocks[loop.header].start]
    lines = [kernel.source_text(code, index) or "" for index in written]
    if any(each.lstrip().startswith("while") for each in lines):
        name = "while-loop"
    elif all((code[index].effects.lane_bytes or WIDEST) < _SMALLEST_COPY for index in exposed):
        name = "too-narrow-to-copy"
    elif stages == 1 or "global-load" not in code[exposed[0]].classes:
        name = "more-stages" if (stages or 1) < _ENOUGH_STAGES else "stage-every-load"
    else:
        name = "stage-every-load" if stages and any(lines) else ""
    return kernel.front_end.remedies.get(name)


def _not_pipelined(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    mmas, products = code.of_class("mma"), products_of(code)
    # With no product, only asynchronous copies show that a pipeline was meant.
    readers = code.of_class("shared-load") if code.of_class("cp.async") else []
    if not (products or readers) or kernel.generation < _FIRST_WITH_ASYNC_COPIES:
        return
    for loop in _fetching_loops(code, products or readers):
        work = sorted(code.within(loop, products or readers))
        # A wgmma that is left in flight runs on beside the next pass's loads.
        waits = [i for i in code.within(loop, code.of_class("wgmma.wait")) if drains(code[i])]
        if "wgmma" in code[work[-1]].classes and not any(index > work[-1] for index in waits):
            continue
        if kernel.passes(code, loop) < _FEWEST_PASSES or _take_turns(kernel, code, work):
            continue
        exposed = _exposed_copies(code, loop, work)
        if exposed := exposed or (products and _exposed_loads(code, loop, work)):
            opcode = code[exposed[0]].opcode
            yield Hit(
                "the loop waits for the loads that it has just issued",
                f"{len(exposed):,} {opcode} a pass, with no {'MMA' if mmas else 'work'} "
                "between issue and use",
                _MEMORY_LATENCY * code.runs(exposed[0]),
                code,
                exposed,
                advice=not mmas,
                fix=_to_pipeline(kernel, code, loop, exposed),
            )


def _no_tma(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    if not code.of_class("mma") or kernel.generation < _FIRST_WITH_TMA:
        return
    staged = _operand_loads(code, code.of_class("shared-store"))
    # Beside TMA loads, what threads copy is a bias, a scale, or a gather that TMA cannot make.
    if code.of_class("tma-load") and not kernel.front_end.prefers_tma:
        return
    with_tma = code.of_class("tma-load")
    fed = {each for loop in code.by_loop(with_tma) if loop for each in loop.nest[:-1]}
    loops = {
        loop: [index for index in copies if not is_gather(code, index)]
        for loop, copies in code.by_loop(sorted([*code.of_class("async-copy"), *staged])).items()
        if loop and loop not in fed and kernel.passes(code, loop) >= _FEWEST_PASSES
        if code.within(loop, code.of_class("mma", "mbarrier")) or code.flow.specialised
    }
    seen = kernel.footprints(code, [i for each in loops.values() for i in each if code.runs(i)])
    found = [_for_tma(kernel, seen, copies) for copies in loops.values()]
    least = _TILE_BYTES * (2 if with_tma else 1)  # beside TMA, threads also fetch lists of arrays
    if found := [each for each in found if _bytes(code, each) >= least]:
        copies = max(found, key=lambda each: code.runs(*each))
        yield Hit(
            "threads copy the tiles of an MMA's loop, which TMA could do",
            f"{len(copies):,} {code[copies[0]].mnemonic} a pass move {_bytes(code, copies):,} "
            f"bytes a thread; the kernel has {plural(len(with_tma), 'TMA load')}",
            sum(code.runs(*each) for each in found),
            code,
            copies,
            advice=not kernel.front_end.prefers_tma,
        )


def _for_tma(kernel: Evidence, seen: "Footprints | None", copies: Sequence[int]) -> list[int]:
    """Those that take a box with aligned rows, each byte once: no scale, and no window."""
    code, kept = kernel.code, list[int]()
    # Narrow copies beside wide ones are of scales or of a transposed tile.
    copies = [i for i in copies if code[i].effects.lane_bytes == WIDEST] or copies
    for alike in group_by(copies, lambda i: (code[i].source, seen and seen.buffer(i))).values():
        tile = seen and seen.of(alike)
        # With no addresses, only a wide copy shows that the rows are aligned.
        alignment = tile.row_alignment if tile else code[alike[0]].effects.lane_bytes
        # A compiler that would have used TMA may have been stopped by just that.
        aligned = alignment == WIDEST or kernel.front_end.prefers_tma
        if aligned and (not tile or (tile.is_box and tile.repeats < 2)):
            kept += alike
    return sorted(kept)


RULES = (
    Rule(
        name="loads-not-pipelined",
        title="A loop's loads are not pipelined",
        severity="warning",
        check=_not_pipelined,
        detects="A loop with MMAs, on sm_80 or later, that loads or copies a tile and waits for it "
        "with no MMA in between. It is advice for a product on the FMA units, and for "
        "asynchronous copies in a loop with no product.",
        cause="The next tile is not fetched while this one is worked on.",
        fix="Copy tiles ahead with cp.async or TMA into two or more buffers, and "
        "wait for the oldest only.",
    ),
    Rule(
        name="tma-not-used",
        title="Operands are copied by threads, not by TMA",
        severity="warning",
        check=_no_tma,
        detects="A kernel with MMAs, on sm_90 or later, in whose loop threads move tiles from "
        "global to shared memory. cuTile uses TMA wherever it can, so there it is a warning; "
        "elsewhere it is a choice, and advice, and a kernel that has TMA loads is left out. So are "
        "gathers, vectors of scales, and tiles that are no box with 16-byte aligned rows.",
        cause="TMA needs a descriptor: a unit inner stride, and 16-byte aligned rows.",
        fix="Copy tiles with cp.async.bulk.tensor and a CUtensorMap.",
    ),
)
