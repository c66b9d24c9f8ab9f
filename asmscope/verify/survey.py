"""Runs blocks from all over the grid, to check global addresses and find the kinds of block."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from asmscope.core.launch import WARP_SIZE, Launch
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.spaces import lies_in
from asmscope.flow.values.lanes.step import Source, Values, names_in, reader
from asmscope.flow.values.lanes.values import (
    ALL,
    NONE,
    Bits,
    Lanes,
    Mask,
    both,
    constant,
    select,
    without,
)
from asmscope.isa.model import Address, Function, Instruction, Operand, Register
from asmscope.simulate.accesses import ignores_source
from asmscope.simulate.counting import Counter
from asmscope.simulate.launch import Runner, prepared
from asmscope.simulate.program import Action, Probe
from asmscope.simulate.sampling import Sample, by_position
from asmscope.simulate.start import Allocation, Start
from asmscope.simulate.tally import Counts, Ledger
from asmscope.verify import wraps
from asmscope.verify.hazards import Findings, Hazard, Kind, Party

_EFFORT = 40_000_000  # array elements, so that a result is the same on every machine
_FEW_THREADS = 1 << 15  # running them all costs about twice what a first sample would
_REACH = 1 << 36  # an address this far before an argument's buffer is still counted as its own
_ANY_ADDRESS = np.iinfo(np.int64).max


class _Target(NamedTuple):
    """What an instruction touches in global memory."""

    address: Source
    size: Operand | int  # for each lane
    alignment: int
    writes: bool
    generic: bool = False


def _target_of(action: Action) -> _Target | None:
    instruction, access = action.instruction, action.access
    addresses = [each for each in instruction.operands if isinstance(each, Address)]
    writes = "global" in instruction.effects.writes
    if "tma" in instruction.classes and "global" in instruction.modifiers and len(addresses) > 1:
        tiled = "tensor" in instruction.modifiers
        return _Target(
            addresses[not writes], 1 if tiled else instruction.operands[2], 16, writes, tiled
        )
    if access and access.source:
        return _Target(access.source, access.source_size or access.size, access.size, False)
    if access is None or access.space not in ("global", "") or access.kind in ("matrix", "bulk"):
        return None
    size = access.size if access.kind != "opaque" else 1
    return _Target(access.address, size or 1, size or 1, access.writes, not access.space)


class Survey:
    """`kinds` has one block of each kind. Blocks that run the same instructions are of a kind."""

    def __init__(
        self,
        flow: Flow,
        functions: Iterable[Function],
        launch: Launch,
        findings: Findings,
        limit: int,
    ) -> None:
        self._findings = findings
        self._arithmetic = cache(self._index_arithmetic)
        self.targets: dict[Action, _Target] = {}
        self.buffers_of: dict[Instruction, set[Allocation]] = defaultdict(set)
        self.stores: set[Instruction] = set()
        self.flows: dict[Function, Flow] = {}
        self.overflows: set[Instruction] = set()
        program, self.start = prepared(flow, functions, launch, self._prepare)
        runner = Runner(
            program, self.start, limit, observer=lambda *each: _Checker(self, findings, *each)
        )
        small = launch.blocks * launch.threads <= _FEW_THREADS
        sample = by_position(launch.grid, launch.blocks if small else 1)
        done = runner.run(sample)
        effort = done.effort + len(sample.blocks) * launch.threads * done.steps // 8
        more = min(launch.blocks, _EFFORT * len(sample.blocks) // max(effort, 1))
        if not done.stopped and len(sample.blocks) < min(more // 2 + 1, launch.blocks):
            sample = by_position(launch.grid, more)
            done = runner.run(sample)
        if done.stopped:
            findings.doubt(None, f"the limit of {limit:,} steps was met")
        self.blocks = len(sample.blocks)
        self.kinds = [0] if done.stopped else _kinds(sample, *done.behaviour())

    def _index_arithmetic(self, flow: Flow) -> set[int]:
        code = flow.function.instructions
        uses = (
            (index, each.base.key)
            for index, instruction in enumerate(code)
            if "global" in instruction.effects.reads | instruction.effects.writes
            for each in instruction.operands
            if isinstance(each, Address) and isinstance(each.base, Register)
        )
        return wraps.index_arithmetic(flow, uses)

    def _prepare(self, action: Action, flow: Flow) -> None:
        reads: list[str] = []
        self.flows[flow.function] = flow
        if target := _target_of(action):
            self.targets[action] = target
            self.stores |= {action.instruction} if target.writes else set()
            reads += (*names_in(target.address), wraps.error_name(target.address))
            reads += () if isinstance(target.size, int) else names_in(target.size)
        summed = action.site.indices[0] in self._arithmetic(flow)
        if target or summed:
            reads += wraps.names_read(action.instruction) if summed else ()
            action.probe = Probe(tuple(reads), (), lambda: summed)


def _kinds(sample: Sample, signatures: Bits, work: Counts) -> list[int]:
    """The commonest kind, those with the most and the least work, and then the rest."""
    order = np.argsort(sample.blocks)
    _, first, kinds = np.unique(signatures[order], return_index=True, return_inverse=True)
    blocks, amounts = sample.blocks[order][first], work[order][first]
    common = np.argsort(-np.bincount(kinds, sample.weights[order]), kind="stable")
    chosen = (common[0], amounts.argmax(), amounts.argmin(), *common)
    return [int(blocks[each]) for each in dict.fromkeys(map(int, chosen))]


class _Checker(Counter):
    reach = 0  # it must see every address

    def __init__(
        self, survey: Survey, findings: Findings, start: Start, ledger: Ledger, blocks: Bits
    ) -> None:
        super().__init__(start, ledger, blocks)
        self._survey, self._findings = survey, findings
        self._shape = (len(blocks), start.launch.warps, WARP_SIZE)
        self._buffers = sorted(start.buffers.values(), key=lambda each: each.base)
        self._floors = [
            each.base - _REACH * each.name.startswith("argument") for each in self._buffers
        ]

    def probe(self, action: Action, values: dict[str, Lanes], enabled: Lanes, endless: str) -> None:
        assert action.probe is not None
        instruction = action.instruction
        if target := self._survey.targets.get(action):
            self._check(action, target, values, enabled)
        if action.probe.evaluate():
            key = (action, *map(values.get, action.probe.reads))
            if (error := self.memo.known.get(key)) is None:
                error = wraps.error_after(instruction, action.site.indices[0], values)
                self.memo.remember(key, error, error.bits.size)
            if error is not wraps.EXACT:
                self._survey.overflows.add(instruction)
            for name in (wraps.error_name(Register(each)) for each in instruction.writes):
                old = values.get(name, wraps.EXACT)
                values[name] = select(action.guard(values), error, old) if action.guard else error

    def _check(self, action: Action, target: _Target, values: Values, enabled: Lanes) -> None:
        instruction, address = action.instruction, reader(target.address)(values)
        size = (
            constant(target.size) if isinstance(target.size, int) else reader(target.size)(values)
        )
        if action.access and ignores_source(action.access):
            size = select(size, constant(0), constant(target.alignment))
        running = without(enabled.possible, size.false)
        if without(running, address.known) is not NONE:
            self._findings.doubt(instruction, f"its address depends on {address.cause}")
        running = both(running, address.known)
        running = both(running, lies_in("global", address.bits)) if target.generic else running
        if tiled := self._survey.start.tensor_maps.get(address.uniform or 0):
            self._survey.buffers_of[instruction] |= {
                x for n, x in self._survey.start.buffers.items() if n == tiled.tensor
            }
        if running is NONE or not running.any():
            return
        sure = both(both(running, enabled.true), size.known)
        sizes = np.where(size.known, size.bits & np.uint64(0xFFFFFFFF), target.alignment)
        error = values.get(wraps.error_name(target.address), wraps.EXACT)
        if error is not wraps.EXACT and (wrapped := sure & error.true).any():
            self._wrapped(action, error, wrapped)
            return
        bits, ends = (
            address.bits.view(np.int64),
            (address.bits + sizes.astype(np.uint64)).view(np.int64),
        )
        if (
            np.bitwise_or.reduce(bits if running is ALL else bits * running, axis=None)
            % target.alignment
        ):
            reason = f"its global address is not a multiple of {target.alignment} bytes"
            fix = "Align the address, or use a narrower access."
            self._report(
                "misaligned",
                reason,
                fix,
                instruction,
                running & (bits % target.alignment != 0),
                sure,
            )
        self._check_bounds(instruction, bits, ends, running, sure)

    def _check_bounds(
        self,
        instruction: Instruction,
        bits: wraps.Numbers,
        ends: wraps.Numbers,
        running: Mask,
        sure: Mask,
    ) -> None:
        while running is not NONE:
            low = int((bits if running is ALL else np.where(running, bits, _ANY_ADDRESS)).min())
            number = bisect_right(self._floors, low)
            limit = self._floors[number] if number < len(self._floors) else _ANY_ADDRESS
            high = int((ends if running is ALL else ends * running).max())
            own = running if high <= limit else both(running, bits < limit)
            buffer = self._buffers[number - 1] if number else Allocation("no buffer", limit, 0)
            self._survey.buffers_of[instruction].add(buffer)
            end = _ANY_ADDRESS if buffer.size is None else buffer.base + buffer.size
            if (low < buffer.base or high > end) and (
                outside := own & ((bits < buffer.base) | (ends > end))
            ).any():
                offset = int(np.broadcast_to(bits, self._shape)[self._first(outside)]) - buffer.base
                size = "" if buffer.size is None else f", which has {buffer.size:,}"
                reason = (
                    f"it touches byte {offset:,} of {buffer.name}{size}"
                    if number
                    else "its address is in none of the launch's buffers"
                )
                self._report(
                    "out-of-bounds",
                    reason,
                    "Check the index, and its mask.",
                    instruction,
                    outside,
                    sure,
                )
            running = without(running, own)

    def _first(self, lanes: Mask) -> tuple[np.intp, ...]:
        """The block, warp and lane of the first that is set, in the grid's order."""
        spread = np.broadcast_to(lanes, self._shape)
        block = np.where(spread.any(axis=(1, 2)), self._blocks, _ANY_ADDRESS).argmin()
        return block, *np.unravel_index(spread[block].argmax(), self._shape[1:])

    def _party(self, instruction: Instruction, lanes: Mask) -> Party:
        block, warp, _ = self._first(lanes)
        return Party(instruction, int(self._blocks[block]), int(warp))

    def _report(
        self, kind: Kind, reason: str, fix: str, instruction: Instruction, lanes: Mask, sure: Mask
    ) -> None:
        if (lanes & sure).any():
            self._findings.add(Hazard(kind, reason, fix, (self._party(instruction, lanes & sure),)))
        else:
            self._findings.doubt(instruction, f"{reason}, if it runs, which depends on data")

    def _wrapped(self, action: Action, error: Lanes, lanes: Mask) -> None:
        code, party = action.site.function.instructions, self._party(action.instruction, lanes)
        widening = int(np.broadcast_to(error.bits, self._shape)[self._first(lanes)]) - 1
        flow = self._survey.flows[action.site.function]
        terms = wraps.index_arithmetic(flow, [(widening, name) for name in code[widening].reads])
        culprit = next(
            (code[at] for at in sorted(terms) if code[at] in self._survey.overflows), code[widening]
        )
        reason = "this 32-bit index wraps, and an access then uses it"
        fix = "Widen the index to 64 bits before the product or the sum."
        self._findings.add(
            Hazard("index-wrap", reason, fix, (party._replace(instruction=culprit), party))
        )
