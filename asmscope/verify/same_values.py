"""Tells whether two stores to the same bytes store the same value, though that value is data.

Every value that the machine does not know gets a fingerprint: a hash of its opcode and its inputs,
where a load's input is its address. Equal fingerprints mean the same computation on the same data.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

import numpy as np

from asmscope.core.launch import WARP_SIZE, Launch
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.step import Values, names_in, reader
from asmscope.flow.values.lanes.values import ALL, LANE_IDS, Bits, Lanes, constant, lanes, select
from asmscope.flow.values.lanes.warp import shuffle
from asmscope.isa.model import Address, Function, Instruction, Operand, Vector
from asmscope.simulate.counting import Counter
from asmscope.simulate.launch import Runner, prepared
from asmscope.simulate.program import Action, Probe
from asmscope.simulate.sampling import Sample
from asmscope.simulate.start import Start
from asmscope.simulate.tally import Ledger
from asmscope.simulate.trace.tensor_cores import WARPGROUP

_U32 = np.uint64(0xFFFFFFFF)
_COMMUTATIVE = frozenset({"add", "mul", "min", "max", "and", "or", "xor"})
_MATRIX_ROWS = 8

# For one run of a store: each warp's fingerprint at each address.
_Stored = list[tuple[int, int, int]]


def _mixed(bits: Bits, salt: int) -> Bits:
    bits = (bits + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _combined(inputs: Iterable[Bits], ordered: bool = True) -> Bits:
    return sum((_mixed(x, place * ordered) for place, x in enumerate(inputs)), constant(0).bits)


def _name(register: str) -> str:
    return f"fingerprint of {register}"


class _Fingerprints(Counter):
    reach = 0  # it must see every value

    def __init__(
        self, stored: dict[Instruction, list[_Stored]], start: Start, ledger: Ledger, blocks: Bits
    ) -> None:
        super().__init__(start, ledger, blocks)
        self._stored, self._shape = stored, (start.launch.warps, WARP_SIZE)
        self._warps = np.arange(start.launch.warps, dtype=np.uint64)[:, None]
        for runs in stored.values():
            runs.clear()

    def probe(self, action: Action, values: dict[str, Lanes], enabled: Lanes, endless: str) -> None:
        instruction = action.instruction
        if instruction in self._stored:
            self._stored[instruction].append(self._store(action, values, enabled))
            return
        result = self._result(instruction, values)
        for number, register in enumerate(instruction.writes):
            new, old = lanes(_mixed(result, number)), values.get(_name(register))
            values[_name(register)] = (
                select(enabled, new, old or constant(0)) if action.guard else new
            )

    def _of(self, values: Values, operand: Operand) -> Bits:
        """A known value stands for itself. Only its low half is sure to be meaningful."""
        if isinstance(operand, Vector):
            return _combined(self._of(values, each) for each in operand.items)
        value, is_address = reader(operand)(values), isinstance(operand, Address)
        known = value.bits if is_address else value.bits & _U32
        if value.known is ALL:
            return known
        # What has no fingerprint, such as a clock, may differ from warp to warp.
        stand_in = values.get(_name("".join(names_in(operand))))
        offset = constant(operand.offset if isinstance(operand, Address) else 0).bits
        return np.where(value.known, known, stand_in.bits + offset if stand_in else self._warps)

    def _result(self, instruction: Instruction, values: Values) -> Bits:
        inputs, classes = (
            [self._of(values, each) for each in instruction.sources],
            instruction.classes,
        )
        if "shuffle" in classes:
            mode = next(
                each for each in instruction.modifiers if each in ("up", "down", "bfly", "idx")
            )
            step, clamp = (reader(each)(values) for each in instruction.sources[1:3])
            source = shuffle(mode, constant(1), lanes(LANE_IDS), step, clamp)[0]
            if source.known is ALL:
                bits, places = np.broadcast_arrays(inputs[0], source.bits.view(np.int64), LANE_IDS)[
                    :2
                ]
                return np.take_along_axis(bits, places, -1)
        ordered = instruction.mnemonic not in _COMMUTATIVE
        total = _combined(inputs, ordered)
        if classes & {"mma", "vote", "shuffle", "matrix-move", "tcgen05.ld"}:
            total = _across(total) + LANE_IDS
        if "wgmma" in classes:
            total = total + _mixed(self._warps % np.uint64(WARPGROUP), 1)
        if "atomic" in classes:
            total = total + _mixed(self._warps * np.uint64(WARP_SIZE) + LANE_IDS, 2)
        return _mixed(total, zlib.crc32(instruction.opcode.encode()))

    def _store(self, action: Action, values: Values, enabled: Lanes) -> _Stored:
        access, instruction = action.access, action.instruction
        if access is None:
            return []
        address, size = reader(access.address)(values).bits, access.size // max(len(access.data), 1)
        data = [self._of(values, each) for each in access.data]
        if access.kind == "matrix":
            matrices = instruction.operands[1]
            items = matrices.items if isinstance(matrices, Vector) else (matrices,)
            rows = (
                _across(self._of(values, x)) * (n == LANE_IDS // _MATRIX_ROWS)
                for n, x in enumerate(items)
            )
            data = [sum(rows, LANE_IDS % np.uint64(_MATRIX_ROWS))]
        elif not data:
            data = [_combined(self._of(values, each) for each in instruction.operands[1:])]
        running = np.broadcast_to(enabled.possible & (access.rows > LANE_IDS), (1, *self._shape))
        found: _Stored = []
        for number, each in enumerate(data):
            columns = ((address & _U32) + np.uint64(number * size), self._warps, each)
            found += zip(
                *(np.broadcast_to(x, running.shape)[running].tolist() for x in columns), strict=True
            )
        return found


def _across(bits: Bits) -> Bits:
    """One fingerprint for all the lanes of each warp."""
    total: Bits = _mixed(bits + _mixed(LANE_IDS, 3), 4).sum(axis=-1, keepdims=True)
    return total


class SameValues:
    """For some stores of one block."""

    def __init__(
        self,
        flow: Flow,
        functions: Iterable[Function],
        launch: Launch,
        stores: Collection[Instruction],
        block: int,
        limit: int,
    ) -> None:
        self._stored: dict[Instruction, list[_Stored]] = {each: [] for each in stores}
        self._feeding = cache(self._slice)
        program, start = prepared(flow, functions, launch, self._prepare)
        runner = Runner(
            program, start, limit, observer=lambda *each: _Fingerprints(self._stored, *each)
        )
        runner.run(Sample(np.array([block]), np.ones(1), np.zeros(1, np.int64)))

    def agree(self, first: Instruction, second: Instruction) -> bool:
        """Whether, run by run, all that they store at each address is one value."""
        ours, theirs = self._stored[first], self._stored[second]
        for runs in zip(ours, theirs, strict=False):
            seen: dict[int, set[tuple[int, int]]] = defaultdict(set)
            for address, warp, fingerprint in (each for run in runs for each in run):
                seen[address].add((warp, fingerprint))
            for found in seen.values():
                shared = first is not second or len({warp for warp, _ in found}) > 1
                if shared and len({fingerprint for _, fingerprint in found}) > 1:
                    return False
        return bool(ours) and len(ours) == len(theirs)

    def _slice(self, flow: Flow) -> set[int]:
        code = flow.function.instructions
        uses = [(at, x) for at, each in enumerate(code) if each in self._stored for x in each.reads]
        return set(flow.definitions.slice(uses))

    def _prepare(self, action: Action, flow: Flow) -> None:
        instruction = action.instruction
        if instruction in self._stored or action.site.indices[0] in self._feeding(flow):
            names = [name for each in instruction.sources for name in names_in(each)]
            action.probe = Probe((*names, *map(_name, names)), (), bool)
