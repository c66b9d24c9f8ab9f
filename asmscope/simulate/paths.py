"""Where the lanes of one call of one function are.

Lanes that part at a branch go on as separate paths, each with its own values, and are merged when
they reach the same block. Where a branch depends on data, a lane goes both ways, and is only
"possibly" there until the ways meet. In SASS, the parts of one warp stay apart until an instruction
reunites them, so several paths can wait at one place.
"""

from dataclasses import dataclass, field
from itertools import chain

from asmscope.core.launch import WARP_SIZE
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.values.lanes.step import where_is
from asmscope.flow.values.lanes.values import (
    NONE,
    Lanes,
    Mask,
    agree,
    both,
    conjunction,
    disjunction,
    either,
    lanes,
    negated,
    unknown,
    where,
    without,
)
from asmscope.simulate.memo import Memo
from asmscope.simulate.program import Routine, Segment
from asmscope.simulate.routes import END, Priority

# How long a loop that data may already have ended is followed in the hope of a known end.
_PATIENCE_STEPS = 10_000
Place = tuple[Priority, int]  # with the number of a segment
UNSET = unknown("a register that was not set")


@dataclass(eq=False)
class Path:
    present: Lanes
    values: dict[str, Lanes]


def merged(first: Path, second: Path, names: set[str], memo: Memo) -> Path:
    """Takes over `first`'s values."""
    here, there = first.present.possible, second.present.possible
    overlap = both(here, there)
    for name in names:
        a, b = first.values.get(name, UNSET), second.values.get(name, UNSET)
        if a is not b:
            value = where(here, a, b)
            if overlap is not NONE:
                value = where(overlap, agree(a, b, first.present.cause), value)
            first.values[name] = value
    return Path(memo.once(disjunction, first.present, second.present), first.values)


