"""What the rules ask about a value: what made it, and what it varies with."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import IntFlag, auto
from itertools import islice

from asmscope.flow.values.definitions import Definition, Definitions
from asmscope.isa.model import Address, Instruction, Operand, Register
from asmscope.isa.operands import registers_in

_MOST_STEPS = 64
_MIXING = ("mma", "exp", "shuffle")


class Varies(IntFlag):
    """What a value depends on."""

    THREAD = auto()
    DATA = auto()  # on what each thread loaded for itself
    X = auto()  # on this axis of the block or of the grid
    Y = auto()


_SPECIAL = {
    "tid.x": Varies.THREAD | Varies.X,
    "tid.y": Varies.THREAD | Varies.Y,
    "tid.z": Varies.THREAD,
    "laneid": Varies.THREAD,
    "ctaid.x": Varies.X,
    "ctaid.y": Varies.Y,
}
_MARKS = {
    spelt: int(flags)
    for name, flags in _SPECIAL.items()
    for spelt in (f"%{name}", f"SR_{name.upper()}")
}


_Node = Definition | int  # a register's value, or all the results of an instruction


class Values:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._code = definitions.graph.function.instructions
        self._taints: dict[_Node, int] = {}

    def writers(self, index: int, *operands: Operand) -> list[int]:
        """The reaching definitions of these operands; by default, of all that `index` reads."""
        keys = self._keys(index, *operands) if operands else self._code[index].reads
        return self._definitions.reaching(index, *keys)

    def varies(self, index: int, operand: Operand) -> Varies:
        flags = 0
        for key in self._keys(index, operand):
            if found := self._definitions.read(index, key):
                flags |= self._taint(found)
        return Varies(flags)

    def origins(self, index: int, operand: Operand, converted: bool = True) -> Iterator[int]:
        """The instructions that made an operand's value, seen through moves and conversions."""

        def passes_on(writer: int) -> bool:
            each = self._code[writer]
            return _only_moves(each) or (converted and "convert" in each.classes)

        def data(writer: int) -> list[str]:
            sources = registers_in(*self._code[writer].sources) if passes_on(writer) else ()
            return self._keys(writer, *(each for each in sources if not each.predicate))

        found = self._definitions.slice(self._uses(index, operand), data)
        return (writer for writer in islice(found, _MOST_STEPS) if not passes_on(writer))

    def ancestors(self, index: int, operand: Operand, ends: Collection[str] = ()) -> Iterator[int]:
        """Every instruction that an operand is computed from, back to the loads and the `ends`."""
        code = self._code
        return self._definitions.slice(
            self._uses(index, operand),
            lambda at: (
                () if "load" in code[at].classes or code[at].mnemonic in ends else code[at].reads
            ),
        )

    def feeders(self, index: int, operand: Operand) -> Iterator[int]:
        """As `ancestors`, but only through arithmetic on each element, such as dequantising."""
        code = self._code

        def data(at: int) -> list[str]:
            plain = "pure" in code[at].classes and code[at].classes.isdisjoint(_MIXING)
            sources = registers_in(*code[at].sources) if plain else ()
            return self._keys(at, *(each for each in sources if not each.predicate))

        return islice(self._definitions.slice(self._uses(index, operand), data), _MOST_STEPS)

    def _keys(self, index: int, *operands: Operand) -> list[str]:
        reads = self._code[index].reads
        return [each.key for each in registers_in(*operands) if each.key in reads]

    def _uses(self, index: int, operand: Operand) -> list[tuple[int, str]]:
        """With every register of a wide operand: `STG.E.128 [R2.64], R4` stores R4 to R7."""
        each = self._code[index]
        covered = dict(zip(each.operands, each.operand_registers, strict=True))
        keys = covered.get(operand) or self._keys(index, operand)
        return [(index, key) for key in keys if key in each.reads]

    def _taint(self, value: Definition) -> int:
        """Finds what feeds the value, then spreads the marks forward until none changes."""
        taints = self._taints
        users: dict[_Node, list[_Node]] = defaultdict(list)
        pending: list[_Node] = [value]
        while pending:
            if (node := pending.pop()) not in taints:
                taints[node], inputs = self._marks_and_inputs(node)
                pending += inputs
                for each in inputs:
                    users[each].append(node)
        pending = [each for each in users if taints[each]]
        while pending:
            for user in users[node := pending.pop()]:
                flags = taints[user] | taints[node]
                loads = isinstance(user, int) and self._code[user].classes & {"load", "atomic"}
                flags |= Varies.DATA.value if loads and flags & Varies.THREAD.value else 0
                if flags != taints[user]:
                    taints[user] = flags
                    pending.append(user)
        return taints[value]

    def _marks_and_inputs(self, node: _Node) -> tuple[int, list[_Node]]:
        if isinstance(node, Definition):
            writer: list[_Node] = [] if node.is_phi else [node.at]
            return 0, [*writer, *filter(None, self._definitions.merged(node))]
        each = self._code[node]
        keys = (key for key in each.reads if not (each.guard and key == each.guard.key))
        marks = _MARKS.get(str(each.operands[-1]), 0) if each.operands else 0
        return marks, [found for key in keys if (found := self._definitions.read(node, key))]


def _only_moves(instruction: Instruction) -> bool:
    """ptxas also widens a bf16 by a mask or a shift."""
    widens = instruction.code.endswith(("0xffff0000, RZ, 0xc0, !PT", ", 0x10, RZ"))
    return widens or "move-or-select" in instruction.classes


def address_of(access: Instruction) -> Address | None:
    """For a copy, where it reads."""
    found = [each for each in access.operands if isinstance(each, Address)]
    return found[-1] if found else None


def stored_by(store: Instruction) -> list[Register]:
    data = (each for each in store.operands if not isinstance(each, Address))
    return [each for each in registers_in(*data) if not each.predicate]
