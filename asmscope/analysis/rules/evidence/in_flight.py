"""What a loop must change before it can leave an MMA in flight while its next pass starts."""

from collections.abc import Iterator, Sequence

from asmscope.analysis.rules.evidence.code import Code
from asmscope.flow.cfg.loops import Loop
from asmscope.isa.model import Descriptor, Instruction, Register

# After one of these, other warps may refill what they were told is free.
_HANDS_OVER = ("barrier", "arrive")
_MOVES = ("move-or-select", "local-load", "local-store")


def obstacles(code: Code, loop: Loop, mmas: Sequence[int]) -> Iterator[str]:
    """Each as an instruction to the author. With none, a laxer wait alone is safe."""
    if rewrites_operand(code, loop, mmas):
        yield "load A into a second set of registers on every other pass, or from shared memory"
    if uses_accumulator(code, loop, mmas):
        yield "use the accumulator only after the loop, or alternate between two"
    if any(map(_may_refill, _others(code, loop))):
        yield (
            "give the operands one more buffer, and refill or release each only once the MMA "
            "that reads it has been waited for"
        )


def _others(code: Code, loop: Loop) -> list[Instruction]:
    return [code[i] for i in loop.indices(code.flow.graph) if "mma" not in code[i].classes]


def rewrites_operand(code: Code, loop: Loop, mmas: Sequence[int]) -> bool:
    operands = {key for index in mmas for key in _a_registers(code[index])}
    return any(not operands.isdisjoint(code[i].writes) for i in loop.indices(code.flow.graph))


def uses_accumulator(code: Code, loop: Loop, mmas: Sequence[int], moves: bool = True) -> bool:
    """Without `moves`, copies and spills are no use: the source does not ask for them."""
    results = {key for index in mmas for key in code[index].writes}
    users = (x for x in _others(code, loop) if moves or x.classes.isdisjoint(_MOVES))
    touches = (not results.isdisjoint((*each.reads, *each.writes)) for each in users)
    return any(touches) or bool(code.within(loop, code.of_class("tcgen05.ld", "tcgen05.st")))


def _a_registers(mma: Instruction) -> tuple[str, ...]:
    """A descriptor is read as the MMA is issued. Registers that hold A are read until it ends."""
    if "wgmma" not in mma.classes or len(mma.operands) < 2:
        return ()
    is_descriptor = isinstance(mma.operands[1], Register if mma.isa == "ptx" else Descriptor)
    return () if is_descriptor else mma.operand_registers[1]


def _may_refill(instruction: Instruction) -> bool:
    effects = instruction.effects
    signals = effects.sync in _HANDS_OVER or "tcgen05.commit" in instruction.classes
    return signals or effects.opaque or "shared" in effects.writes