@dataclass
class Frame:
    """One call of one routine."""

    routine: Routine
    memo: Memo
    endless: str  # why the call itself may happen any number of times
    alone: bool  # no lanes are waiting in any caller
    results: set[str] = field(default_factory=set)  # the names that its caller may read
    waiting: dict[Place, list[Path]] = field(default_factory=dict)
    running: list[Path] = field(default_factory=list)  # still to run the present segment
    parked: dict[Place, list[Path]] = field(default_factory=dict)  # at a barrier
    closing: dict[Place, Loop] = field(default_factory=dict)  # where a next pass starts
    assumed: set[str] = field(default_factory=set)  # the rare helpers taken not to be called
    returned: Path | None = None
    # Lanes that were surely at a branch on data, by the block that they must surely reach.
    owed: dict[int, Mask] = field(default_factory=dict)
    decided: set[Loop] = field(default_factory=set)  # an exit was tested on known values this pass
    doubted_at: dict[Loop, int] = field(default_factory=dict)
    hopeless: set[Loop] = field(default_factory=set)  # no known end came in sight last time
    widened: dict[Loop, str] = field(default_factory=dict)

    def repay(self, block: int, path: Path) -> None:
        """Lanes are sure again once no other way that they may have gone is still open."""
        owed, elsewhere = self.owed.pop(block), NONE
        for other in chain(self.running, *self.waiting.values(), *self.parked.values()):
            elsewhere = either(elsewhere, other.present.possible)
        here = both(without(owed, elsewhere), path.present.possible)
        path.present = disjunction(path.present, lanes(here))
        self._owe(block, without(owed, here))

    def _owe(self, block: int, mask: Mask) -> None:
        if mask is not NONE:
            meeting = self.routine.routes.meeting(block)
            self.owed[meeting] = either(self.owed.get(meeting, NONE), mask)

    def ways(self, segment: Segment, path: Path) -> list[tuple[int | None, Lanes]]:
        """Where lanes go from the end of a block: to a block, to END, or to None if they exit."""
        routes, jump = self.routine.routes, segment.last.jump
        block = routes.graph.blocks[segment.block]
        onward = END if block.fallthrough is None else block.fallthrough
        if jump is None:
            return [(onward, path.present)]
        taken = jump.taken(path.values, path.present)
        tests: list[tuple[int | None, Lanes]]
        if jump.selector:
            selected = jump.selector(path.values)
            tests = [
                (target, conjunction(taken, jump.picks(selected, target)))
                for target in dict.fromkeys(block.targets)
            ]
        else:
            away = None if "exit" in segment.last.instruction.classes or block.open_ended else END
            tests = [(block.targets[0] if block.targets else away, taken)]
        tests.append((onward, self.memo.once(negated, taken)))
        ways = [(to, self.memo.once(conjunction, path.present, test)) for to, test in tests]
        ways = [way for way in ways if way[1].possible is not NONE]
        doubts = [
            test for _, test in tests if without(path.present.possible, test.known) is not NONE
        ]
        if doubts:
            return self._in_doubt(segment, path, ways, doubts)
        if path.present.true is NONE:
            nest = routes.nests[block.number]
            self.decided.update(x for x in nest if any(to not in x.blocks for to, _ in tests))
        return ways

    def _in_doubt(
        self,
        segment: Segment,
        path: Path,
        ways: list[tuple[int | None, Lanes]],
        doubts: list[Lanes],
    ) -> list[tuple[int | None, Lanes]]:
        routes, nest = self.routine.routes, self.routine.routes.nests[segment.block]
        if nest and nest[-1].kind == "spin":
            out = [to for to, _ in ways if to not in nest[-1].blocks]
            if len(out) == 1 and (out[0] in (None, END) or not routes.is_abort(out[0] or 0)):
                return [(out[0], path.present)]
        rare = {to: routes.rare_call(to) for to, _ in ways}
        if len(usual := [to for to, name in rare.items() if not name]) == 1 < len(ways):
            self.assumed.update(filter(None, rare.values()))
            return self._by_the_usual_way(path.present, ways, usual[0])
        cause = (
            f"the branch at {where_is(segment.last.instruction)}, which turns on {doubts[0].cause}"
        )
        for test in doubts:
            self._owe(segment.block, without(path.present.true, test.known))
        return [
            (to, lanes(each.true, each.known, path.present.cause or cause)) for to, each in ways
        ]

    @staticmethod
    def _by_the_usual_way(
        present: Lanes, ways: list[tuple[int | None, Lanes]], usual: int | None
    ) -> list[tuple[int | None, Lanes]]:
        """Only lanes that are sure to go another way do so."""
        sure = [
            (to, lanes(each.true)) for to, each in ways if to != usual and each.true is not NONE
        ]
        for _, each in sure:
            present = conjunction(present, negated(each))
        return [*sure, (usual, present)]

    def goes_round(self, loop: Loop, path: Path, steps: int) -> bool:
        """For lanes that may have left a loop already.

        With no known end in sight, one last pass in which all that the loop writes is unknown
        stands for any number of passes.
        """
        if loop in self.widened:
            return False
        since = self.doubted_at.setdefault(loop, steps)
        hopeful = loop in self.decided or since == steps
        self.decided.discard(loop)
        if steps - since > _PATIENCE_STEPS:
            self.hopeless.add(loop)
        if not hopeful or loop in self.hopeless:
            self.widened[loop] = path.present.cause
            path.values.update(
                dict.fromkeys(self.routine.written_in(loop), unknown(path.present.cause))
            )
        return True

    def wait(self, place: Place, path: Path) -> None:
        others, segment = self.waiting.setdefault(place, []), self.routine.segments[place[1]]
        fits = (n for n, x in enumerate(others) if segment.reunites or _may_join(x, path, segment))
        # A warp has no more parts than lanes, however many ways data may have sent them.
        number = next(fits, 0 if len(others) >= WARP_SIZE else None)
        if number is None:
            others.append(path)
        else:
            others[number] = merged(others[number], path, self.routine.live[place[1]], self.memo)


def _may_join(first: Path, second: Path, segment: Segment) -> bool:
    """Whether no warp would be running the segment twice.

    Where data parted them, each part runs the instruction that reunites them. If ptxas wrote none,
    the warp is taken to have gone one way.
    """
    here, there = first.present.possible, second.present.possible
    if both(here, there) is not NONE:
        return "reconverge" not in segment.last.instruction.classes
    return not (here.any(axis=-1) & there.any(axis=-1)).any()
