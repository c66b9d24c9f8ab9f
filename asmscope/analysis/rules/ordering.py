"""Accesses that cost more because of what the compiler could not know or was not told."""

from collections.abc import Iterator
from itertools import pairwise

from asmscope.analysis.rules.evidence.accesses import differs_by_thread, is_gather
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.values import stored_by
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.grouping import group_by
from asmscope.core.text import plural
from asmscope.isa.sass import families

_FENCE_COST, _WAIT_COST, _GENERIC_COST = 100, 16, 2
_FENCE_REACH = 8  # instructions from a fence to the atomic that it was made for
_GENERIC = ("generic-load", "generic-store")
_FEWEST_IN_FILE = 4
_WORTH_TELLING = 0.05  # of all that a warp runs


def _is_ordered(code: Code, index: int) -> bool:
    """In machine code, a fence before the atomic releases, and an invalidation after acquires."""
    effects = code[index].effects
    if code.isa == "ptx":
        return effects.order != "relaxed" and effects.scope != "cta"
    before = code.instructions[max(0, index - _FENCE_REACH) : index]
    fences = (each.effects for each in before if each.mnemonic == families.MEMORY_FENCE)
    return any(each.scope != "cta" and each.order != "sc" for each in fences)


def _only_accumulates(code: Code, index: int, read: set[str]) -> bool:
    """A flag or a counter that others wait for is an integer, at one address for the block."""
    each = code[index]
    words = [word.lower() for word in each.modifiers]
    if "compare-and-swap" in each.classes or "exch" in words or not read.isdisjoint(each.writes):
        return False
    floating = any(word.startswith(("f16", "bf16", "f32", "f64")) for word in words)
    return floating or differs_by_thread(code, index)


def _ordered_atomics(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.written
    atomics = [i for i in code.of_class("atomic") if "global" in code[i].effects.writes]
    ordered = [index for index in atomics if _is_ordered(code, index)]
    if kernel.front_end.tiled and code.isa == "ptx":  # any order but the default was chosen
        ordered = [index for index in ordered if code[index].effects.order == "acq_rel"]
    read = {key for each in code.instructions for key in each.reads} if ordered else set()
    sums = [index for index in ordered if _only_accumulates(code, index, read)]
    for indices in group_by(sums, lambda index: code[index].source).values():
        order = f"{code[indices[0]].effects.order} " * (code.isa == "ptx")
        yield Hit(
            "atomics that only accumulate also order memory",
            f"{plural(len(indices), order + 'atomic')} with an unused result; each brings a "
            "fence or a cache invalidation",
            _FENCE_COST * code.runs(*indices),
            code,
            indices,
        )


def _generic(kernel: Evidence) -> Iterator[Hit]:
    code, ptx = kernel.sass, kernel.subject.ptx
    accesses = code.of_class(*_GENERIC)
    accesses = [index for index in accesses if code[index].effects.order == "weak"]
    # Another block's shared memory, and a parameter in place, are meant to be reached so.
    meant = code.of_class("barrier.cluster") or (ptx and kernel.ptx.of_class("mapa", "cvta.param"))
    # wmma's own loads and stores may be generic, wherever the pointer came from.
    written = [kernel.ptx[i] for i in kernel.ptx.of_class(*_GENERIC)] if ptx else []
    only_wmma = ptx and all(each.mnemonic == "wmma" for each in written)
    if not accesses or meant or only_wmma or kernel.front_end.tiled or not kernel.subject.entry:
        return
    for loop, indices in code.by_loop(accesses).items():
        loads = sum("generic-load" in code[index].classes for index in indices)
        weight = _GENERIC_COST * code.runs(*indices)
        yield Hit(
            "shared or global memory is reached through generic addresses",
            f"{loads:,} LD and {len(indices) - loads:,} ST{' a pass' if loop else ''}, which "
            "find their memory space only as they run",
            weight,
            code,
            indices,
            faint=weight < _WORTH_TELLING * code.work or code.runs(*indices) < _FEWEST_IN_FILE,
        )


def _held_loads(code: Code, loads: list[int], stores: list[int]) -> list[int]:
    """The first load after each store that itself waits for the round of loads before it."""
    held = []
    for start, store in pairwise([-1, *stores]):
        before = {index for index in loads if start < index < store}
        after = next((index for index in loads if index > store), None)
        if after is None or not before or after in held:
            continue
        data = (i for each in stored_by(code[store]) for i in code.values.ancestors(store, each))
        if not before.isdisjoint(data):
            held.append(after)
    return held


def _single_file(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.sass
    block_of = code.flow.graph.block_numbers.__getitem__
    # A read-only load may pass any store, so where it stands is the scheduler's choice.
    plain = [
        index
        for index in code.of_class("global-load", "generic-load")
        if code[index].effects.order == "weak" and "CONSTANT" not in code[index].modifiers
    ]
    stores = group_by(code.of_class("global-store", "generic-store"), block_of)
    fenced = set(map(block_of, code.of_class("sync")))
    for block, loads in group_by(plain, block_of).items():
        if block in fenced or block not in stores or any(is_gather(code, i) for i in loads):
            continue
        held = _held_loads(code, loads, stores[block])
        if len(held) + 1 < max(_FEWEST_IN_FILE, len(loads) / _FEWEST_IN_FILE):
            continue
        own = stores[block]
        seen = kernel.footprints(code, [*own, *loads] if code.runs(loads[0]) else [])
        later = ((x, y) for x in own for y in [y for y in loads if y > x][:_FEWEST_IN_FILE])
        if not (seen and any(seen.feeds(*pair) for pair in later)):
            yield Hit(
                "loads go in single file, each behind a store that may alias it",
                f"{len(loads):,} loads make {len(held) + 1:,} trips to memory in turn, and could "
                "be in flight together",
                _WAIT_COST * code.runs(*held),
                code,
                held,
            )


RULES = (
    Rule(
        name="atomic-ordering",
        title="Atomics are ordered more strongly than their use needs",
        severity="advice",
        check=_ordered_atomics,
        detects="Global atomics with acquire or release order whose result is unused, on floats or "
        "at an address for each thread. Locks, flags and counters are left out. It is advice "
        "because other code may rely on the order.",
        cause="An ordered atomic waits for the thread's earlier writes, or empties the L1 cache.",
        fix="If nothing relies on their order, use atomicAdd or cuda::memory_order_relaxed.",
    ),
    Rule(
        name="generic-access",
        title="Memory is reached through generic addresses",
        severity="advice",
        check=_generic,
        detects="Plain LD and ST in the machine code of a CUDA C++ kernel, where they weigh. "
        "Kernels with clusters are left out. It is advice because a pointer may really have "
        "several spaces.",
        cause="The pointer was loaded, cast from an integer, passed to a call or chosen at run "
        "time, so the compiler lost track of its memory space.",
        fix="If the pointer has one space, derive it from the array itself, or say so: "
        "__builtin_assume(__isGlobal(p)) or __isShared(p).",
    ),
    Rule(
        name="aliased-loads",
        title="Loads wait behind stores that may alias them",
        severity="advice",
        check=_single_file,
        detects="Straight machine code that loads, stores what it made of that, and only then "
        "loads again, four times or more. Gathers are left out, as are loads that are seen to read "
        "what was just stored. It is advice because the arrays may overlap at another launch.",
        cause="The compiler cannot prove that a store leaves the next load's data alone.",
        fix="If no store writes what a later load reads, load everything before the first store, "
        "or mark separate arrays __restrict__.",
    ),
)
