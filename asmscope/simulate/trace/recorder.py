"""The observer that writes down a trace, and `Tracer`, which runs the machine under it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, product, repeat
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asmscope.core.cubin import Cubin
from asmscope.core.launch import WARP_SIZE, Launch
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.spaces import RANK_BIT
from asmscope.flow.values.lanes.step import names_in, reader, without_offset
from asmscope.flow.values.lanes.values import ALL, Lanes, constant, lanes
from asmscope.isa.classes import classes_of, isa_of
from asmscope.isa.model import Function, Instruction, Variable
from asmscope.simulate.launch import STEP_LIMIT, prepared
from asmscope.simulate.machine import Machine, StepLimitError
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import SKIPPING_REACH, Observer
from asmscope.simulate.paths import Path
from asmscope.simulate.program import Action, Probe, Segment
from asmscope.simulate.shared import RaceError
from asmscope.simulate.start import Start
from asmscope.simulate.trace.events import Event, Exit, Operation, Trace, Unknown
from asmscope.simulate.trace.folds import Fold, Folded, Scales, cuts_for, scales_of, written_out
from asmscope.simulate.trace.handover import ClusterMemory
from asmscope.simulate.trace.ptx import variables_behind, watch_of
from asmscope.simulate.trace.sass import Watches
from asmscope.simulate.trace.tensor_maps import TensorMaps, infer_sizes
from asmscope.simulate.trace.warp import Decoded, Region, Value, Warp, mask_of

_MOST_RUNS = 3
_HARMLESS_CALLS = ("vprintf", "malloc", "free")

# For each warp that takes part, its number and the events to add.
_Additions = Sequence[tuple[int, Folded]]


def _content(value: Lanes) -> Hashable:
    return value.bits.shape, value.bits.tobytes(), value.known.shape, value.known.tobytes()


class _Recorder(Observer):
    def __init__(self, start: Start, region_of: Callable[[Action], Region], reach: int) -> None:
        super().__init__(Memo())
        self.reach = reach
        self._start, self._region_of, self._maps = start, region_of, TensorMaps(start)
        self._shape = (prod(start.cluster), start.launch.warps, WARP_SIZE)
        self.warps: list[list[Event | Fold]] = [[] for _ in range(prod(self._shape[:2]))]
        # The instructions with no probe that open each segment, or follow each action.
        self._runs: dict[Segment | Action, tuple[Instruction, ...]] = {}
        self._by_content: dict[Hashable, _Additions] = {}

    def restart(self) -> None:
        """For another run. What has been decoded is kept, since blocks mostly do the same."""
        self._maps = TensorMaps(self._start)
        self.memo.known.clear()
        for events in self.warps:
            events.clear()

    def enter(self, segment: Segment, present: Lanes, endless: str) -> None:
        key = (segment, _content(present), endless)
        if (found := self._by_content.get(key)) is None:
            self._cut(segment)
            found = self._by_content[key] = [
                (warp, self._run(segment, present, warp, endless))
                for warp in self._taking_part(present)
            ]
        self._add(found)

    def observe(self, action: Action, path: Path, enabled: Lanes, endless: str) -> None:
        if action.probe is None:
            return
        values = (path.present, enabled, *[read(path.values) for read in action.probe.readers])
        key = (action, endless, self._maps.version, *values)
        if action.instruction.mnemonic == "tensormap":  # decoding it is what builds the map
            found: _Additions | None = self._decoded(action, endless, *values)
        elif (found := self.memo.known.get(key)) is None:
            content = (*key[:3], *map(_content, values))
            if (found := self._by_content.get(content)) is None:
                found = self._by_content[content] = self._decoded(action, endless, *values)
            self.memo.remember(key, found, 0)
        self._add(found or [])

    def repeat(self, effects: Sequence[Any], times: NDArray[np.int64]) -> None:
        period: list[list[Event | Fold]] = [[] for _ in self.warps]
        for warp, events in chain.from_iterable(effects):
            period[warp] += events
        each_warp = np.repeat(times, self._shape[1]).tolist()
        self._add([(warp, [Fold(x, each_warp[warp])]) for warp, x in enumerate(period) if x])

    def _add(self, additions: _Additions) -> None:
        for warp, events in additions:
            self.warps[warp] += events
        if self.effects is not None:
            self.effects.append(additions)

    def _cut(self, segment: Segment) -> None:
        code, first = segment.every.function.instructions, segment.every.indices[0]
        owner: Segment | Action = segment
        for action in (each for each in segment.actions if each.probe):
            self._runs[owner] = code[first : action.site.indices[0]]
            owner, first = action, action.site.indices[0] + 1
        self._runs[owner] = code[first : segment.every.indices[-1] + 1]

    def _in_warps(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, self._shape).reshape(-1, WARP_SIZE)

    def _taking_part(self, present: Lanes) -> list[int]:
        return [int(each) for each in np.flatnonzero(self._in_warps(present.possible).any(axis=1))]

    def _doubt(self, predicate: Lanes, warp: int, endless: str) -> str:
        sure = predicate.known is ALL or self._in_warps(predicate.known)[warp].all()
        return endless or ("" if sure else predicate.cause or "data")

    def _run(self, owner: Segment | Action, present: Lanes, warp: int, endless: str) -> list[Event]:
        if not self._runs[owner]:
            return []
        running = mask_of(self._in_warps(present.possible)[warp])
        return [Event(self._runs[owner], running, None, self._doubt(present, warp, endless))]

    def _decoded(
        self, action: Action, endless: str, present: Lanes, enabled: Lanes, *operands: Lanes
    ) -> _Additions:
        assert action.probe is not None
        found, own, running = [], (action.instruction,), self._in_warps(enabled.possible)
        spread = [(self._in_warps(x.bits), self._in_warps(x.known), x.cause) for x in operands]
        for number in self._taking_part(present):
            rank, within = divmod(number, self._shape[1])
            warp = Warp(
                self._start, self._maps, rank, within, running[number], self._region_of(action)
            )
            values = [Value(bits[number], known[number], cause) for bits, known, cause in spread]
            decoded = list(action.probe.evaluate(warp, values)) if warp.lanes.any() else []
            mask, doubt = mask_of(warp.lanes), self._doubt(enabled, number, endless)
            operations = [*((mask, each) for each in warp.faults), *decoded] or [(mask, None)]
            events = [
                Event(own, each, operation, doubt, continued=place > 0)
                for place, (each, operation) in enumerate(operations)
            ]
            found.append((number, events + self._run(action, present, number, endless)))
        return found


class Tracer:
    """Traces clusters of one launch. Raises InputError if the launch does not fit the kernel.

    `functions` are those that the kernel may call. `registers` is what each thread starts with.
    SASS needs its `cubin`.
    """

    most_events: int | None = None  # if given, steady loops are cut to leave about that many

    def __init__(
        self,
        flow: Flow,
        functions: Iterable[Function],
        launch: Launch,
        registers: int | None = None,
        step_limit: int = STEP_LIMIT,
        cubin: Cubin | None = None,
    ) -> None:
        functions = list(functions)
        in_ptx = flow.function.isa == "ptx"
        self._callable = {each.name for each in functions if in_ptx}
        self._sass = None if in_ptx else Watches(flow)
        self._flows: dict[Action, Flow] = {}
        self.program, self.start = prepared(flow, functions, launch, self._prepare, cubin)
        self.registers, self.step_limit = registers, step_limit
        routines = [each.function for each in self.program.routines.values()]
        declared = [*flow.function.module_variables, *(v for x in routines for v in x.variables)]
        self.regions = {
            each.name: self._extent(each) for each in declared if each.space == "shared"
        }
        self._action_regions: dict[Action, Region] = {}
        reach = SKIPPING_REACH if self.most_events else 1
        self._recorder = _Recorder(self.start, self._region_of, reach)
        self.steps = 0  # that the machine has taken, or skipped

    def cluster_of(self, block: int) -> tuple[int, ...]:
        """The blocks of its cluster, by rank."""
        grid, sizes = self.start.launch.grid, self.start.cluster
        place = (block % grid[0], block // grid[0] % grid[1], block // (grid[0] * grid[1]))
        x, y, z = (
            range(at - at % size, at - at % size + size)
            for at, size in zip(place, sizes, strict=True)
        )
        return tuple(i + grid[0] * (j + grid[1] * k) for k, j, i in product(z, y, x))

    def trace(self, block: int = 0) -> Trace:
        blocks, launch = self.cluster_of(block), self.start.launch
        shape = (len(blocks), launch.warps, self.start.shared_end)
        memory = ClusterMemory(*shape, None) if self.program.follows_shared else None
        try:
            warps, scales = self._record(blocks, memory)
            for _ in range(_MOST_RUNS - 1):
                if memory and memory.missed_a_value:
                    memory = ClusterMemory(*shape, memory)
                    warps, scales = self._record(blocks, memory)
        except RaceError:
            warps, scales = self._record(blocks, None)
        assumptions = tuple(self._assumptions(warps))
        return Trace(blocks, warps, launch.threads, self.registers, assumptions, scales)

    def fixed_values(self, blocks: Sequence[int]) -> dict[str, Lanes]:
        """As on the hardware, a shared variable's address holds its block's rank."""
        fixed = self.start.values_in(np.array(blocks, np.uint64))
        own = fixed["%cluster_ctarank"].bits << np.uint64(RANK_BIT)
        return fixed | {name: lanes(fixed[name].bits + own) for name in self.regions}

    def _record(
        self, blocks: Sequence[int], memory: ClusterMemory | None
    ) -> tuple[list[list[Event]], list[Scales]]:
        recorder, fixed = self._recorder, self.fixed_values(blocks)
        recorder.restart()
        machine = Machine(self.program, self.start, fixed, recorder, self.step_limit, memory)
        ending: Operation = Exit()
        try:
            machine.run()
        except StepLimitError:
            ending = Unknown(f"the limit of {self.step_limit:,} steps was met", True)
        self.steps += machine.steps + machine.skipped
        last = self.program.entry.function.instructions[-1:]
        kept = cuts_for(recorder.warps, self.most_events) if self.most_events else {}
        warps = [written_out(each, kept) for each in recorder.warps]
        for events in warps:
            events.append(Event(events[-1].instructions[-1:] if events else last, 0, ending))
        return warps, list(map(scales_of, recorder.warps, repeat(kept), warps))

    def _assumptions(self, warps: list[list[Event]]) -> Iterator[str]:
        opcodes = [each for x in self.program.routines.values() for each in x.function.opcodes]
        classes = set().union(*(classes_of(isa_of(each), each) for each in opcodes))
        if "tiled-copy" in classes and infer_sizes(warps):
            yield (
                "the launch does not describe every tensor map, so TMA loads were taken to bring "
                "the bytes that their barriers expect"
            )
        if "takes-work" in classes:
            yield "no block was traced as taking over another's work through clusterlaunchcontrol"

    def _prepare(self, action: Action, flow: Flow) -> None:
        self._flows[action], call = flow, action.call
        if action.aborts:
            action.probe = Probe((), (), _stops(Unknown("it aborts the kernel", False)))
        elif call and call.helper is None and call.name not in (*self._callable, *_HARMLESS_CALLS):
            action.probe = Probe(
                (), (), _stops(Unknown("the code that it calls is not here", True))
            )
        elif watch := self._sass.of(action) if self._sass else watch_of(action, flow):
            decode, operands = watch
            split = [without_offset(each) for each in operands]
            bases, offsets = [each for each, _ in split], [offset for _, offset in split]

            def evaluate(warp: Warp, values: Sequence[Value]) -> Decoded:
                pairs = zip(values, offsets, strict=True)
                return decode(
                    warp, [x._replace(bits=x.bits + constant(by).bits) for x, by in pairs]
                )

            reads = tuple(name for each in bases for name in names_in(each))
            action.probe = Probe(reads, tuple(map(reader, bases)), evaluate)

    def _extent(self, variable: Variable) -> Region:
        first = self.start.values[variable.name].uniform or 0
        if variable.size is None:
            return Region("the launch's dynamic shared memory", first, self.start.shared_end)
        return Region(variable.name, first, first + variable.size)

    def _region_of(self, action: Action) -> Region:
        """The variable that a plain access goes through, if that is clear; else all of them."""
        if action not in self._action_regions:
            regions = set(self.regions.values())
            if len(regions) > 1 and action.access and action.access.kind != "bulk":
                names = variables_behind(action, self._flows[action]) & self.regions.keys()
                regions = {self.regions[name] for name in names} or regions
            unnamed = self.start.shared_first if self._sass else self.start.shared_end
            first = min((each.first for each in regions), default=unnamed)
            whole = Region("the block's shared memory", first, self.start.shared_end)
            self._action_regions[action] = regions.pop() if len(regions) == 1 else whole
        return self._action_regions[action]


def _stops(unknown: Unknown) -> Callable[[Warp, Sequence[Value]], Decoded]:
    return lambda warp, values: [(mask_of(warp.lanes), unknown)]
