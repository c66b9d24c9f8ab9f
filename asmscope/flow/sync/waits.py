"""What an instruction does for synchronisation, and which loops do nothing but wait."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from asmscope.flow.cfg.graph import Graph
from asmscope.isa.effects import Sync
from asmscope.isa.model import Instruction

if TYPE_CHECKING:
    from asmscope.flow.cfg.loops import Loop

Effect = Literal["blocks", "signals", "tidies"]

_EFFECTS: dict[Sync | None, Effect] = {"arrive": "signals", "manage": "tidies"}
_EFFECTS |= dict.fromkeys(("barrier", "wait", "poll", "await", "fence"), "blocks")
_WORK = frozenset({"mma", "store", "special-function", "cp.async", "tma", "tcgen05.ld", "call"})


def effect_of(instruction: Instruction) -> Effect | None:
    """None for an instruction that neither waits, signals nor belongs to the `sync` class."""
    return _EFFECTS.get(instruction.effects.sync)


def is_spin(body: Sequence[Instruction], around_spin: bool = False) -> bool:
    """Whether a loop's instructions, header first, ask again until something else has acted."""
    if any(not each.classes.isdisjoint(_WORK) or effect_of(each) == "signals" for each in body):
        return False
    if any(each.classes & {"mbarrier-poll", "retried"} for each in body):
        # One that counts its way past other waits is a loop over barriers, not a retry.
        return not (around_spin and _carries_value(body))
    # A plain load after a barrier is told by the barrier, as Triton's workers are.
    ordered = any("bar.sync" in each.classes for each in body)
    polls = any(may_poll(x) and not (ordered and x.effects.order == "weak") for x in body)
    # Summing volatile words, or retrying an atomic update, carries a value from pass to pass.
    return polls and not _carries_value(body)


def may_poll(instruction: Instruction) -> bool:
    """SASS does not mark a volatile load from shared memory."""
    effects = instruction.effects
    unmarked = instruction.isa == "sass" and "shared-load" in instruction.classes
    return bool(effects.reads) and (effects.order != "weak" or unmarked)


def is_retry(graph: Graph, loop: "Loop | None", index: int) -> bool:
    """Whether a poll in SASS repeats one that ptxas wrote in line. `loop` is the innermost."""
    code = graph.function.instructions
    spins = loop is not None and loop.kind == "spin" and graph.function.isa == "sass"
    if not (loop and spins and "mbarrier-poll" in code[index].classes):
        return False
    top = min(loop.blocks)
    entries = set(graph.predecessors[top]) - loop.blocks
    tries = [block for block in entries if top in graph.blocks[block].targets]
    earlier = [each for block in tries for each in graph.instructions(block)]
    return any("mbarrier-poll" in each.classes for each in (*earlier, *code[loop.first : index]))


def _carries_value(body: Sequence[Instruction]) -> bool:
    written: set[str] = set()
    from_before: set[str] = set()
    for instruction in body:
        from_before.update(key for key in instruction.reads if key not in written)
        written.update(instruction.writes)
    return not from_before.isdisjoint(written)
