"""The set of values that an address can take, over all threads and all passes of its loops.

An address is an expression over a few leaves: thread ids, values that loops carry, and unknowns.
It is computed for every combination of the leaves' values at once, so that the parts of a ring
counter, such as `next == 3 ? 0 : next`, stay in step. A leaf's set grows until nothing changes.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from asmscope.flow.values.definitions import Definition
from asmscope.flow.values.lanes import values as lanewise
from asmscope.flow.values.lanes.bind import guard_of, jump_of, step_of
from asmscope.flow.values.lanes.sass_step import is_bank, plain
from asmscope.flow.values.lanes.step import Step, Sum, names_in, reader
from asmscope.flow.values.lanes.values import Lanes
from asmscope.flow.values.shared_cells import SharedCells
from asmscope.isa.model import Immediate, Instruction, Operand, Register
from asmscope.isa.sass.families import MULTIPLY_ADD, SHIFTS
from asmscope.isa.sass.registers import is_uniform

# A leaf with more values than this counts as unknown.
_MOST_VALUES = 64
_MOST_COMBINATIONS = 1 << 17
_MOST_STEPS = 400
# An unknown stands for these counts. A result that repeats over them, as `k % 3` does, is a ring.
_PROBES = frozenset([*range(130), *(2654435761 * number % (1 << 31) for number in range(1, 64))])
_UNTAKEN = lanewise.constant(1 << 63)
_OLD = "old value"  # of a register that is written under a guard
_CELL_LOADS = frozenset({"shared-load", "local-load"})
_STAGE = "stage"
_STRIDES = dict.fromkeys(("shl", *SHIFTS), (3, 4))
_STRIDES |= dict.fromkeys(("mul", "mad", MULTIPLY_ADD), (8, 16))
_BOOLEAN = frozenset({0, 1})
# These change how an address is spelt, or whose block it names, and not its offset.
_TRANSPARENT = frozenset({"cvta", "mapa", "shfl"})

Source = Definition | str  # a string is a special register, or a register that nothing writes
Values = frozenset[int] | None
_Bound = tuple[Source, Step, dict[str, Source]]  # what it gives, how, and from what


@dataclass(frozen=True)
class _Expression:
    """`steps` come after their inputs. The last one gives the value."""

    steps: list[_Bound]
    leaves: list[Source]


class Ranges:
    """`loads_are` stands for each load that cannot be traced to a store."""

    def __init__(self, cells: SharedCells, threads: int, loads_are: int | None = None) -> None:
        self.threads, self.loads_are = threads, loads_are
        self.cells, self.definitions = cells, cells.definitions
        self.instructions = cells.function.instructions
        self._sets: dict[Source, Values] = {
            name: frozenset({base}) for name, base in cells.bases.items()
        }
        self._sets |= {"%tid.x": frozenset(range(threads)), "%laneid": frozenset(range(32))}

    def of(self, index: int, operand: Operand | Sum | None) -> Values:
        """None if it is not known. Shared variables are at `SharedCells.bases`."""
        if (fixed := self.cells.fixed(index, operand)) is not None:
            return frozenset({fixed})
        expression = self._read(index, operand)
        self._settle(expression.leaves)
        return self._evaluate(expression)

    def _settle(self, leaves: list[Source]) -> None:
        users: dict[Source, list[tuple[Source, _Expression]]] = defaultdict(list)
        work: deque[tuple[Source, _Expression]] = deque()
        pending = list(leaves)
        while pending:
            leaf = pending.pop()
            if leaf not in self._sets:
                choices = self._choices(leaf)
                self._sets[leaf] = frozenset() if choices else None
                for choice in choices:
                    work.appendleft((leaf, choice))
                    pending += choice.leaves
                    for each in choice.leaves:
                        users[each].append((leaf, choice))
        while work:
            leaf, choice = work.popleft()
            if self._grow(leaf, choice):
                work += users[leaf]

    def _grow(self, leaf: Source, choice: _Expression) -> bool:
        old = self._sets[leaf]
        if old is None:
            return False
        more = self._evaluate(choice)
        self._sets[leaf] = None if more is None or len(old | more) > _MOST_VALUES else old | more
        return self._sets[leaf] != old

    def _choices(self, leaf: Source) -> list[_Expression]:
        """What a leaf can be. Nothing, for an unknown."""
        if isinstance(leaf, str):
            return []
        if leaf.is_phi:
            return [
                self._brought(each, source, leaf.block)
                for source, each in self.definitions.phi_operands(leaf)
            ]
        writer = self.instructions[leaf.at]
        if writer.mnemonic == "ld" or (writer.isa == "sass" and writer.classes & _CELL_LOADS):
            traced = self._loaded(leaf, writer) if writer.classes & _CELL_LOADS else []
            return traced or ([] if self.loads_are is None else [self._constant(self.loads_are)])
        return []

    def _loaded(self, leaf: Definition, load: Instruction) -> list[_Expression]:
        address = self.cells.fixed(leaf.at, self.cells.address(load))
        size = (load.effects.lane_bytes or 0) // len(load.writes)
        if address is None or not size:
            return []
        address += size * load.writes.index(leaf.register)
        if address in self.cells.allocations:
            return [self._constant(self.cells.allocations[address])]
        stores = self.cells.stores.get(address, [])
        if any(stored.size != size for stored in stores):
            return []
        return [self._read(stored.at, stored.value) for stored in stores]

    def _inputs(self, index: int, names: Iterable[str]) -> dict[str, Source]:
        """As the threads that run the instruction see them."""
        return {name: self.definitions.read(index, name) or name for name in names}

    def _read(self, index: int, operand: Operand | Sum | None) -> _Expression:
        return self._expression(_fetch("", operand), self._inputs(index, names_in(operand)))

    def _constant(self, value: int) -> _Expression:
        return self._expression(_fetch("", Immediate(str(value), value)), {})

    def _brought(self, definition: Definition, source: int, block: int) -> _Expression:
        """What an edge brings to a merge: only the values with which it is taken."""
        before, jump = (
            self.definitions.graph.blocks[source],
            jump_of(self.definitions.graph, source),
        )
        if (
            jump is None
            or jump.selector
            or jump.together
            or len(before.successors) != 2
            or before.fallthrough is None
        ):
            return self._expression(_fetch("", Register("")), {"": definition})
        holds, jumps = jump.taken, block != before.fallthrough

        def taken(values: Mapping[str, Lanes], present: Lanes) -> tuple[Lanes]:
            ways = (values[""], _UNTAKEN) if jumps else (_UNTAKEN, values[""])
            return (lanewise.select(holds(values, present), *ways),)

        tested = {x: self.definitions.before(before.stop - 1, x) or x for x in jump.reads}
        inputs: dict[str, Source] = {"": definition, **tested}
        return self._expression(Step(("",), tuple(inputs), taken), inputs)

    def _expression(self, last: Step, inputs: dict[str, Source]) -> _Expression:
        expression = _Expression([], [])
        seen: set[Source] = set()
        stack: list[_Bound] = [("", last, inputs)]
        while stack:
            source = next((each for each in stack[-1][2].values() if each not in seen), None)
            if source is None:
                expression.steps.append(stack.pop())
                continue
            seen.add(source)
            if isinstance(source, Definition) and not source.is_phi and len(seen) < _MOST_STEPS:
                writer = self.instructions[source.at]
                old = self._kept(source, writer)
                if step := _step(writer, source.register, old is not None):
                    kept: dict[str, Source] = {_OLD: old} if old else {}
                    stack.append((source, step, self._inputs(source.at, step.reads) | kept))
                    continue
            expression.leaves.append(source)
        return expression

    def _kept(self, source: Definition, writer: Instruction) -> Definition | None:
        """What may be left under a guarded write. One lane that is elected writes for its warp."""
        guard, is_sass = writer.guard, writer.isa == "sass"
        elected = is_sass and guard and is_uniform(source.register) and not is_uniform(guard.key)
        return (
            self.definitions.before(source.at, source.register)
            if source.partial and not elected
            else None
        )

    def _evaluate(self, expression: _Expression) -> Values:
        unknown, steps, sets = self._cut(expression)
        if prod(map(len, sets.values())) > _MOST_COMBINATIONS:
            return None
        if not all(sets.values()):
            return frozenset()
        varying = [leaf for leaf, values in sets.items() if len(values) > 1]
        axes = np.ix_(*(np.array(list(sets[leaf]), np.uint64) for leaf in varying))
        known = {leaf: lanewise.constant(min(values)) for leaf, values in sets.items()}
        known |= {leaf: lanewise.lanes(axis) for leaf, axis in zip(varying, axes, strict=True)}
        for source, step, inputs in steps:
            values = {name: known[each] for name, each in inputs.items()}
            register = source if isinstance(source, str) else source.register
            value = step.compute(values, lanewise.unknown())[step.writes.index(register)]
            known[source] = value
        found = _distinct(value)
        return None if found is None or (unknown and len(found) > _MOST_VALUES) else found

    def _cut(
        self, expression: _Expression
    ) -> tuple[bool, list[_Bound], dict[Source, frozenset[int]]]:
        """Makes each predicate on an unknown a leaf, both true and false: probes would miss it.

        Gives whether an unknown is left, the steps that are still needed, and their leaves' sets.
        """
        sets = {leaf: self._sets[leaf] for leaf in expression.leaves}
        doubtful = {leaf for leaf, values in sets.items() if values is None}
        for source, _, inputs in expression.steps[:-1]:
            if not doubtful.isdisjoint(inputs.values()):
                if self._is_predicate(source):
                    sets[source] = _BOOLEAN
                else:
                    doubtful.add(source)
        needed = {expression.steps[-1][0]}
        steps: list[_Bound] = []
        for source, step, inputs in reversed(expression.steps):
            if not steps or (source in needed and source not in sets):
                steps.append((source, step, inputs))
                needed.update(inputs.values())
        leaves = {
            leaf: (_BOOLEAN if self._is_predicate(leaf) else _PROBES) if values is None else values
            for leaf, values in sets.items()
            if leaf in needed
        }
        return any(values is _PROBES for values in leaves.values()), steps[::-1], leaves

    def _is_predicate(self, source: Source) -> bool:
        if isinstance(source, str):
            return False
        writer = self.instructions[source.at]
        if writer.isa == "sass" or source.is_phi:
            return writer.isa == "sass" and "P" in source.register
        return writer.mnemonic == "setp" or writer.opcode.endswith(".pred")


class FirstStages(Ranges):
    """Takes whatever is multiplied by the size of an mbarrier, or of a pair, to be 0 or 1."""

    def __init__(self, cells: SharedCells, threads: int) -> None:
        super().__init__(cells, threads)
        self._sets[_STAGE] = _BOOLEAN

    def _inputs(self, index: int, names: Iterable[str]) -> dict[str, Source]:
        writer = self.instructions[index]
        factors = _STRIDES.get(writer.mnemonic.removeprefix("U"), ())
        numbers = (each.value for each in writer.sources if isinstance(each, Immediate))
        scaled = names_in(writer.sources[0]) if next(numbers, None) in factors else ()
        return super()._inputs(index, names) | dict.fromkeys(scaled, _STAGE)


def _distinct(value: Lanes) -> Values:
    if value.known is not lanewise.ALL:
        return None
    return frozenset(
        (value.bits[value.bits != _UNTAKEN.bits] & np.uint64(0xFFFFFFFF)).ravel().tolist()
    )


def _fetch(register: str, operand: Operand | Sum | None) -> Step:
    read = reader(operand)
    return Step((register,), names_in(operand), lambda values, _: (read(values),))


def _step(writer: Instruction, register: str, rewrites: bool) -> Step | None:
    """None if the register cannot be computed. A guard chooses between its new and old values."""
    if writer.mnemonic in _TRANSPARENT and writer.writes == (register,) and writer.sources:
        step = _fetch(register, writer.sources[0])
    elif "passes-between-lanes" in writer.classes and "P" not in register:
        source = writer.sources[0]
        step = _fetch(register, plain(source) if isinstance(source, Register) else source)
    else:
        step = step_of(writer)
    if step.collective or not step.computable or any(map(is_bank, step.reads)):
        return None
    if (guard := guard_of(writer)) is None or not rewrites:
        return step
    holds, place = reader(guard), step.writes.index(register)

    def guarded(values: Mapping[str, Lanes], present: Lanes) -> tuple[Lanes]:
        new = step.compute(values, present)[place]
        return (lanewise.select(holds(values), new, values[_OLD]),)

    return Step((register,), (*step.reads, *names_in(guard)), guarded)
