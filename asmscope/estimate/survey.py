"""Collects the addresses that a launch's first passes through each loop ask for."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asmscope.core.cubin import Cubin
from asmscope.core.launch import Buffer, Launch
from asmscope.estimate.blocks import first_lanes, most_blocks, shared_memory
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.sass_step import joined, plain
from asmscope.flow.values.lanes.step import Source, Step, Values, names_in, reader
from asmscope.flow.values.lanes.values import ALL, NONE, Lanes, conjunction, constant, lanes
from asmscope.isa.model import Address, Instruction, Register
from asmscope.simulate.launch import prepared
from asmscope.simulate.machine import Machine, StepLimitError
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import Observer
from asmscope.simulate.paths import Frame, Path
from asmscope.simulate.program import Action, Probe, Segment
from asmscope.simulate.shared import RaceError
from asmscope.simulate.start import BUFFER_SPACING

_LOOP_STEPS = 700  # a loop is left once it has run this many instructions, and its fewest passes
_FEWEST_PASSES = 3
_STEP_LIMIT = 60_000
_SHARED_SAMPLES = 2  # of each instruction that touches only shared memory
_INDEX_BITS = 12
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Request(NamedTuple):
    """One instruction, as all the warps run it. `operands` are those of `_operands`."""

    action: Action
    enabled: Lanes
    operands: Sequence[Lanes]

    @property
    def at(self) -> int:
        """The instruction's index."""
        return self.action.site.indices[0]


class Cut(NamedTuple):
    """A loop was left early. Its passes after the first made these requests."""

    loop: Loop
    first: int
    end: int
    passes: int


@dataclass
class Requests:
    made: list[Request] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    runs: Counter[int] = field(default_factory=Counter)  # of each segment, by its first instruction


def _operands(action: Action) -> list[Source] | None:
    """An access: its address. `cp.async`: its source, its target, and whether it reads.

    A tiled copy: its map and its coordinates. Any other bulk copy: its address and its size.
    """
    instruction, access = action.instruction, action.access
    if instruction.classes & {"tma-load", "tma-store"}:
        return _bulk_operands(instruction)
    if access is None or access.space not in ("global", "shared", "") or access.kind == "bulk":
        return None
    if access.kind == "copy" and access.source:
        return [access.source, access.address, *filter(None, [access.source_size])]
    return [access.address]


def _bulk_operands(instruction: Instruction) -> list[Source] | None:
    bases = [x.base for x in instruction.operands if isinstance(x, Address)]
    registers = [each for each in bases if isinstance(each, Register)]
    sizes = [x for x in instruction.operands if isinstance(x, Register) and not x.predicate]
    if len(registers) != 2:
        return None
    loads = "tma-load" in instruction.classes
    if "tiled-copy" not in instruction.classes:
        return [joined(registers[loads]), plain(sizes[-1])] if sizes else None
    rank = next((int(x[0]) for x in instruction.modifiers if x[1:] == "D"), 1)
    return [joined(registers[1]), *(plain(registers[0], 1 + loads + at) for at in range(rank))]


def _where(enabled: Lanes, value: Lanes) -> Lanes:
    """A register may be set only in the lanes that use it. The others take the first's value."""
    if value.known is ALL or value.known is NONE or enabled.possible is NONE:
        return value
    used, known, bits = np.broadcast_arrays(enabled.possible, value.known, value.bits)
    return lanes(np.where(used, bits, bits[used][0])) if known[used].all() else value


class _Collector(Observer):
    def __init__(self, with_shared: bool) -> None:
        super().__init__(Memo())
        self.requests, self._samples = Requests(), _SHARED_SAMPLES * with_shared
        self._seen: Counter[Action] = Counter()

    def enter(self, segment: Segment, present: Lanes, endless: str) -> None:
        self.requests.runs[segment.every.indices[0]] += 1

    def observe(self, action: Action, path: Path, enabled: Lanes, endless: str) -> None:
        if action.probe is None:
            return
        if "global" not in action.instruction.effects.reads | action.instruction.effects.writes:
            if self._seen[action] >= self._samples + bool(self._samples and action.guard) * 4:
                return
            self._seen[action] += 1
        operands = [_where(enabled, read(path.values)) for read in action.probe.readers]
        if len(operands) == 3 and action.access and action.access.kind == "copy":
            operands[2] = conjunction(enabled, operands[2].opposite)
        self.requests.made.append(Request(action, enabled, operands))


