"""Runs a batch of blocks in lock step.

In PTX, lanes that part at a branch meet again at the first place they can. In SASS they stay apart
until a BSYNC or a WARPSYNC, and each part counts. A load from shared memory is trusted only if its
own warp stored the value, or a barrier of the whole block lies between.
"""

from collections.abc import Sequence

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.values.lanes.spaces import RANK_BIT, lies_in
from asmscope.flow.values.lanes.step import reader, where_is
from asmscope.flow.values.lanes.threads import existing
from asmscope.flow.values.lanes.values import (
    ALL,
    NONE,
    Lanes,
    conjunction,
    constant,
    disjunction,
    lanes,
    negated,
    select,
    unknown,
    without,
)
from asmscope.flow.values.lanes.warp import in_any_lane
from asmscope.isa.model import Register
from asmscope.simulate.forecast import outlasts
from asmscope.simulate.observer import Observer
from asmscope.simulate.parameters import extended
from asmscope.simulate.paths import UNSET, Frame, Path, Place, merged
from asmscope.simulate.program import Action, Program, Routine, Segment, passed, threads_held
from asmscope.simulate.routes import END
from asmscope.simulate.shared import SharedMemory
from asmscope.simulate.stack import is_slot
from asmscope.simulate.start import Start
from asmscope.simulate.steady import Steady

_DEEPEST_CALL = 40
_FIRST_FORECAST = 10_000  # steps; a shorter run is over sooner than a forecast pays
_NOBODY = constant(0)


class StepLimitError(Exception):
    """The limit was met, or surely would be. The argument is the line that was running."""


