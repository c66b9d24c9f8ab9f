"""Chooses the block that stands for a launch, and traces what its warps run and wait for."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asmscope.core.cubin import Cubin
from asmscope.core.launch import Launch
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.values import Lanes, lanes
from asmscope.simulate.machine import Machine, StepLimitError
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import SKIPPING_REACH, Observer
from asmscope.simulate.program import Action, Probe, Program, Segment
from asmscope.simulate.shared import RaceError, SharedMemory
from asmscope.simulate.start import Start
from asmscope.simulate.tally import Times
from asmscope.simulate.trace.events import Async, Commit, Event, Operation, Trace
from asmscope.simulate.trace.handover import ClusterMemory
from asmscope.simulate.trace.recorder import Tracer
from asmscope.simulate.trace.warp import mask_of

_MOST_COUNTED = 2048  # blocks
_SHARED_BYTES = 32 << 20


class SyncTracer(Tracer):
    """Leaves out the bytes that accesses touch, and so all the arithmetic on their addresses."""

    most_events = 150_000

    def __init__(self, flow: Flow, launch: Launch, cubin: Cubin | None, step_limit: int) -> None:
        super().__init__(flow, (), launch, None, step_limit, cubin)

    def paths_alone(self) -> Program:
        """Its program, less all that no branch depends on."""

        def prepare(action: Action, flow: Flow) -> None:
            self._prepare(action, flow)
            action.probe = None

        return Program(self.program.entry.routes.flow, (), prepare)

    def _prepare(self, action: Action, flow: Flow) -> None:
        super()._prepare(action, flow)
        instruction, access = action.instruction, action.access
        operations: list[Operation] = []
        if not action.probe:
            return
        if "wgmma" in instruction.classes:
            operations += [Async("wgmma")] * bool(instruction.writes)
            operations += [Commit("wgmma")] * ("gsb" in str(instruction.operands[-1]))
        elif access and access.kind == "copy":
            operations.append(Async("cp.async"))
        elif access is None or instruction.effects.completion:
            return
        action.probe = None
        if operations:
            action.probe = Probe((), (), lambda w, _: [(mask_of(w.lanes), x) for x in operations])


def first_lanes(start: Start, blocks: NDArray[np.int64]) -> dict[str, Lanes]:
    """Every lane poses as the first of its warp, which makes many blocks cheap to run."""
    return {
        name: lanes(value.bits[..., :1]) if name.startswith(("%tid", "%lane")) else value
        for name, value in start.values_in(blocks.astype(np.uint64)).items()
    }


def most_blocks(program: Program, start: Start, wanted: int) -> int:
    """That can be run at once."""
    held = _SHARED_BYTES // start.shared_end if program.follows_shared else wanted
    return max(1, min(wanted, held, start.launch.blocks))


def shared_memory(program: Program, start: Start, blocks: int) -> SharedMemory | None:
    if program.follows_shared and not program.reaches_other_blocks:
        return SharedMemory(blocks, start.launch.warps, start.shared_end)
    return None


class _Census(Observer):
    reach = SKIPPING_REACH

    def __init__(self) -> None:
        super().__init__(Memo())
        self.run: dict[Lanes, Times] = {}  # instructions, by the lanes that ran them
        self.endless: dict[Segment, str] = {}  # what may run any number of times, and why

    def enter(self, segment: Segment, present: Lanes, endless: str) -> None:
        self._add(present, len(segment.every.indices))
        if endless:
            self.endless[segment] = endless

    def repeat(self, effects: Sequence[Any], times: NDArray[np.int64]) -> None:
        for present, instructions in effects:
            self._add(present, instructions * times)

    def _add(self, present: Lanes, instructions: Times) -> None:
        self.run[present] = self.run.get(present, 0) + instructions
        if self.effects is not None:
            self.effects.append((present, instructions))


@dataclass(frozen=True)
class Spread:
    """The work of a launch's blocks, in the order in which they start, over that of `typical`."""

    typical: int
    work: Sequence[float] = (1.0,)

    @property
    def mean(self) -> float:
        return float(np.mean(self.work))

    def stretch(self, blocks: int, sms: int, resident: int, busy: float) -> float:
        """The launch's time, over what it would take if every block were the typical one.

        A block that shares a `busy` SM runs faster once its neighbours are done.
        """
        if min(self.work) == max(self.work):
            return self.work[0]
        if blocks > 16 * sms * resident:
            return self.mean
        slots = [(0.0, slot) for slot in range(sms * resident)]
        totals = [0.0] * sms
        for block in range(blocks):
            work, (free, slot) = self.work[block * len(self.work) // blocks], slots[0]
            heapq.heapreplace(slots, (free + work, slot))
            totals[slot % sms] += work
        each = -(-blocks // sms)
        return busy * max(totals) / each + (1 - busy) * max(slots)[0] / -(-each // resident)


def without_rare_paths(trace: Trace) -> Trace:
    """Data is taken never to need the long way to reduce the argument of a sine or a cosine."""

    def is_rare(events: list[Event]) -> bool:
        classes = set().union(*(each.classes for x in set(events) for each in x.instructions))
        return "int64-to-fp64" in classes and not classes & {"global-store", "atomic", "sync"}

    def usual(events: list[Event]) -> list[Event]:
        runs = ((doubted, list(run)) for doubted, run in groupby(events, lambda x: bool(x.doubt)))
        return [each for doubted, run in runs if not (doubted and is_rare(run)) for each in run]

    return replace(trace, warps=list(map(usual, trace.warps)))


def endless_loops(tracer: Tracer, block: int) -> dict[Loop, str]:
    """The block's loops that only data ends, and what data that is."""
    program, start, census = tracer.program, tracer.start, _Census()
    blocks = tracer.cluster_of(block)
    shape = (len(blocks), start.launch.warps, start.shared_end)
    shared = ClusterMemory(*shape, None) if program.follows_shared else None
    with suppress(StepLimitError, RaceError):
        Machine(
            program, start, tracer.fixed_values(blocks), census, tracer.step_limit, shared
        ).run()
    headers = {each.header: each for each in program.entry.routes.flow.work_loops}
    return {headers[x.block]: cause for x, cause in census.endless.items() if x.block in headers}


def spread_of(tracer: SyncTracer) -> Spread:
    """From the instructions that the warps of each block, or of a sample, run."""
    program, start, launch = tracer.paths_alone(), tracer.start, tracer.start.launch
    # Blocks at the grid's edges are often partly masked.
    x, y, z = ((size - 1) // 2 for size in launch.grid)
    middle = Spread(x + launch.grid[0] * (y + launch.grid[1] * z))
    if launch.blocks == 1 or not any(
        x.startswith(("%ctaid", "%clu")) for x in program.entry.needed
    ):
        return middle
    count = most_blocks(program, start, _MOST_COUNTED)
    ends = np.arange(count + 1) * launch.blocks // count
    blocks = np.random.default_rng(0).integers(ends[:-1], ends[1:])
    census, shared = _Census(), shared_memory(program, start, count)
    try:
        Machine(program, start, first_lanes(start, blocks), census, tracer.step_limit, shared).run()
    except (StepLimitError, RaceError):
        return middle
    work = np.zeros(count)
    for present, instructions in census.run.items():
        running = np.broadcast_to(present.possible.any(axis=-1), (count, launch.warps))
        work += instructions * running.sum(axis=1)
    if census.endless or work.min() == work.max():
        return middle
    if prod(start.cluster) > 1 and np.ptp(work) < work.mean() / 2:
        return middle  # its blocks differ by their ranks
    # The block in which a typical instruction runs; of equals, the one nearest the middle.
    apart = np.abs(work - (work @ work) / work.sum())
    chosen = np.lexsort((np.abs(blocks - middle.typical), apart))[0]
    return replace(middle, typical=int(blocks[chosen]), work=(work / work[chosen]).tolist())