class _Hasty(Machine):
    """Leaves each loop after a few passes, as if its end had come."""

    requests: Requests
    # For each loop: the step at which it was entered, its passes, and its second's first request.
    progress: dict[Loop, list[int]]

    def _go(self, frame: Frame, source: int, target: int, path: Path, endless: str) -> None:
        routes, made = frame.routine.routes, len(self.requests.made)
        _, loop, enters = routes.edge(source, target)
        self.progress.update({each: [self.steps, 0, made] for each in enters})
        if loop and loop.kind == "work":
            state = self.progress.setdefault(loop, [0, 0, made])
            state[1:] = state[1] + 1, state[2] if state[1] else made
            if state[1] >= _FEWEST_PASSES and self.steps - state[0] > _LOOP_STEPS:
                self.requests.cuts.append(Cut(loop, state[2], made, state[1]))
                ways_out = [
                    (block, after)
                    for block in (source, *sorted(loop.blocks, reverse=True))
                    for after in routes.graph.successors[block]
                    if after not in loop.blocks and not routes.is_abort(after)
                ]
                return self._go(frame, *ways_out[0], path, endless) if ways_out else None
        return super()._go(frame, source, target, path, endless)


class Surveyor:
    """A loaded integer is made up from its address. That keeps what lanes have in common, so a
    gather of whole rows is seen to be coalesced, and one of single elements to be scattered.
    """

    def __init__(self, flow: Flow, launch: Launch, cubin: Cubin | None) -> None:
        self.flow = flow
        self._loads: list[Action] = []
        self.program, self.start = prepared(flow, (), launch, self._prepare, cubin)
        buffers = (x for x in launch.references if isinstance(x, Buffer) and x.dtype == "int64")
        named = (self.start.buffers.get(each.tensor or "") for each in buffers)
        self._wide = [each.base // BUFFER_SPACING for each in named if each]
        self._made_up = {each.site.indices[0] for each in self._loads if each.computes}

    def is_gather(self, action: Action) -> bool:
        """Whether its address rests on made-up data."""
        if not (self._made_up and action.probe):
            return False
        code, index = self.flow.function.instructions, action.site.indices[0]
        uses = [(index, name) for name in action.probe.reads if name in action.instruction.reads]
        feeds = self.flow.definitions.slice(uses)
        return any(at in self._made_up or "shared-load" in code[at].classes for at in feeds)

    def of_block(self, block: int) -> Requests:
        return self._run(self.start.values_in(np.array([block], np.uint64)), 1, True)

    def of_first_lanes(self, wanted: int) -> tuple[NDArray[np.int64], Requests]:
        """The launch's first blocks, and what the first lane of each of their warps asks for."""
        blocks = np.arange(most_blocks(self.program, self.start, wanted))
        return blocks, self._run(first_lanes(self.start, blocks), len(blocks), False)

    def _run(self, fixed: dict[str, Lanes], blocks: int, with_shared: bool) -> Requests:
        for shared in (shared_memory(self.program, self.start, blocks), None):
            collector = _Collector(with_shared)
            machine = _Hasty(self.program, self.start, fixed, collector, _STEP_LIMIT, shared)
            machine.requests, machine.progress = collector.requests, {}
            with suppress(RaceError):
                with suppress(StepLimitError):
                    machine.run()
                break
        return collector.requests

    def _prepare(self, action: Action, flow: Flow) -> None:
        if action.instruction.never_runs or not (operands := _operands(action)):
            return
        reads = tuple(name for each in operands for name in names_in(each))
        action.probe = Probe(reads, tuple(map(reader, operands)), lambda: None)
        access = action.access
        if access and access.kind == "load" and access.space != "shared":
            self._loads.append(action)
            action.step = self._made_up_step(action, reads, access.size)

    def _made_up_step(self, action: Action, reads: tuple[str, ...], size: int) -> Step:
        assert action.probe is not None
        writes, (read,) = action.step.writes, action.probe.readers

        def compute(values: Values, present: Lanes) -> list[Lanes]:
            address = read(values)
            if address.known is NONE:
                return [address] * len(writes)
            wide = size == 8 or int(address.bits.max()) // BUFFER_SPACING in self._wide
            words = (address.bits + np.uint64(4 * at) for at in range(len(writes)))
            mixed = ((x * _GOLDEN >> np.uint64(29)) * _GOLDEN for x in words)
            drop = np.uint64(64 - min(_INDEX_BITS, 8 * size - 1))
            return [
                constant(0) if wide and at % 2 else lanes(x >> drop, address.known, address.cause)
                for at, x in enumerate(mixed)
            ]

        return Step(writes, reads, compute)