class Machine:
    """`fixed` holds what the blocks know as they start. With no `shared`, loads are all unknown."""

    def __init__(
        self,
        program: Program,
        start: Start,
        fixed: dict[str, Lanes],
        observer: Observer,
        limit: int,
        shared: SharedMemory | None,
    ) -> None:
        self._program, self._start, self._limit, self._fixed = program, start, limit, fixed
        self._observer, self._memo, self._shared = observer, observer.memo, shared
        if shared:
            shared.wanted = program.loaded_bytes
        self._stack: list[tuple[Routine, int]] = []
        self._forecast_at: dict[Loop, int] = {}
        blocks = max(len(fixed[f"%ctaid.{axis}"].bits) for axis in "xyz")
        self._steady = Steady(observer, blocks, limit * observer.reach)
        self.steps = 0  # that were run, and not skipped
        self.cut_short = ""
        self.assumed: set[str] = set()  # ptxas's rare helpers, which data was taken not to call

    @property
    def effort(self) -> int:
        return self._memo.effort

    @property
    def skipped(self) -> int:
        return self._steady.skipped

    def run(self) -> None:
        values = dict.fromkeys(self._program.entry.half_set, constant(0)) | self._fixed
        path = Path(lanes(existing(self._start.launch.threads)), values)
        self._run(Frame(self._program.entry, self._memo, "", alone=True), path)

    def _run(self, frame: Frame, path: Path, first: int = 0) -> Path | None:
        """From block `first`. Gives the lanes that return."""
        if not frame.routine.segments:
            return path
        self._stack.append((frame.routine, first))
        for loop in frame.routine.routes.nests[first]:
            self._observer.enter_loop(loop, path.present, frame.endless)
        frame.waiting[(), frame.routine.starts[first]] = [path]
        while frame.waiting:
            place = min(frame.waiting)
            frame.running = frame.waiting.pop(place)
            if self._observer.reach and not self._steady.arrive(frame, place, self.steps):
                raise StepLimitError(_last_line(frame.routine, frame.closing[place]))
            while frame.running:
                self._run_segment(frame, place, frame.running.pop(0))
            if not frame.waiting and frame.parked:
                frame.waiting, frame.parked = frame.parked, {}
                if self._shared:
                    self._shared.barrier()
        self._stack.pop()
        self._steady.leave(frame)
        self.assumed |= frame.assumed
        if frame.returned and END in frame.owed:
            frame.returned.present = disjunction(frame.returned.present, lanes(frame.owed[END]))
        return frame.returned

    def _run_segment(self, frame: Frame, place: Place, path: Path) -> None:
        segment = frame.routine.segments[place[1]]
        self.steps += len(segment.every.indices)
        if self.steps + self._steady.laboured > self._limit:
            raise StepLimitError(segment.last.instruction.span.line)
        if segment.block in frame.owed:
            frame.repay(segment.block, path)
        path.present = self._memo.once(self._memo.alike, path.present)
        endless = frame.endless
        if frame.widened:
            nest = frame.routine.routes.nests[segment.block]
            endless = next((frame.widened[each] for each in nest if each in frame.widened), endless)
        self._observer.enter(segment, path.present, endless)
        if (tape := self._steady.tape) is not None:
            tape.append((segment, path.present, ()))
        for action in segment.actions:
            self._act(frame, action, path, endless)
        if path.present.possible is NONE:
            return None
        threads = self._start.launch.threads
        held = threads_held(segment.last.instruction, threads) if self._shared else 0
        if self._shared and held:
            guard = segment.last.guard(path.values) if segment.last.guard else constant(1)
            arriving = self._memo.once(conjunction, path.present, guard)
            if held < threads:
                self._shared.meet(arriving, held)
            elif frame.alone and arriving.known is ALL and path.present.known is ALL:
                return self._park(frame, place, segment, path, arriving, endless)
            elif arriving.possible is not NONE:
                self._shared = None
        return self._leave(frame, place, segment, path, endless)

    def _park(
        self, frame: Frame, place: Place, segment: Segment, path: Path, held: Lanes, endless: str
    ) -> None:
        """The lanes that a barrier has `held` wait until every other lane has stopped too."""
        if (passing := without(path.present.true, held.true)) is not NONE:
            self._leave(frame, place, segment, Path(lanes(passing), dict(path.values)), endless)
        if held.true is not NONE:
            frame.waiting, frame.parked = frame.parked, frame.waiting
            self._leave(frame, place, segment, Path(held, path.values), endless)
            frame.waiting, frame.parked = frame.parked, frame.waiting

    def _act(self, frame: Frame, action: Action, path: Path, endless: str) -> None:
        values, enabled, guard = path.values, path.present, None
        if action.guard:
            guard = action.guard(values)
            enabled = self._memo.once(conjunction, enabled, guard)
        if guard or action.probe:
            self._observer.observe(action, path, enabled, endless)
            if enabled.possible is NONE:
                return
            if action.probe and (tape := self._steady.tape) is not None:
                tape.append((action.probe, enabled, tuple(map(values.get, action.probe.reads))))
        results = self._results(frame, action, path, enabled, endless)
        for name, value in zip(action.step.writes, results, strict=False):
            if guard:
                chosen = in_any_lane(enabled) if name in action.warp_wide else guard
                value = self._memo.once(select, chosen, value, values.get(name, UNSET))
            values[name] = value

    def _results(
        self, frame: Frame, action: Action, path: Path, enabled: Lanes, endless: str
    ) -> Sequence[Lanes]:
        step, values = action.step, path.values
        if action.call:
            return self._call(frame, action, path, enabled, endless)
        tape = self._steady.tape
        if action.shares and self._shared:
            loaded = _share(self._shared, action, values, enabled, self._start.shared_first)
            if tape is not None:  # the same stores leave the same contents
                tape.append((action.site, enabled, (*map(values.get, action.shared), *loaded)))
            if loaded:
                return loaded
        if not action.computes:
            return ()
        sources = tuple(map(values.get, step.reads))
        key = (action, step.collective and enabled, sources)
        results: Sequence[Lanes] | None = self._memo.known.get(key)
        if results is None:
            results = step.compute(values, enabled)
            elements = sum(each.bits.size for each in results)
            if action.repeats:
                self._memo.remember(key, results, elements)
            else:
                self._memo.effort += elements
        if tape is not None:
            tape.append((action, enabled, (*sources, *results)))
        return results

    def _call(
        self, frame: Frame, action: Action, path: Path, enabled: Lanes, endless: str
    ) -> Sequence[Lanes]:
        call = action.call
        assert call is not None
        if action.aborts:
            return ()
        within = call.helper is not None
        callee = frame.routine if within else self._program.routines.get(call.name or "")
        callee = callee if within or action.instruction.isa == "ptx" else None
        bottomless = (callee, call.helper or 0) in self._stack and enabled.true is NONE
        if callee is None or bottomless or len(self._stack) > _DEEPEST_CALL:
            why = "whose code is not here" if callee is None else "which recurses"
            cause = (
                f"the call at {where_is(action.instruction)} to {call.name or 'a pointer'}, {why}"
            )
            self.cut_short = self.cut_short or cause
            self._shared = None
            for name in [each for each in path.values if each.startswith(_prefixes(action))]:
                path.values[name] = unknown(cause)
            return [unknown(cause)] * len(action.step.writes)
        alone = frame.alone and not (frame.waiting or frame.running or frame.parked or action.guard)
        if call.helper is not None:
            self._call_helper(Frame(callee, self._memo, endless, alone), action, path, enabled)
            return ()
        values = dict(self._fixed)
        for outer, inner in passed(call.arguments, callee.function.parameters):
            values[inner] = path.values.get(outer, UNSET)
        inner_frame = Frame(callee, self._memo, endless, alone, callee.returns)
        back = self._run(inner_frame, Path(enabled, values))
        if callee.function.count("exit"):
            passed_by = conjunction(path.present, negated(enabled))
            path.present = disjunction(passed_by, back.present if back else _NOBODY)
        returns = passed(call.results, callee.function.returns)
        return [back.values.get(inner, UNSET) for _, inner in returns] if back else ()

    def _call_helper(self, frame: Frame, action: Action, path: Path, enabled: Lanes) -> None:
        """A SASS helper shares its caller's registers."""
        routine, graph = frame.routine, frame.routine.routes.graph
        block = graph.block_of(action.site.indices[0])
        frame.results = set().union(*(routine.live[routine.starts[x]] for x in block.successors))
        back = self._run(frame, Path(enabled, dict(path.values)), block.callee or 0)
        passed_by = conjunction(path.present, negated(enabled)) if action.guard else _NOBODY
        path.present = disjunction(passed_by, back.present if back else _NOBODY)
        guard = action.guard(path.values) if action.guard else constant(1)
        returned = back.values if back else {}
        for name in frame.results & returned.keys():
            if not is_slot(name):
                path.values[name] = select(guard, returned[name], path.values.get(name, UNSET))

    def _leave(
        self, frame: Frame, place: Place, segment: Segment, path: Path, endless: str
    ) -> None:
        last = segment.last
        if last.aborts:
            guard = last.guard(path.values) if last.guard else constant(1)
            path.present = conjunction(path.present, lanes(without(ALL, guard.true)))
            if path.present.possible is NONE:
                return None
        if not segment.ends_block:
            return frame.wait((place[0], place[1] + 1), path)
        if frame.routine.routes.graph.blocks[segment.block].open_ended:
            self.cut_short = (
                f"the branch at {where_is(last.instruction)}, whose targets are missing"
            )
        if last.jump and last.jump.selector and (tape := self._steady.tape) is not None:
            tape.append((last.site, path.present, (last.jump.selector(path.values),)))
        ways = frame.ways(segment, path)
        if len(ways) > 1 and "uni" not in last.instruction.modifiers:
            self._observer.branch(last, [present for _, present in ways], endless)
        for number, (target, present) in enumerate(ways, 1):
            onward = Path(present, path.values if number == len(ways) else dict(path.values))
            if target is not None and target != END:
                self._go(frame, segment.block, target, onward, endless)
            elif target == END and len(self._stack) > 1:
                earlier = frame.returned
                frame.returned = (
                    merged(earlier, onward, frame.results, self._memo) if earlier else onward
                )
        return None

    def _forecast(self, routine: Routine, loop: Loop, path: Path) -> None:
        """Now and then, stops a loop that will surely not end in time."""
        steady = self._steady
        if (spent := self.steps + steady.laboured) >= self._forecast_at.get(loop, _FIRST_FORECAST):
            self._forecast_at[loop] = 2 * spent
            left = max(self._limit - spent, steady.steps_within_reach(loop) - self.steps)
            if outlasts(routine, loop, path, left):
                raise StepLimitError(_last_line(routine, loop))

    def _go(self, frame: Frame, source: int, target: int, path: Path, endless: str) -> None:
        routine = frame.routine
        priority, loop, enters = routine.routes.edge(source, target)
        for entered in enters:
            frame.doubted_at.pop(entered, None)
            frame.widened.pop(entered, None)
            if entered.kind == "work":
                self._observer.enter_loop(entered, path.present, endless)
        if loop:
            frame.closing[priority, routine.starts[target]] = loop
            self._forecast(routine, loop, path)
        if loop and path.present.true is NONE:
            if not frame.goes_round(loop, path, self.steps):
                return
            if loop in frame.widened:
                self._shared = None
        frame.wait((priority, routine.starts[target]), path)


