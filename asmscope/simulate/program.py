"""Decodes functions for the machine, keeping only what its observer depends on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import Any

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.flow.values.definitions import Definition
from asmscope.flow.values.lanes.bind import Jump, guard_of, jump_of, step_of
from asmscope.flow.values.lanes.step import Reader, Step, names_in, reader, unknown_step, where_is
from asmscope.flow.values.lanes.values import constant
from asmscope.isa.model import (
    Function,
    Group,
    Immediate,
    Instruction,
    Label,
    Operand,
    Symbol,
    Variable,
)
from asmscope.isa.sass.registers import CALLER_SAVED, is_uniform
from asmscope.simulate.accesses import COLUMNS_A_UNIT, TENSOR_COLUMNS, Access, access_of, side_store
from asmscope.simulate.parameters import indirect_step, parameter_step
from asmscope.simulate.routes import Routes
from asmscope.simulate.stack import Stack
from asmscope.simulate.start import byte_name
from asmscope.simulate.tally import Site


@dataclass(frozen=True)
class Call:
    """`name` is None for a call through a pointer."""

    name: str | None
    arguments: tuple[Operand, ...]
    results: tuple[Operand, ...]
    helper: int | None = None  # the first block of a routine within the same SASS function


@dataclass(frozen=True)
class Probe:
    """The operands that an observer needs of an instruction, and what it makes of their values."""

    reads: tuple[str, ...]
    readers: tuple[Reader, ...]
    evaluate: Callable[..., Any]
    places: tuple[int, ...] = ()  # the operands that cost the same if moved by whole cache lines


@dataclass(eq=False)
class Action:
    """What the machine does for one instruction."""

    instruction: Instruction
    site: Site
    step: Step
    access: Access | None
    guard: Reader | None
    repeats: bool  # it is in a loop, so remembering its results can pay
    call: Call | None = None
    jump: Jump | None = None
    aborts: bool = False  # it ends the whole launch
    # The uniform registers that it writes under a lane's guard: any lane writes them for all.
    warp_wide: tuple[str, ...] = ()
    probe: Probe | None = None
    computes: bool = False
    shares: bool = False  # it loads or changes shared memory whose contents are followed
    # SASS edits a tensor map with plain loads and stores, which a copy would seem to race with.
    only_scalars: bool = False

    @cached_property
    def shared(self) -> list[str]:
        """The names that following its access to shared memory looks up."""
        access = self.access
        operands = (access.address, *(access.data if access.writes else ())) if access else ()
        return [name for each in operands for name in names_in(each)]


_FIELDS = attrgetter(*(each.name for each in fields(Action)))  # far quicker than `copy`
# Gives an action its probe. It may also replace the step.
Prepare = Callable[[Action, Flow], None]


@dataclass(eq=False)
class Segment:
    """A block, cut after each call, barrier and reunion: lanes that start it all reach its end."""

    block: int
    every: Site
    unguarded: Site
    last: Action
    actions: list[Action]
    ends_block: bool
    reunites: bool = True  # lanes of one warp that come by different ways run it together


@dataclass(eq=False)
class Routine:
    function: Function
    routes: Routes
    segments: list[Segment] = field(default_factory=list)
    starts: dict[int, int] = field(default_factory=dict)  # each block's first segment
    needed: set[str] = field(default_factory=set)

    @cached_property
    def returns(self) -> set[str]:
        results = self.function.returns
        return {each.name for each in results} | {
            byte_name(each.name, at) for each in results for at in range(each.size or 0)
        }

    @cached_property
    def half_set(self) -> set[str]:
        """ptxas merges a 16-bit value into a register that was never set, and ignores the rest."""
        actions = (each for segment in self.segments for each in segment.actions if each.computes)
        merges = (each for each in actions if "merges-bytes" in each.instruction.classes)
        names = {name for each in merges for name in each.step.reads}
        return names & self.live[0] if names else names

    def written_in(self, loop: Loop) -> set[str]:
        graph = self.routes.graph
        called = (graph.blocks[each].callee for each in loop.blocks)
        blocks = loop.blocks.union(*(graph.helpers[x].blocks for x in called if x is not None))
        return {
            name
            for segment in self.segments
            if segment.block in blocks
            for action in segment.actions
            for name in action.step.writes
        }

    @cached_property
    def live(self) -> list[set[str]]:
        """For each segment, the names whose values at its start may yet be read."""
        live: list[set[str]] = [set() for _ in self.segments]
        graph, changed = self.routes.graph, True
        following = [list(each) for each in graph.successors]
        for block in graph.blocks:
            if block.callee is not None:
                following[block.number].append(block.callee)
                for returning in graph.helpers[block.callee].returns:
                    following[returning] += block.successors
        effects = list(map(_read_and_written, self.segments))
        while changed:
            changed = False
            for number, segment in reversed(list(enumerate(self.segments))):
                blocks = following[segment.block]
                after = (
                    [self.starts[each] for each in blocks] if segment.ends_block else [number + 1]
                )
                read, written = effects[number]
                names = self.returns.union(*(live[each] for each in after)) - written | read
                changed |= names != live[number]
                live[number] = names
        return live


def _read_and_written(segment: Segment) -> tuple[set[str], set[str]]:
    """What it reads before it writes it, and what it is sure to write."""
    read, written = set(_reads(segment.last)), set[str]()
    for action in reversed(segment.actions):
        writes = () if action.guard else action.step.writes
        read.difference_update(writes)
        read.update(_reads(action))
        written.update(writes)
    return read, written


def _reads(action: Action) -> list[str]:
    """The names that the machine looks up for this action, as far as it is wanted so far."""
    probed = action.probe.reads if action.probe else ()
    names = [*(names_in(guard_of(action.instruction)) if action.guard else ()), *probed]
    if action.computes or action.call:
        names += action.step.reads
    if action.jump:
        names += action.jump.reads
    return names + action.shared if action.shares else names


def _allocation_step(flow: Flow, index: int) -> Step:
    """Tensor memory is found at once, at the made-up address that PTX's allocation would get."""
    code = flow.function.instructions
    tries = (at for at in range(index) if "tmem-find" in code[at].classes)
    earlier = sum(not ((loop := flow.loop_of(at)) and loop.kind == "spin") for at in tries)
    found = constant(earlier * TENSOR_COLUMNS // COLUMNS_A_UNIT), constant(1)
    results = [found["P" in each] for each in code[index].writes]
    return Step(code[index].writes, (), lambda values, present: results)


def _call_of(instruction: Instruction, helper: int | None, external: str | None) -> Call:
    if instruction.isa == "sass":
        named = (str(each) for each in instruction.operands if isinstance(each, Label | Symbol))
        return Call(next(named, external), (), (), helper)
    operands = list(instruction.operands)
    results = operands.pop(0) if operands and isinstance(operands[0], Group) else None
    target, arguments, *_ = *operands, None, None
    return Call(
        target.name if isinstance(target, Symbol) else None,
        arguments.items if isinstance(arguments, Group) else (),
        results.items if isinstance(results, Group) else (),
    )


def _action(routes: Routes, index: int, stack: Stack | None) -> Action:
    flow = routes.flow
    function, block = flow.function, flow.graph.block_of(index)
    instruction, ends = function.instructions[index], index == block.stop - 1
    jump = jump_of(flow.graph, block.number) if ends else None
    access, call, step = access_of(instruction, function), None, None
    if access and access.space == "param":
        step = parameter_step(instruction, access)
        step = step or indirect_step(instruction, access, function)
    elif access and access.space == "local" and stack:
        step = stack.step(index, instruction, access)
    if "call" in instruction.classes and not jump:
        call = _call_of(instruction, block.callee, routes.externals.get(instruction))
    elif instruction.classes & {"mbarrier-poll", "retried"}:
        passed = [constant(1)] * len(instruction.writes)
        step = Step(instruction.writes, (), lambda values, present: passed)
    elif "tmem-find" in instruction.classes:
        step = _allocation_step(flow, index)
    elif access and not step:
        step = unknown_step(instruction, f"data loaded at {where_is(instruction)}")
    step, guard = step or step_of(instruction), guard_of(instruction)
    return Action(
        instruction,
        Site(function, [index]),
        step,
        access or side_store(instruction, function),
        reader(guard) if guard else None,
        repeats=bool(flow.loop_of(index) or not function.entry),
        call=call,
        jump=jump,
        aborts=routes.aborts(instruction),
        warp_wide=_warp_wide(instruction, step),
    )


def _warp_wide(instruction: Instruction, step: Step) -> tuple[str, ...]:
    guarded = instruction.isa == "sass" and guard_of(instruction)
    return tuple(filter(is_uniform, step.writes)) if guarded else ()


def _decoded(flow: Flow) -> tuple[Routes, list[Action]]:
    """What every program of a function starts from. It is kept on the flow, and freed with it."""
    kept: dict[str, tuple[Routes, list[Action]]] = vars(flow)
    if "decoded" not in kept:
        routes, function = Routes(flow), flow.function
        stack = Stack(flow.graph) if function.isa == "sass" else None
        indices = range(len(function.instructions))
        kept["decoded"] = routes, [_action(routes, index, stack) for index in indices]
    return kept["decoded"]


def threads_held(instruction: Instruction, threads: int) -> int:
    """How many of a block's threads wait for each other at an instruction, if that is plain."""
    if (sync := instruction.effects.sync) != "barrier":
        return threads * (sync == "wait")
    reduces = "red" in map(str.lower, instruction.modifiers)
    counts = instruction.sources[1 : -1 if reduces else None]
    return min([threads, *(int(x.value) if isinstance(x, Immediate) else 0 for x in counts)])


def _is_plain_shared_load(action: Action, flow: Flow) -> bool:
    """A volatile load may be polling, and would never see the store that it waits for."""
    access, load, loop = action.access, action.instruction, flow.loop_of(action.site.indices[0])
    plain = load.effects.order == "weak" and "b128" not in load.modifiers
    polls = load.isa == "sass" and loop is not None and loop.kind == "spin"
    return (
        access is not None
        and (access.kind, access.space) == ("load", "shared")
        and plain
        and not polls
    )


def _may_share(action: Action) -> bool:
    return action.access is not None and action.access.space in ("shared", "")


def _changes_shared(action: Action) -> bool:
    if action.access:
        return _may_share(action) and action.access.writes
    return "shared" in action.instruction.effects.writes


def _reaches_other_blocks(action: Action) -> bool:
    access = action.access
    remote = access and access.kind != "bulk" and "shared::cluster" in action.instruction.modifiers
    return bool(remote or (access and access.remote)) or action.instruction.opcode.startswith(
        "mapa.u"
    )


class _ReachingWrites:
    """Finds the actions whose results a use may see. Each is given only once."""

    def __init__(self, actions: list[Action], flow: Flow) -> None:
        self._actions, self._flow = actions, flow
        self._seen: set[Definition | None] = {None}
        self._writers = defaultdict(list)
        for action in actions:
            for name in action.step.writes:
                self._writers[name].append(action)

    def new(self, user: Action | None, name: str) -> list[Action]:
        # Most PTX registers have one write, and the bytes of parameters are no registers.
        several = len(self._writers.get(name, ())) > 1
        if not (several and user and name in user.instruction.reads):
            return self._writers.pop(name, [])
        definitions, found = self._flow.definitions, []
        pending = [definitions.read(user.site.indices[0], name)]
        while pending:
            if (each := pending.pop()) not in self._seen and each:
                self._seen.add(each)
                pending += definitions.merged(each)
                found += [] if each.is_phi else [self._actions[each.at]]
        return found


class _FloatData:
    """SASS's floats are computed for the sake of integer division. Those made of data never are."""

    def __init__(self, actions: list[Action], flow: Flow) -> None:
        self._actions, self._flow = actions, flow
        self._found: set[int] = set()

    def feeds(self, action: Action) -> bool:
        if "fp32-arithmetic" not in action.instruction.classes:
            return False
        index = action.site.indices[0]
        uses = [(index, each) for each in action.step.reads]
        if any(map(self._is_data, self._flow.definitions.slice(uses, self._sources))):
            self._found.add(index)
        return index in self._found

    def _sources(self, index: int) -> tuple[str, ...]:
        action = self._actions[index]
        return () if "integer-to-float" in action.instruction.classes else action.step.reads

    def _is_data(self, index: int) -> bool:
        action = self._actions[index]
        return index in self._found or bool(action.access) or not action.step.computable


class Program:
    """A kernel and the functions that it calls, sliced to what decides paths and feeds probes."""

    def __init__(self, flow: Flow, callees: Iterable[Function], prepare: Prepare) -> None:
        self.routines: dict[str, Routine] = {}
        self._actions: dict[str, list[Action]] = {}
        self._functions = functions = {each.name: each for each in callees if not each.entry}
        self._prepare = prepare
        pending = [flow]
        while pending:
            routine = self._decode(pending.pop())
            calls = (each.call for each in self._actions[routine.function.name] if each.call)
            called = {each.name for each in calls if flow.function.isa == "ptx"}
            queued = {*self.routines, *(each.function.name for each in pending)}
            pending += [Flow(functions[name]) for name in functions if name in called - queued]
        self.entry = self.routines[flow.function.name]
        every = [action for actions in self._actions.values() for action in actions]
        self._slice()
        self.follows_shared = any(each.shares for each in every)
        self.reaches_other_blocks = self.follows_shared and any(map(_reaches_other_blocks, every))
        for action in every:
            action.shares = self.follows_shared and (action.shares or _changes_shared(action))
        if self.follows_shared:
            self._slice(only_scalars=flow.function.isa == "sass" and flow.function.count("tma") > 0)
        for name, routine in self.routines.items():
            self._cut(routine, self._actions[name])

    @cached_property
    def loaded_bytes(self) -> list[range] | None:
        """Where in shared memory SASS's followed loads read, if the code alone tells."""
        flow, found = self.entry.routes.flow, []
        if flow.function.isa != "sass":
            return None
        for action in self._actions[flow.function.name]:
            if action.shares and action.access and not action.access.writes:
                if not (firsts := flow.ranges.of(action.site.indices[0], action.access.address)):
                    return None
                found.append(range(min(firsts), max(firsts) + action.access.size))
        return found

    @property
    def registers(self) -> int:
        """How many values may be held at once."""
        return sum(len(routine.needed) for routine in self.routines.values())

    def _decode(self, flow: Flow) -> Routine:
        routes, plain = _decoded(flow)
        routine = self.routines[flow.function.name] = Routine(flow.function, routes)
        self._actions[flow.function.name] = actions = [Action(*_FIELDS(each)) for each in plain]
        for action in actions:
            if action.call:
                action.step = self._call_step(action.instruction, action.call)
                action.warp_wide = _warp_wide(action.instruction, action.step)
            self._prepare(action, flow)
        return routine

    def _call_step(self, instruction: Instruction, call: Call) -> Step:
        """Names what the call reads and writes. The machine itself computes the results."""
        if instruction.isa == "sass":
            return Step(CALLER_SAVED if call.helper is None else (), (), lambda values, present: ())
        callee = self._functions.get(call.name or "")
        parameters, returns = (callee.parameters, callee.returns) if callee else ((), ())
        reads = [name for pair in passed(call.arguments, parameters) for name in pair[:1]]
        writes = [name for pair in passed(call.results, returns) for name in pair[:1]]
        return Step(tuple(writes or instruction.writes), tuple(reads), lambda values, present: ())

    def _slice(self, only_scalars: bool = False) -> None:
        for name, routine in self.routines.items():
            actions = self._actions[name]
            reaching = _ReachingWrites(actions, routine.routes.flow)
            data = _FloatData(actions, routine.routes.flow)
            pending: list[tuple[Action | None, str]] = [(None, each) for each in routine.returns]
            pending += [(action, each) for action in actions for each in _reads(action)]
            while pending:
                user, wanted = pending.pop()
                routine.needed.add(wanted)
                for action in reaching.new(user, wanted):
                    if not action.computes:
                        action.computes = True
                        if data.feeds(action):
                            action.step = unknown_step(action.instruction, "floating-point data")
                        action.shares |= _is_plain_shared_load(action, routine.routes.flow)
                        action.only_scalars = only_scalars
                        pending += [(action, each) for each in _reads(action)]

    def _cut(self, routine: Routine, actions: list[Action]) -> None:
        # PTX leaves it to ptxas where lanes meet again. In SASS, an instruction says so.
        anywhere = routine.function.isa == "ptx"
        for block in routine.routes.graph.blocks:
            routine.starts[block.number], first = len(routine.segments), block.start
            for index in block.indices:
                last, ends = actions[index], index == block.stop - 1
                waits = self.follows_shared and "sync" in last.instruction.classes
                meets = "reconverge" in last.instruction.classes
                if not (ends or waits or meets or last.call or last.aborts):
                    continue
                indices = list(range(first, index + 1))
                unguarded = [each for each in indices if not _masked(actions[each])]
                kept = [
                    action
                    for action in actions[first : index + 1]
                    if action.computes
                    or action.shares
                    or action.probe
                    or action.call
                    or _masked(action)
                ]
                every, plain = Site(routine.function, indices), Site(routine.function, unguarded)
                met = first > 0 and "reconverge" in actions[first - 1].instruction.classes
                segment = Segment(block.number, every, plain, last, kept, ends, anywhere or met)
                routine.segments.append(segment)
                first = index + 1


def _masked(action: Action) -> bool:
    """A branch's guard picks its way: every lane that reaches it runs it."""
    transfers = action.jump or "exit" in action.instruction.classes
    return action.guard is not None and not transfers


def passed(operands: Iterable[Operand], variables: Iterable[Variable]) -> list[tuple[str, str]]:
    """Pairs the caller's name for each part of an argument or result with the callee's."""
    pairs: list[tuple[str, str]] = []
    for operand, variable in zip(operands, variables, strict=False):
        if variable.space == "reg":
            pairs += [(name, variable.name) for name in names_in(operand)]
        elif isinstance(operand, Symbol):
            offsets = range(variable.size or 0)
            pairs += [(byte_name(operand.name, at), byte_name(variable.name, at)) for at in offsets]
    return pairs
