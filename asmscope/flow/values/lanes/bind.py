"""Binds an instruction's operands to its row in the table of its instruction set."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from asmscope.flow.cfg.graph import Graph
from asmscope.flow.values.lanes import sass_step
from asmscope.flow.values.lanes.integers import Integer
from asmscope.flow.values.lanes.semantics import look_up
from asmscope.flow.values.lanes.step import (
    Source,
    Step,
    Sum,
    Values,
    names_in,
    reader,
    unknown_step,
    where_is,
)
from asmscope.flow.values.lanes.values import Lanes, conjunction, constant, lanes, unknown
from asmscope.flow.values.lanes.warp import in_any_lane
from asmscope.isa.model import Immediate, Instruction, Operand, Pair, Register, Vector
from asmscope.isa.operands import CARRY

_TRANSFERS = frozenset({"branch", "return", "exit"})
_MONOTONIC = (
    "mov add sub addc subc neg not mul mad madc shl shr selp cvt cvta "
    "MOV IADD IADD3 VIADD IMAD LEA SHF SEL R2UR LDL STL"
)
_ORDERING = "setp min max abs ISETP IMNMX VIMNMX VIMNMX3 IABS"
_ORDERS = "lt le gt ge lo ls hi hs and or xor ex s32 u32 s64 u64"
_SASS_BYTES = 16  # of an instruction


def guard_of(instruction: Instruction) -> Operand | None:
    """As `reader` takes it. None if the instruction always runs."""
    guard = instruction.guard
    if guard and guard.constant and instruction.isa == "sass":
        return sass_step.plain(guard) if guard.negated else None
    return guard


def step_of(instruction: Instruction) -> Step:
    """Never fails: what the table does not cover, or is malformed, writes unknown values."""
    cause = f"the result of {instruction.opcode} at {where_is(instruction)}"
    if instruction.isa == "sass":
        return sass_step.bound(instruction, cause) or unknown_step(instruction, cause)
    found = look_up(instruction.opcode)
    if found is None or len(instruction.destinations) != 1:
        return unknown_step(instruction, cause)
    row, op = found
    (target,) = instruction.destinations
    cells = list(target.items) if isinstance(target, Vector | Pair) else [target]
    if any(isinstance(cell, Register) and cell.modifiers for cell in cells):
        return unknown_step(instruction, cause)
    sources = list(instruction.sources)
    if CARRY in instruction.reads:
        sources.append(Register(CARRY))
    elif "cc" in op:
        sources.append(Immediate("0", 0))
    pieces = len(cells) if isinstance(target, Vector) else 0
    cells += [Register(CARRY)] if "cc" in op else []
    kept = {place: cell.key for place, cell in enumerate(cells) if isinstance(cell, Register)}
    # The one-bit type of `vote.any.pred` is not that of its member mask.
    readers = [reader(source, 32 if row.collective else op.kind.width) for source in sources]

    def compute(values: Values, present: Lanes) -> Sequence[Lanes]:
        arguments = [read(values) for read in readers]
        try:
            results: Sequence[Lanes] = row.compute(op, *[present] * row.collective, *arguments)
            if pieces:
                results = _unpacked(results[0], op.kind.width, pieces)
            return [results[place] for place in kept]
        except (AttributeError, LookupError, TypeError, ValueError):
            # The wrong number of operands, or a missing modifier.
            return [unknown(cause)] * len(kept)

    reads = tuple(name for source in sources for name in names_in(source))
    return Step(tuple(kept.values()), reads, compute, row.collective)


def trend_of(instruction: Instruction) -> Literal["monotonic", "ordering"] | None:
    """How its results move as its sources move along lines, if that is known.

    A `monotonic` result that has left its own line never returns to it: sums stay on one, and
    shifts and wrapping fall ever further behind. So does an `ordering`, until a source wraps round.
    """
    name, words = instruction.mnemonic, set(map(str.lower, instruction.modifiers))
    name = name.removeprefix("U") if instruction.isa == "sass" else name
    if name in _ORDERING.split() and words.issubset(_ORDERS.split()):
        return "ordering"
    in_parts = any(each.endswith(("sat", "x2")) for each in words)
    return "monotonic" if name in _MONOTONIC.split() and not in_parts else None


def _unpacked(whole: Lanes, width: int, count: int) -> list[Lanes]:
    part = Integer(width // count)
    return [
        lanes(part.wrap(whole.bits >> np.uint64(place * part.width)), whole.known, whole.cause)
        for place in range(count)
    ]


class Jump:
    """Which lanes take the branch, return or exit that ends a block, and where they go."""

    def __init__(self, graph: Graph, number: int) -> None:
        block, last = graph.blocks[number], graph.instructions(number)[-1]
        tests, selector = [guard_of(last)], self._selector(last)
        if last.isa == "sass":
            given = (each for each in last.operands if isinstance(each, Register))
            tests += [sass_step.plain(each) for each in given if each.predicate]
            # Lanes that name each other in a mask are taken to be together already.
            tests += [Immediate("0", 0)] * ("if-diverged" in last.classes)
        self._tests = [reader(each) for each in tests if each]
        self.together = "if-any-lane" in last.classes  # one lane takes its whole warp along
        self.selector = None if selector is None else reader(selector)
        self.reads = tuple(name for each in (*tests, selector) for name in names_in(each))
        # What the selector holds for each of the block's targets.
        self._keys = [
            (graph.instructions(target)[0].address or 0) if last.isa == "sass" else place
            for place, target in enumerate(block.targets)
        ]
        self._targets = block.targets

    @staticmethod
    def _selector(last: Instruction) -> Source | None:
        if "table-branch" not in last.classes and last.mnemonic != "brx":
            return None
        if last.isa == "ptx":
            return next(iter(last.operands), None)
        # A SASS table holds addresses, to which the branch adds its own end and a constant.
        terms = (
            each for each in last.operands if isinstance(each, Register) and not each.predicate
        )
        offset = sum(int(each.value) for each in last.operands if isinstance(each, Immediate))
        end = (last.address or 0) + _SASS_BYTES
        return Sum(tuple((sass_step.plain(each), 1) for each in terms), end + offset)

    def taken(self, values: Values, present: Lanes) -> Lanes:
        holds = constant(1)
        for read in self._tests:
            holds = conjunction(holds, read(values))
        return in_any_lane(conjunction(holds, present)) if self.together else holds

    def picks(self, selected: Lanes, target: int) -> Lanes:
        keys = [key for key, to in zip(self._keys, self._targets, strict=True) if to == target]
        chosen = np.isin(selected.bits & np.uint64(0xFFFFFFFF), keys)
        return lanes(chosen, selected.known, selected.cause)


def jump_of(graph: Graph, number: int) -> Jump | None:
    """None for a block that only falls through, be it after a call."""
    last = graph.instructions(number)[-1]
    leaves = last.classes & _TRANSFERS and "aborts" not in last.classes
    return Jump(graph, number) if leaves or graph.blocks[number].targets else None