def _last_line(routine: Routine, loop: Loop) -> int:
    return routine.function.instructions[loop.last].span.line


def _prefixes(action: Action) -> tuple[str, ...]:
    """How the names of the bytes of a call's results begin."""
    return tuple(f"{result}[" for result in action.call.results) if action.call else ()


def _share(
    shared: SharedMemory, action: Action, values: dict[str, Lanes], enabled: Lanes, first: int
) -> list[Lanes]:
    """Follows a store, or gives what a load finds. Below `first`, the driver has been too."""
    access, instruction = action.access, action.instruction
    if access is None or not access.size or (access.kind == "opaque" and not access.remote):
        shared.forget()
        return []
    if access.kind == "bulk":
        shared.overwrite()
    address = reader(access.address)(values)
    size = access.size // max(len(access.data), 1)
    if access.writes:
        if not access.space and access.kind != "matrix":
            enabled = conjunction(enabled, lanes(lies_in("shared", address.bits), address.known))
        stored = [reader(each, 8 * size)(values) for each in access.data] if size <= 8 else []
        shared.store(address, enabled, access.size, stored)
        return []
    if address.known is ALL and (address.bits % (1 << RANK_BIT) < first).all():
        return []
    cause = f"data loaded at {where_is(instruction)}"
    return [
        extended(
            shared.load(address, place * size, enabled, size, cause, action.only_scalars),
            instruction,
            size,
        )
        for place, each in enumerate(access.data)
        if isinstance(each, Register)
    ]
