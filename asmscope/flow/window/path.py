"""The data path from one kind of instruction (a start) to the first user of another kind (an end).

The path stays with the warps that made the result if they use it. If not, it crosses to other warps
where a signal and a wait are proved to be on the same barrier.

It begins at the last run of starts whose results reach an end, on its last pass. Starts and an end
that both repeat come first, so attention's window is the one inside its loop; where it has two
loops, the window lies within one of them. A loop on the way appears once, and a side that earlier
tests rule out, such as that for K = 0, does not appear.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from asmscope.flow.structure import Flow
from asmscope.flow.sync.barriers import Use
from asmscope.flow.sync.waits import is_retry
from asmscope.flow.window.query import Query
from asmscope.flow.window.taint import Point, Taint

_MOST_CROSSINGS = 3
_LEG_EFFORT = 20  # a leg keeps several copies of each value and step

_Crossing = tuple[int | str, ...]  # a wait, and what holds the values that come with it
Step = tuple[int, int]  # an instruction, and the set of warps that run it on this path


@dataclass(frozen=True)
class DataPath:
    start: Step
    steps: tuple[Step, ...]  # all that can run in between, in order
    end: Step


@dataclass(frozen=True)
class _Leg:
    """The part of a path that one set of warps runs. The first leg has no `start` yet."""

    taint: Taint
    start: Step | None = None
    before: tuple[Step, ...] = ()
    crossings: int = 0

    def to(self, goal: Point, rank: int) -> DataPath | None:
        seed, warps = list(self.taint.seeds)[rank], self.taint.warps
        between = self.taint.between(seed, goal)
        if between is None:
            return None
        steps = (*self.before, *((index, warps) for index in between))
        return DataPath(self.start or (seed, warps), steps, (goal.at, warps))


class Tracker:
    def __init__(self, flow: Flow, starts: set[int], ends: set[int], by_data: bool) -> None:
        self.flow = flow
        self.query = Query(flow, starts, ends, by_data)
        self.instructions = flow.function.instructions
        self._unplaced: Use | None = None
        self._unheard: Use | None = None
        self._relaying = False

    @property
    def doubt(self) -> str | None:
        """After a query, a hand-off along the path that could not be proved."""
        if self._unplaced:
            return f"the barrier of {self._name(self._unplaced)} could not be worked out"
        if signal := self._unheard:
            return f"nothing waits on {signal.barrier}, which {self._name(signal)} signals"
        return None

    def find(self) -> DataPath | None:
        """Warps that only pass a signal on are the last resort: most are a pipeline's producers."""
        path = self._best()
        if path is None and self.flow.specialised and not self._unplaced:
            self._relaying = True
            return self._best()
        return path

    def _best(self) -> DataPath | None:
        """The path from the last batch whose results reach an end, preferring one in a loop."""
        in_loop = self.flow.work_loop_of
        can_repeat = any(map(in_loop, self.query.ends))
        batches = self._batches()[::-1]
        if can_repeat and self.flow.specialised and not self._relaying:
            # To rule out every longer way for attention's second MMA takes seconds.
            direct = (self._follow(x, 1) for x in batches if self._repeats_in_role(x[-1]))
            if steady := next(filter(self._is_steady, filter(None, direct)), None):
                return steady
        fallback = None
        for batch in batches:
            if fallback and not in_loop(batch[-1]):
                continue
            path = self._follow(batch, _MOST_CROSSINGS)
            if path and (not can_repeat or (in_loop(path.start[0]) and in_loop(path.end[0]))):
                return path
            fallback = fallback or path
        return fallback

    def _repeats_in_role(self, index: int) -> bool:
        """The loop in which Triton's workers wait for orders holds all their roles, and is none."""
        loop = self.flow.work_loop_of(index)
        return loop is not None and self.flow.warps_at(loop.header) == self.flow.warps_of(index)

    def _is_steady(self, path: DataPath) -> bool:
        """It ends in a loop, and does not come there through another loop that has an end."""
        loop_of, around = self.flow.work_loop_of, self.flow.loops_around(path.end[0])
        others = set(map(loop_of, self.query.ends)) - {None, *around}
        return bool(around) and others.isdisjoint(loop_of(index) for index, _ in path.steps)

    def _batches(self) -> list[list[int]]:
        """Groups of starts that the same warps issue in one loop, with no end or commit between."""
        query, code, batches = self.query, self.instructions, []
        commits = {index for index, each in enumerate(code) if "tcgen05.commit" in each.classes}
        marks = [
            index
            for index in query.starts | query.ends | commits
            if self.flow.graph.block_numbers[index] in query.ranks and self.flow.warps_of(index)
        ]
        context = None
        for index in sorted(marks, key=query.position):
            here = (self.flow.work_loop_of(index), self.flow.warps_of(index))
            if index in query.starts and (here != context or index in query.ends):
                batches.append([index])
            elif index in query.starts:
                batches[-1].append(index)
            context = here if index in query.starts else None
        return batches

    def _follow(self, batch: list[int], most_crossings: int) -> DataPath | None:
        seeds = {index: self.query.results(index) for index in batch}
        if not any(seeds.values()):
            return None
        legs = deque([[_Leg(Taint(self.query, seeds, self.flow.warps_of(batch[-1])))]])
        crossed: set[_Crossing] = set()
        while legs:
            choices = legs.popleft()
            if paths := [path for leg in choices if (path := self._arrival(leg))]:
                return min(paths, key=self._remoteness)
            if self.flow.specialised is False:
                break  # every warp runs the same code, so the first leg has met every use
            for leg in choices:
                if leg.crossings < most_crossings:
                    legs.extend(self._crossings(leg, crossed))
        return None

    def _remoteness(self, path: DataPath) -> tuple[bool, int]:
        """Ranks the waits for one signal: those in a loop if the signal is, then the nearest."""
        start, end = (self.flow.work_loop_of(step[0]) for step in (path.start, path.end))
        return start is not None and end is None, len(path.steps)

    def _arrival(self, leg: _Leg) -> DataPath | None:
        taint = leg.taint

        def distance(hit: Point) -> tuple[int, ...]:
            block = self.flow.graph.block_numbers[hit.at]
            return sum(block not in loop.blocks for loop in taint.loops), *taint.order(hit)

        hits = sorted(taint.hits, key=distance)
        for rank in sorted(set(taint.hits.values()), reverse=True):
            seed = Point(0, list(taint.seeds)[rank])
            for hit in hits:
                if taint.order(hit) > taint.order(seed) and (path := leg.to(hit, rank)):
                    return path
        return None

    def _crossings(self, leg: _Leg, crossed: set[_Crossing]) -> Iterator[list[_Leg]]:
        """For each signal in turn, a leg from each wait for it."""
        taint, uses = leg.taint, self.flow.barrier_uses
        signals = {use.index: use for use in uses if use.signals}
        seeds = taint.seeds.values() if leg.start and not self._relaying else ()
        brought = {key for seed in seeds for key in seed}
        for point in taint.signals():
            stored = taint.in_memory_at(point) if point.at in signals else {}
            if not (held := {key: rank for key, rank in stored.items() if key not in brought}):
                continue
            waits = [x for x in self._waits_for(signals[point.at]) if (x, *held) not in crossed]
            path = leg.to(point, max(held.values())) if waits else None
            if path is None or not self._announces(path, list(held)):
                continue
            steps = (*path.steps, path.end) if path.end != path.start else ()
            legs = []
            for wait in waits:
                self.query.spend(_LEG_EFFORT * (len(held) + len(steps)))
                crossed.add((wait, *held))
                warps = self.flow.warps_of(wait) & ~taint.warps or self.flow.warps_of(wait)
                before = (*steps, (wait, warps)) if wait != point.at else steps
                onward = Taint(self.query, {wait: held}, warps)
                legs.append(_Leg(onward, path.start, before, leg.crossings + 1))
            yield legs

    def _announces(self, path: DataPath, held: list[str | int]) -> bool:
        """Only a commit, or a signal after a wait for one, says that a tcgen05 MMA has finished."""
        writers = [self.instructions[key] for key in held if isinstance(key, int)]
        if not writers or not all("tcgen05.mma" in each.classes for each in writers):
            return True
        code = [self.instructions[index] for index, _ in (*path.steps, path.end)]
        commits = [place for place, each in enumerate(code) if "tcgen05.commit" in each.classes]
        if not commits:
            return False
        return commits[-1] == len(code) - 1 or any(
            x.effects.sync == "poll" for x in code[commits[0] :]
        )

    def _waits_for(self, signal: Use) -> list[int]:
        self.query.spend(len(self.flow.barrier_uses))
        waits = [
            use
            for use in self.flow.barrier_uses
            if use.waits and use.kind == signal.kind and self.flow.warps_of(use.index)
            if self.flow.graph.block_numbers[use.index] in self.query.ranks
            if not is_retry(self.flow.graph, self.flow.loop_of(use.index), use.index)
        ]
        paired = [use.index for use in waits if use.pairs_with(signal)]
        unplaced = [use for use in (signal, *waits) if use.barrier is None]
        if unplaced:
            self._unplaced = self._unplaced or unplaced[0]
        elif not paired:
            self._unheard = signal
        return paired

    def _name(self, use: Use) -> str:
        instruction = self.instructions[use.index]
        return f"{'.'.join(instruction.opcode.split('.')[:2])} at line {instruction.span.line}"
