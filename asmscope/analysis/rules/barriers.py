"""Barriers and layout changes in a loop, and what blocks between the MMAs and the epilogue."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from asmscope.analysis.kernel.repeats import ways_to_exp
from asmscope.analysis.kernel.window import find_window
from asmscope.analysis.rules.evidence.code import CannotCheckError, Code, Evidence
from asmscope.analysis.rules.evidence.values import stored_by
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.analysis.rules.tensor_cores import products_of
from asmscope.core.grouping import group_by
from asmscope.core.text import plural
from asmscope.flow.cfg.loops import Loop
from asmscope.isa.model import Immediate
from asmscope.isa.operands import registers_in
from asmscope.isa.sass import families

_BARRIER_COST, _SHARED_COST = 16, 2
_RESULTS = ("global-store", "tma-store", "atomic", "shuffle", "mbarrier-arrive")
_FEWEST_PASSES = 4  # in fewer, a barrier may be idle only because no later pass runs
_MOST_ASKED = 8  # barriers, since each costs a replay
_FEWEST_FOR_A_TILE = 16  # bytes a thread
_DELETE = "Delete it, and run verify at each launch that you use."
_COMPILERS_OWN = "None: the compiler places these barriers, and the source cannot delete them."


def _blocking(code: Code) -> list[int]:
    return [i for i in code.of_class("bar.sync") if code[i].effects.sync == "barrier"]


def _needless(kernel: Evidence, code: Code, barriers: Sequence[int]) -> list[int]:
    """Those that `verify` shows can all go. A tile compiler's are not the author's to delete."""
    if kernel.front_end.tiled or code.isa != "ptx" or not (barriers and kernel.simulated):
        return []
    if kernel.subject.launch and kernel.subject.launch.warps == 1:
        return []  # one warp never waits, and any larger block would need them
    from asmscope.analysis.sync.correctness import checked_of  # it imports numpy

    checked, asked = checked_of(kernel.subject), barriers[:_MOST_ASKED]
    if isinstance(checked, str):
        return []
    operations, removable = checked.needs([code[index] for index in asked])
    idle = {x.line for x in operations if "but a note" not in x.reason}.intersection(removable)
    # One line of source may be several barriers, and deleting it deletes them all.
    kept = {code[i].source for i in _blocking(code) if code[i].span.line not in idle} - {None}
    return [i for i in asked if code[i].span.line in idle and code[i].source not in kept]


def _who(kernel: Evidence, code: Code, barrier: int) -> str:
    count = code[barrier].sources[1] if len(code[barrier].sources) > 1 else None
    if not isinstance(count, Immediate) or count.value == kernel.subject.threads:
        return "the block" if count is None or isinstance(count, Immediate) else "a group of warps"
    return f"a group of {count.value} threads"


def _deferrable(code: Code, loop: Loop) -> list[int]:
    """The shuffles of a reduction across warps whose result the loop only accumulates."""
    shuffles = code.within(loop, code.of_class("shuffle", "redux", families.WARP_REDUCTION))
    stores, loads, fetches = (
        code.within(loop, code.of_class(name))
        for name in ("shared-store", "shared-load", "global-load")
    )
    if not (shuffles and stores and loads and fetches):
        return []
    if code.within(loop, code.of_class("mma", "atomic", "tma", "async-copy")):
        return []

    def sources(index: int) -> set[int]:
        operands = registers_in(*code[index].operands, *filter(None, [code[index].guard]))
        return {i for each in operands for i in code.values.ancestors(index, each)}

    made = [sources(index) for index in stores]
    reduces = any(each.intersection(fetches) and each.intersection(shuffles) for each in made)
    feeds_back = any(each.intersection(fetches) and each.intersection(loads) for each in made)
    users = code.within(loop, code.of_class("global-store", "global-load", "branch", "exp"))
    used = any(sources(index).intersection(loads) for index in users)
    return shuffles if reduces and not (feeds_back or used) else []


def _barriers_in_loop(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.written
    for loop, barriers in code.by_loop(_blocking(code)).items():
        passes = code.runs(code.flow.graph.blocks[loop.header].start) if loop else 0
        if loop is None or passes < _FEWEST_PASSES or not code.runs(*barriers):
            continue
        who = _who(kernel, code, barriers[0])
        often = f"{code.runs(*barriers) / passes:.2g} barriers run a pass".replace(
            "1 barriers run", "1 barrier runs", code.runs(*barriers) == passes
        )
        if shuffles := _deferrable(code, loop):
            yield Hit(
                f"{who} reduces across its warps on every pass",
                f"{often}, and the loop only accumulates the result",
                _BARRIER_COST * code.runs(*barriers),
                code,
                shuffles,
                advice=bool(code.within(loop, code.of_class("global-store"))),
            )
        elif idle := _needless(kernel, code, barriers):
            yield Hit(
                f"{who} meets more often than its data needs",
                f"{often}; without {len(idle)} of the loop's {len(barriers)}, verify finds no "
                "hazard at this launch",
                _BARRIER_COST * code.runs(*idle),
                code,
                idle,
                advice=True,
                cause="Other barriers already order these accesses, or no two warps share them.",
                fix=_DELETE,
            )
        elif not kernel.front_end.tiled and _only_computes(code, loop):
            yield Hit(
                f"{who} meets on every pass of a loop that writes no memory",
                f"{often}, with no store or other sync to order",
                _BARRIER_COST * code.runs(*barriers),
                code,
                barriers,
                advice=True,
                cause="The barrier has nothing to order between one pass and the next.",
                fix="Meet once before the loop and once after it.",
            )


def _only_computes(code: Code, loop: Loop) -> bool:
    """With every warp in it, so that it waits for no other role's writes."""
    for each in (code[index] for index in loop.indices(code.flow.graph)):
        effects = each.effects
        if effects.sync == "barrier" and len(each.operands) == 1:
            continue
        if effects.writes or effects.sync or effects.opaque or effects.order != "weak":
            return False
    return not code.flow.specialised


