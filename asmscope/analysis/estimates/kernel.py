"""One kernel's estimate: its time with a range, what limits it, and where its warps spend it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import cast

from asmscope.analysis.estimates.results import (
    Activity,
    KernelEstimate,
    Limit,
    LoopEstimate,
    RoleEstimate,
    Timeline,
    TimeParts,
    Track,
    Unit,
    WaitEstimate,
)
from asmscope.analysis.findings.finding import Finding
from asmscope.analysis.kernel.demand import AT_WORK, occupancy_of
from asmscope.analysis.kernel.tensor_memory import tensor_memory_columns
from asmscope.analysis.subject import Subject
from asmscope.core.arch import runs_on
from asmscope.core.errors import InputError
from asmscope.core.gpus import Gpu
from asmscope.core.multiprocessor import tensor_memory_of
from asmscope.core.text import base_name
from asmscope.estimate.breakdown import Breakdown, LoopTime, Stretch
from asmscope.estimate.doubts import MODEL_ERROR, doubts_of
from asmscope.estimate.hardware import hardware_of
from asmscope.estimate.launch import Residence, record, time_launch

_BUSY = 0.6  # with no unit busier, latency is the limit
_MOST_WAITS = 12
_TIMELINE_PASSES = 2
_LEAST_DRAWN = 0.25  # of the main loop's time
_MOST_TRACKS = 4
_WARPGROUP = 4


def rounded(value: float) -> float:
    """To four digits: the model knows fewer."""
    return float(f"{value:.4g}")


def _percentages(loads: Mapping[str, float]) -> dict[Unit, float]:
    busiest = sorted(loads.items(), key=lambda each: -each[1])
    return {cast(Unit, unit): round(100 * load, 1) for unit, load in busiest if load >= 0.005}


def _residence(subject: Subject, gpu: Gpu) -> Residence:
    if subject.launch is None:
        raise InputError("its launch is not known: give one with --launch")
    if subject.resources is None:
        raise InputError("there is no cubin: give one, or make it with --assemble")
    if not runs_on(str(subject.arch), gpu.arch):
        raise InputError(f"it was built for {subject.arch}, and the {gpu.name} is {gpu.arch}")
    fit = occupancy_of(subject, gpu, AT_WORK)
    if not fit.blocks:
        raise InputError(f"it cannot launch: {fit.reason}")
    blocks = fit.blocks
    if (most := tensor_memory_of(gpu.arch)) and (columns := tensor_memory_columns(subject)):
        blocks = min(blocks, most // columns)
    return Residence(blocks, fit.carveout_bytes or 0, subject.resources.stack_bytes or 0)


class Estimated:
    """Raises InputError if there is nothing to estimate from.

    A kernel that `follows` another costs less to launch, and finds the `warm` tensors in L2.
    """

    def __init__(
        self, subject: Subject, gpu: Gpu, follows: bool = False, warm: Collection[str] = ()
    ) -> None:
        residence, hardware = _residence(subject, gpu), hardware_of(gpu)
        flow, launch = subject.sass_flow, subject.launch
        if flow is None or launch is None:
            raise InputError(subject.code.why_no_sass or "its machine code could not be read")
        self._subject, self._flow, self._launch = subject, flow, launch
        recording = record(flow, launch, subject.cubin, residence, hardware, warm)
        self.timing = time_launch(recording, hardware)
        self._breakdown, self._doubts = Breakdown(self.timing), doubts_of(self.timing)
        self._launch_us = hardware.next_launch_us if follows else hardware.launch_us

    @property
    def time_us(self) -> float | None:
        known = all(each.later for each in self._doubts)
        return self._launch_us + self.timing.us if known else None

    def cost_us(self, indices: Iterable[int]) -> float | None:
        """The part of the time that warps spend at these SASS instructions, or waiting for them.

        Removing them may save less, where other work was hidden behind them.
        """
        if self.time_us is None:
            return None
        return self.timing.us * sum(self._shares[each] for each in set(indices))

    def cost_of(self, finding: Finding) -> float | None:
        """None for a finding that names no instruction of the machine code."""
        place, lines = finding.place, self._subject.line_map
        made = (at for index in place.indices for at in lines.made_from(index))
        indices = list(place.indices if place.isa == "sass" else made)
        cost = self.cost_us(indices) if indices else None
        return cost and rounded(cost)

    def between_us(self, start: str = "mma", end: str = "exp") -> float | None:
        """The part of the time that passes between two classes of instruction, at most."""
        cycles = self._breakdown.between(start, end) if self.time_us else None
        life = max(self._breakdown.life(warps) for warps in self._roles.values())
        return None if cycles is None else self.timing.us * cycles / life

    def summary(self, in_detail: bool = True) -> KernelEstimate:
        timing, doubts, name = self.timing, self._doubts, self._subject.name
        least = self._launch_us + timing.us / prod(each.sooner for each in doubts)
        if (time := self.time_us) is None:
            reason = next(each.text for each in doubts if not each.later)
            return KernelEstimate(
                name=name, reason=reason, at_least_us=rounded(least / MODEL_ERROR)
            )
        most = self._launch_us + timing.us * prod(each.later or 1 for each in doubts)
        recording = timing.recording
        found = KernelEstimate(
            name=name,
            time_us=rounded(time),
            range_us=(rounded(least / MODEL_ERROR), rounded(most * MODEL_ERROR)),
            limit=self._limit(),
            assumptions=tuple(each.text for each in doubts),
            clock_mhz=round(timing.mhz),
            resident_blocks=recording.resident,
            waves=rounded(self._launch.blocks / (recording.sms * recording.resident)),
            dram_bytes=round(timing.dram_bytes),
            l2_bytes=round(timing.l2_bytes),
            loads=_percentages(timing.loads),
        )
        if not in_detail:
            return found
        window = self.between_us()
        details = {
            "parts": self._parts(),
            "window_us": window and rounded(window),
            "roles": tuple(map(self._role, self._roles)),
            "timeline": self._timeline(),
        }
        return found.model_copy(update=details)

    def _limit(self) -> Limit:
        if self.timing.us < self._launch_us:
            return "launch"
        unit, load = max(self.timing.loads.items(), key=lambda each: each[1])
        return cast(Unit, unit) if load >= _BUSY else "latency"

    @cached_property
    def _roles(self) -> dict[str, Sequence[int]]:
        every = range(self._launch.warps)
        roles: dict[str, Sequence[int]] = {
            role.name: warps
            for role in self._flow.roles
            if role.name != "idle" and (warps := [x for x in role.warps or () if x in every])
        }
        return roles if len(roles) > 1 else {"all": every}

    @cached_property
    def _loops(self) -> dict[str, list[LoopTime]]:
        return {name: list(self._breakdown.loops(warps)) for name, warps in self._roles.items()}

    @cached_property
    def _main(self) -> tuple[str, LoopTime] | None:
        return _chief([(name, each) for name, found in self._loops.items() for each in found])

    @property
    def _steadiest(self) -> tuple[str, LoopTime] | None:
        """A pass of an outer loop is a whole tile or stage, so a busy inner loop is drawn."""
        loops = [(name, each) for name, found in self._loops.items() for each in found]
        outer = {around for _, each in loops for around in each.loop.nest[:-1]}
        least = _LEAST_DRAWN * self._main[1].cycles if self._main else 0
        inner = [x for x in loops if x[1].loop not in outer and x[1].cycles >= least]
        return _chief([x for x in inner if x[1].passes > _TIMELINE_PASSES]) or self._main

    @cached_property
    def _shares(self) -> list[float]:
        """Of a role's life, for the role to which each instruction means most."""
        breakdown = self._breakdown
        life = max(map(breakdown.life, self._roles.values()))
        each_role = map(breakdown.by_instruction, self._roles.values())
        return [max(cycles) / life for cycles in zip(*each_role, strict=True)]

    def _parts(self) -> TimeParts:
        life = max(map(self._breakdown.life, self._roles.values()))
        in_loop = self.timing.us * min(self._main[1].cycles / life, 1) if self._main else 0
        return TimeParts(
            launch_us=self._launch_us,
            main_loop_us=rounded(in_loop),
            rest_us=rounded(self.timing.us - in_loop),
        )

    def _source(self, index: int) -> str | None:
        source = self._flow.function.instructions[index].source
        return source and f"{base_name(source.file)}:{source.line}"

    def _role(self, name: str) -> RoleEstimate:
        warps, code = self._roles[name], self._flow.function.instructions
        life = self._breakdown.life(warps)
        by_line: dict[tuple[object, str], list[tuple[float, int]]] = defaultdict(list)
        for (index, cause), cycles in self._breakdown.waits(warps).items():
            by_line[self._source(index) or index, cause].append((cycles, index))
        waits = [
            WaitEstimate(
                cause=cause,
                source=self._source(index := max(parts)[1]),
                line=code[index].span.line,
                opcode=code[index].opcode,
                percent=round(100 * sum(cycles for cycles, _ in parts) / life, 1),
            )
            for (_, cause), parts in by_line.items()
        ]
        loops = (
            LoopEstimate(
                name=each.loop.name,
                source=self._source(each.loop.last),
                passes=rounded(each.passes),
                cycles_per_pass=rounded(each.cycles / each.passes),
                percent=round(100 * each.cycles / life, 1),
                loads=_percentages(each.loads),
            )
            for each in self._loops[name]
        )
        longest = sorted((x for x in waits if x.percent >= 1), key=lambda each: -each.percent)
        return RoleEstimate(
            name=name, warps=tuple(warps), loops=tuple(loops), waits=tuple(longest[:_MOST_WAITS])
        )

    def _timeline(self) -> Timeline | None:
        if (steadiest := self._steadiest) is None:
            return None
        role, main = steadiest
        span = self._breakdown.steady_span(main.loop, self._roles[role][0], _TIMELINE_PASSES)
        if span is None:
            return None
        return Timeline(
            loop=main.loop.name,
            passes=_TIMELINE_PASSES,
            cycles=rounded(span[1] - span[0]),
            tracks=tuple(self._tracks(span)),
        )

    def _tracks(self, span: tuple[float, float]) -> Iterator[Track]:
        """For the first warp of each role, and of each of its other warpgroups."""

        def track(name: str, stretches: list[Stretch]) -> Track:
            activities = (
                Activity(start=round(start), end=round(end), what=what, source=self._source(index))
                for start, end, what, index in stretches
            )
            return Track(name=name, activities=tuple(activities))

        for role, warps in self._roles.items():
            for warp in warps[::_WARPGROUP][:_MOST_TRACKS]:
                name = f"warp {warp}" + (f" ({role})" if len(self._roles) > 1 else "")
                yield track(name, self._breakdown.stretches(warp, span))
                if mmas := self._breakdown.multiplying(warp, span):
                    yield track(f"MMAs of warp {warp}", mmas)


def _chief(loops: Sequence[tuple[str, LoopTime]]) -> tuple[str, LoopTime] | None:
    """Of loops that take about as long, as a producer's and a consumer's do, the busiest."""
    longest = max((each.cycles for _, each in loops), default=0)
    long = (pair for pair in loops if pair[1].cycles >= 0.8 * longest)
    return max(long, key=lambda x: (x[1].loads.get("tensor", 0), x[1].passes), default=None)
