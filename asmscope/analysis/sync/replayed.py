"""A kernel's launch, traced and replayed: its hand-offs, and the waits that never end."""

from dataclasses import replace
from functools import cached_property
from math import prod

from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.results import Extent, HandOff, Hazard, Involved
from asmscope.core.errors import InputError
from asmscope.core.launch import WARP_SIZE
from asmscope.flow.sync.barriers import Barrier, Handoff
from asmscope.isa.model import Function, Instruction, SourceLine
from asmscope.simulate.accesses import TENSOR_COLUMNS
from asmscope.simulate.launch import STEP_LIMIT
from asmscope.simulate.replay.driver import Replay
from asmscope.simulate.replay.log import BarrierName, Log, Phase
from asmscope.simulate.trace.events import Trace
from asmscope.simulate.trace.footprints import TENSOR_LANES, Footprint
from asmscope.simulate.trace.recorder import Tracer
from asmscope.verify import hazards
from asmscope.verify.cluster import hazard_of

_SM_REGISTERS = 65536
_REGISTER_STEP = 8
_MOST_REGISTERS = 256


def _allotted(registers: int | None) -> int | None:
    return registers and -(-registers // _REGISTER_STEP) * _REGISTER_STEP


def _starting_registers(subject: Subject) -> int | None:
    """None where `setmaxnreg` does nothing, or it is not known what it starts from."""
    ptx, launch = subject.ptx, subject.launch
    if not (ptx and launch and ptx.count("setmaxnreg")):
        return None
    if subject.resources:
        dropped = subject.sass and not subject.sass.count("setmaxnreg")
        return None if dropped else _allotted(subject.resources.registers)
    directives = ptx.directives
    if "maxnreg" in directives:
        return _allotted(directives["maxnreg"][0])
    threads = directives.get("reqntid") or directives.get("maxntid")
    if not threads or "minnctapersm" not in directives:
        return None
    warps = -(-prod(threads) // WARP_SIZE) * directives["minnctapersm"][0]
    share = _SM_REGISTERS // (WARP_SIZE * 4 * -(-warps // 4))
    return min(share // _REGISTER_STEP * _REGISTER_STEP, _MOST_REGISTERS)


class Replayed:
    """Of the PTX, or else of the machine code.

    Raises InputError, whose message is the cause alone, if the launch cannot be traced.
    """

    def __init__(self, subject: Subject, step_limit: int = STEP_LIMIT) -> None:
        found = subject.in_isa("ptx") or (subject.in_isa("sass") if subject.cubin else None)
        if not subject.entry:
            raise InputError("a device function is not launched")
        if found is None:
            raise InputError("there is no PTX")
        if (launch := subject.launch) is None:
            raise InputError("its launch is not known: give one with --launch FILE")
        flow, listing = found
        if not flow.function.instructions:
            raise InputError("it has no instructions")
        self.subject, self.flow, self.functions = subject, flow, listing.functions
        registers = _starting_registers(subject)
        self.tracer = Tracer(flow, self.functions, launch, registers, step_limit, subject.cubin)
        self.first_trace: Trace | None = None  # if a check has recorded it already

    @cached_property
    def log(self) -> Log:
        """Of the first block's cluster."""
        return Replay(self.first_trace or self.tracer.trace(0)).finish()

    def machine_code_tracer(self) -> Tracer | None:
        subject = self.subject
        if not (subject.cubin and subject.sass_flow):
            return None
        launch, limit = self.tracer.start.launch, self.tracer.step_limit
        try:
            return Tracer(subject.sass_flow, (), launch, None, limit, subject.cubin)
        except InputError:
            return None

    def depth_of(self, instruction: Instruction) -> int:
        """How many of the kernel's work loops are around it."""
        function, index = self._places[instruction]
        return len(self.flow.loops_around(index)) if function is self.flow.function else 0

    def source_of(self, instruction: Instruction) -> SourceLine | None:
        function, index = self._places[instruction]
        location = self.subject.line_map_of(function).ptx_location(index)
        return location and location.own

    @cached_property
    def _places(self) -> dict[Instruction, tuple[Function, int]]:
        functions = (each.function for each in self.tracer.program.routines.values())
        return {each: (x, index) for x in functions for index, each in enumerate(x.instructions)}

    def described(self, hazard: hazards.Hazard) -> Hazard:
        involved = tuple(map(self._involved, hazard.parties))
        return Hazard(
            kind=hazard.kind,
            lines=tuple(each.line for each in involved if each.line),
            reason=hazard.reason,
            fix=hazard.fix,
            instructions=involved,
            extent=self._extent(hazard.overlap) if hazard.overlap else None,
        )

    def _involved(self, party: hazards.Party) -> Involved:
        instruction, line_map = party.instruction, self.subject.line_map
        in_ptx: Instruction | None = instruction
        if instruction.isa == "sass":
            assert self.subject.sass is not None
            origin = line_map.origin(self.subject.sass.instructions.index(instruction))
            in_ptx = None if origin is None else self.flow.function.instructions[origin]
        source = self.source_of(in_ptx) if in_ptx else None
        return Involved(
            line=in_ptx.span.line if in_ptx else None,
            address=instruction.address,
            opcode=instruction.opcode,
            source_file=source and source.file,
            source_line=source and source.line,
            block=party.block,
            warp=party.warp,
            pass_number=party.pass_number,
        )

    def _variable_at(self, address: int) -> tuple[str, int]:
        for name, region in self.tracer.regions.items():
            if region.first <= address < region.end:
                return name, address - region.first
        return "shared", address

    def _extent(self, touched: Footprint) -> Extent:
        if touched.memory == "tensor":
            first, last = (at // TENSOR_LANES for at in (touched.first, touched.end - 1))
            base = first - first % TENSOR_COLUMNS
            return Extent(
                memory="tensor memory", unit="columns", first=first - base, last=last - base
            )
        name, first = self._variable_at(touched.first)
        return Extent(
            memory=name, unit="bytes", first=first, last=first + touched.bits.bit_length() - 1
        )

    @cached_property
    def handoffs(self) -> dict[Handoff, int] | None:
        """How often the first block makes each. None if the replay did not reach its end."""
        if self.log.cut_short or any(each.kind == "hang" for each in self.log.faults):
            return None
        found: dict[tuple[str, str, int], tuple[set[BarrierName], set[int], set[Phase]]] = {}
        for phase in self.log.phases:
            for producer, consumer, signal, wait in self._crossings(phase):
                names, signals, phases = found.setdefault(
                    (producer, consumer, wait), (set(), set(), set())
                )
                names.add(phase.barrier)
                signals.add(signal)
                phases.add(phase)
        # A peeled first pass and the loop after it wait on one ring of barriers.
        rings: dict[Handoff, set[Phase]] = {}
        for (producer, consumer, wait), (names, signals, phases) in found.items():
            barrier, waits = self._barrier(names), {wait}
            for other in [x for x in rings if (x.producer, x.consumer) == (producer, consumer)]:
                same_variable = other.barrier.variable == barrier.variable
                if other.barrier.overlaps(barrier) or (
                    same_variable and signals == {*other.signals}
                ):
                    barrier = replace(barrier, places=barrier.places | other.barrier.places)
                    signals, waits, phases = (
                        signals | {*other.signals},
                        waits | {*other.waits},
                        phases | rings.pop(other),
                    )
            rings[
                Handoff(producer, consumer, barrier, tuple(sorted(signals)), tuple(sorted(waits)))
            ] = phases
        return {
            x: len(rings[x]) for x in sorted(rings, key=lambda each: (each.signals, each.waits))
        }

    def _crossings(self, phase: Phase) -> set[tuple[str, str, int, int]]:
        """A barrier that three roles wait at, or that they run together, is a meeting."""
        size, kernel = self.log.trace.warps_per_block, self.flow.function
        roles = {warp: role.name for role in self.flow.roles for warp in role.warps or ()}
        signals, waits = (
            {
                (roles[each.warp % size], index)
                for each in moments
                for function, index in [self._places[each.event.instruction]]
                if function is kernel and each.event.lanes and each.warp % size in roles
            }
            for moments in (phase.signals, phase.waits)
        )
        is_meeting = signals == waits and len({role for role, _ in waits}) > 2
        if is_meeting or phase.barrier.kind == "cluster" or phase.barrier.place.block:
            return set()
        return {(a, b, x, y) for a, x in signals for b, y in waits if a != b and x != y}

    def _barrier(self, names: set[BarrierName]) -> Barrier:
        addresses = sorted(each.place.address for each in names)
        if next(iter(names)).kind == "named":
            return Barrier("named", None, frozenset(addresses))
        variable, first = self._variable_at(addresses[0])
        return Barrier("mbarrier", variable, frozenset(x - addresses[0] + first for x in addresses))


def replayed_of(subject: Subject) -> Replayed | str:
    """Made once for each Subject; or why there is none."""
    kept: dict[str, Replayed | str] = vars(subject)
    if "replayed" not in kept:
        try:
            kept["replayed"] = Replayed(subject, STEP_LIMIT // 4)
        except InputError as error:
            kept["replayed"] = str(error)
    return kept["replayed"]


def bad_waits(subject: Subject) -> tuple[Hazard, ...]:
    """Plain block barriers cannot hang, so a kernel that has no others is not replayed."""
    listing = subject.ptx_listing or subject.sass_listing
    code = (each for x in (listing.functions if listing else ()) for each in x.instructions)
    if not any(map(_can_hang, code)) or isinstance(replayed := replayed_of(subject), str):
        return ()
    faults = (each for each in replayed.log.faults if each.kind in ("hang", "schedule", "barrier"))
    return tuple(replayed.described(hazard_of(each, replayed.log.trace)) for each in faults)


def _can_hang(instruction: Instruction) -> bool:
    counted = "bar.sync" in instruction.classes and len(instruction.sources) > 1
    return counted or bool(instruction.classes & {"mbarrier-poll", "barrier.cluster", "setmaxnreg"})


def handoffs_of(subject: Subject) -> dict[Handoff, int | None]:
    """From a replay where there is one, with how often each is made; else from the code alone."""
    flow = subject.ptx_flow or subject.sass_flow
    if not (flow and flow.specialised):
        return {}
    replayed = replayed_of(subject)
    found = None if isinstance(replayed, str) else replayed.handoffs
    return dict.fromkeys(flow.handoffs) if found is None else dict(found)


def described_handoffs(subject: Subject) -> tuple[HandOff, ...]:
    function = subject.ptx or subject.sass
    code = function.instructions if function else ()
    return tuple(
        HandOff(
            producer=each.producer,
            consumer=each.consumer,
            barrier=str(each.barrier),
            signal_lines=tuple(code[index].span.line for index in each.signals),
            wait_lines=tuple(code[index].span.line for index in each.waits),
            times=times,
        )
        for each, times in handoffs_of(subject).items()
    )