def _is_computed(code: Code, store: int) -> bool:
    origins = (i for data in stored_by(code[store]) for i in code.values.origins(store, data))
    return any("global-load" not in code[origin].classes for origin in origins)


def _layout_changes(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    for loop, stores in code.by_loop(code.of_class("shared-store")).items():
        # An exchange on the way to a product or to memory is needed anew on every pass.
        if loop is None or code.within(loop, [*products_of(code), *code.of_class(*_RESULTS)]):
            continue
        # Loaded values in a programmer's own tile are only staged.
        if not kernel.front_end.tiled:
            stores = [index for index in stores if _is_computed(code, index)]
        barriers = [i for i in code.within(loop, _blocking(code)) if stores and i > stores[0]]
        loads = code.within(loop, code.of_class("shared-load"))
        loads = [index for index in loads if barriers and index > barriers[0]]
        moved = _bytes(code, stores)
        if not kernel.front_end.tiled:  # an unrolled loop may hand on one value many times
            exchanges = group_by(stores, partial(bisect, barriers)).values()
            moved = max((_bytes(code, each) for each in exchanges), default=0) // 4
        if loads and moved >= _FEWEST_FOR_A_TILE:
            yield Hit(
                "a tile changes layout through shared memory in a loop",
                f"{plural(len(stores), 'shared store')}, {plural(len(barriers), 'barrier')} and "
                f"{plural(len(loads), 'shared load')} a pass",
                _SHARED_COST * code.runs(*stores, *loads) + _BARRIER_COST * code.runs(*barriers),
                code,
                [*stores, *loads],
            )


def _bytes(code: Code, stores: Sequence[int]) -> int:
    """Of the stores that every thread makes: a reduction's are guarded."""
    return sum(code[index].effects.lane_bytes or 0 for index in stores if not code[index].guard)


def _before_exp(kernel: Evidence) -> Sequence[tuple[Iterable[int], int]]:
    """For each loop with an EXP: what runs between the MMAs and it, and the EXP."""
    window = find_window(kernel.subject)
    if window.flow is None or window.flow_end is None:
        raise CannotCheckError(window.reason or "the way from the MMAs to the EXP is not known")
    return ways_to_exp(kernel.written.flow, every_role=True)


def _reads_product(code: Code, index: int) -> bool:
    made = (i for each in code[index].sources for i in code.values.ancestors(index, each))
    return any(code[i].classes & {"mma", "tcgen05.ld"} for i in made)


def _before_stores(code: Code) -> list[tuple[Iterable[int], int]]:
    """By the listing's order, which is that of execution unless the warps have roles."""
    last = code.of_class("mma")[-1]
    stores = code.of_class("global-store", "tma-store")
    first = min((index for index in stores if index > last), default=last)
    return (
        []
        if code.flow.specialised or code.of_class("setmaxnreg")
        else [(range(last, first), first)]
    )


def _before_epilogue(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.written
    has_exp, tiled = bool(code.of_class("exp")), kernel.front_end.tiled
    if not code.of_class("mma") or not (blocking := _blocking(code)) or (tiled and not has_exp):
        return
    runs: dict[int, float] = {}
    own, most = list[int](), 0
    for between, end in _before_exp(kernel) if has_exp else _before_stores(code):
        # In a loop, shared memory is reused too much to say that an EXP's input came through it.
        if has_exp and code.flow.work_loop_of(end) and not _reads_product(code, end):
            continue
        barriers = sorted(set(between).intersection(blocking))
        # Of a barrier in the MMAs' loop, only the last pass lies between.
        around = {code.flow.work_loop_of(end), None}
        if outside := [index for index in barriers if code.flow.work_loop_of(index) in around]:
            runs |= {index: min(code.runs(index), code.runs(end)) for index in barriers}
            own, most = own + outside, max(most, len(barriers))
    idle = _needless(kernel, code, own)
    if not (idle or (own and has_exp)):
        return
    share = sum(runs.values()) / (code.runs(*code.of_class("sync")) or 1)
    often = "on every pass" if code.flow.work_loop_of(own[0]) else "run once"
    yield Hit(
        f"{plural(most, 'barrier')} before the {'EXP' if has_exp else 'stores'}, "
        + (f"{share:.1%} of the sync that runs" if kernel.simulated else often),
        f"the way from an MMA passes {len(runs):,} of the listing's "
        f"{plural(len(blocking), 'barrier')}"
        + f"; verify finds no hazard without {len(idle)}"
        * bool(idle),
        _BARRIER_COST * sum(runs.values()),
        code,
        idle or own,
        fix=_DELETE if idle else _COMPILERS_OWN if tiled else None,
    )


RULES = (
    Rule(
        name="barriers-in-loop",
        title="A loop holds the whole block at barriers",
        severity="warning",
        check=_barriers_in_loop,
        detects="A loop that reduces what it loads across warps and only accumulates the result, "
        "so that the reduction could wait; a warning if it stores nothing. In CUDA C++, also "
        "barriers that verify finds needless, or in a loop that writes no memory, as advice.",
        cause="Each reduction across warps goes through shared memory, between barriers.",
        fix="Accumulate in each thread, and reduce across the block once after the loop.",
    ),
    Rule(
        name="layout-change",
        title="A tile changes layout inside a loop",
        severity="advice",
        check=_layout_changes,
        detects="A loop that stores a tile from registers to shared memory, meets at a barrier, "
        "and loads it back. Loops that multiply, reduce or store their tiles are left out. It is "
        "advice because the algorithm may need the exchange.",
        cause="Two operations in the loop need the tile spread over the threads in different ways.",
        fix="Keep the tile in one layout in the loop, and exchange it once afterwards.",
    ),
    Rule(
        name="sync-before-epilogue",
        title="Barriers stand between the MMAs and the epilogue",
        severity="advice",
        check=_before_epilogue,
        detects="Barriers that run between an MMA and the EXP of its result, with their share of "
        "all the sync that runs. With no EXP, those before the first store that verify finds "
        "needless.",
        cause="They guard memory that the warps share: the operands' buffers, or the accumulator "
        "as it changes hands or layout.",
        fix="Keep them, unless `asmscope verify` finds that one is not needed.",
    ),
)
