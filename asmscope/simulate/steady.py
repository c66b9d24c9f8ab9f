"""Skips the passes of a loop that would only repeat the last few. No count changes by it.

While a loop runs, all that the machine does is put on a tape. If the last two periods ran the same
instructions, `Horizon` finds how many more would. The loop's values are then moved on by that many,
and the observer repeats what it made of the last.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.values.lanes.values import NONE, Mask
from asmscope.simulate.horizon import Entry, Horizon, along_blocks, in_each_block
from asmscope.simulate.observer import Observer
from asmscope.simulate.paths import UNSET, Frame, Path, Place

STEP_EFFORT = 500  # what a step costs, in array elements, whatever the size of its arrays

_LONGEST_PERIOD = 256  # passes
_WARM_UP = 1  # passes after the first that may still differ from the rest
_KNOWN_TRIES = 4  # periods, for which only the one that served before is tried
_FEWEST_STEPS = 1_000  # that are worth a skip
_FIRST_CREDIT = 200_000  # the effort that tries may waste on a loop, beside a third of its own
_MOST_HELD, _STEP_HELD = 24_000_000, 20  # array elements that a tape keeps alive; and for a step
_MOST_PERIODS = 1 << 27  # at once, so that no line comes round 64 bits


@dataclass
class _Pass:
    """How things stood at the end of a pass, and what it did."""

    paths: list[Path]
    counters: list[int]  # the values that all of the first path's lanes share; 0 for the others
    steps: int  # with those that were skipped
    entries: list[Entry] = field(default_factory=list)
    subjects: list[object] = field(default_factory=list)  # of the entries
    effects: list[Any] = field(default_factory=list)  # the observer's


@dataclass
class _Watch:
    frame: Frame
    loop: Loop
    held: int  # what the machine had computed when the first of `passes` began
    latest: int  # its effort when this one did
    passes: list[_Pass] = field(default_factory=list)
    marks: tuple[int, int] = (0, 0)  # where this pass began, on the tape and in the effects
    disturbed: Mask = field(default_factory=lambda: NONE)  # blocks with lanes elsewhere


class Steady:
    """`most_steps` bounds the steps that are run and those that are skipped, together."""

    def __init__(self, observer: Observer, blocks: int, most_steps: int) -> None:
        self._observer, self._blocks, self._most_steps = observer, blocks, most_steps
        self.tape: list[Entry] | None = None  # None while nothing is to be put on it
        self.skipped = 0  # steps
        self.laboured = 0  # the steps that skips were worth, where each period had to be tried
        self._kept: tuple[list[Entry], list[Any]] = [], []
        self._watches: list[_Watch] = []  # from the outside in
        self._elsewhere: Frame | None = None  # its lanes run on while a loop's wait at a barrier
        self._carried: dict[Loop, list[str]] = {}
        self._credit = defaultdict[Loop, int](lambda: _FIRST_CREDIT)
        self._periods: dict[Loop, int] = {}  # with which each was last skipped
        self._fruitless: set[Loop] = set()

    def steps_within_reach(self, loop: Loop) -> int:
        """0 for a loop that skipping has been given up on."""
        hopeless = loop in self._fruitless or loop.irreducible
        return 0 if hopeless else self._most_steps - self.skipped

    def arrive(self, frame: Frame, place: Place, steps: int) -> bool:
        """The frame's running paths are about to start there. False if they go past the limit."""
        loop, watches = frame.closing.get(place), self._watches
        if (loop is None and not watches) or self._elsewhere not in (None, frame):
            return True
        block = frame.routine.segments[place[1]].block
        self._elsewhere = None
        while watches and watches[-1].frame is frame and loop is not watches[-1].loop:
            own = watches[-1].loop
            if block in own.blocks and place[1] != frame.routine.starts[own.header]:
                break
            if _parked_in(frame, own):
                self._elsewhere = frame
                self._disturb(frame.running)
                break
            watches.pop()
        within = True
        if loop and not (loop.irreducible or self._elsewhere):
            within = self._end_pass(frame, loop, place, steps)
        self._switch()
        return within

    def leave(self, frame: Frame) -> None:
        self._watches = [each for each in self._watches if each.frame is not frame]
        self._switch()

    def _switch(self) -> None:
        on = self._watches and not self._elsewhere
        self.tape, self._observer.effects = self._kept if on else (None, None)

    def _disturb(self, paths: list[Path]) -> None:
        for path in paths:
            blocks = in_each_block(path.present.possible)
            for watch in self._watches:
                watch.disturbed = watch.disturbed | blocks

    def _end_pass(self, frame: Frame, loop: Loop, place: Place, run: int) -> bool:
        watches, memo, (tape, effects) = self._watches, self._observer.memo, self._kept
        effort, steps = memo.effort, run + self.skipped
        held = effort + _STEP_HELD * run
        if watches and held - watches[0].held > _MOST_HELD:
            self._fruitless.add(watches[0].loop)
            watches.clear()
        if not (watches and watches[-1].frame is frame and watches[-1].loop is loop):
            marks = len(tape), len(effects)
            watches.append(_Watch(frame, loop, held, effort + STEP_EFFORT * run, marks=marks))
        if loop not in self._carried:
            routine = frame.routine
            self._carried[loop] = sorted(routine.live[place[1]] & routine.written_in(loop))
        watch = watches[-1]
        watch.passes.append(ended := self._state(frame, loop, steps))
        ended.entries, ended.effects = tape[watch.marks[0] :], effects[watch.marks[1] :]
        ended.subjects = [each[0] for each in ended.entries]
        self._credit[loop] += (effort + STEP_EFFORT * run - watch.latest) // 3
        self._disturb(_parked_in(frame, loop))

        periods = self._periods_to_try(loop, len(watch.passes) - 1 - _WARM_UP)
        skipped = next(filter(None, (self._skip(watch, each, steps) for each in periods)), 0)
        if skipped or len(watch.passes) > 2 * _LONGEST_PERIOD + _WARM_UP:
            (self._fruitless.discard if skipped else self._fruitless.add)(loop)
            start = self._state(frame, loop, steps + skipped)
            watch = watches[-1] = _Watch(frame, loop, held + memo.effort - effort, 0, [start])
        self.skipped += skipped
        if len(watches) == 1:
            tape.clear()
            effects.clear()
        watch.marks, watch.latest = (len(tape), len(effects)), memo.effort + STEP_EFFORT * run
        return steps + skipped <= self._most_steps

    def _periods_to_try(self, loop: Loop, passes: int) -> list[int]:
        """Each is tried once it has gone by twice, and then whenever the passes have doubled."""
        if (known := self._periods.get(loop)) and passes <= _KNOWN_TRIES * known:
            return [known] * (passes >= 2 * known and passes % known == 0)
        due = passes > 0 and self._credit[loop] >= 0
        halvings = range(1, (passes & -passes).bit_length() * due)
        return [passes >> each for each in reversed(halvings)]

    def _state(self, frame: Frame, loop: Loop, steps: int) -> _Pass:
        names = self._carried[loop]
        paths = [
            Path(path.present, {name: path.values.get(name, UNSET) for name in names})
            for path in frame.running
        ]
        return _Pass(paths, [each.uniform or 0 for each in paths[0].values.values()], steps)

    def _skip(self, watch: _Watch, period: int, steps: int) -> int:
        """The steps skipped by the block that skips most."""
        passes, loop = watch.passes[-2 * period - 1 :], watch.loop
        if not _looks_periodic(passes, period):
            return 0
        first, second, ends = passes[1 : period + 1], passes[period + 1 :], passes[::period]
        length, present = ends[2].steps - ends[1].steps, [x.present for x in ends[2].paths]
        steady = self._any_of([each.true for each in present]) & ~watch.disturbed
        least = 1 + max(2, -(-_FEWEST_STEPS // length))
        most = min((self._most_steps - steps) // length + 2, _MOST_PERIODS)
        horizon = Horizon(steady, least, max(most, least))
        horizon.glance(*([x for each in part for x in each.entries] for part in (first, second)))
        lines = [
            horizon.carried(paths, self._carried[loop])
            for paths in zip(*(each.paths for each in ends), strict=True)
        ]
        horizon.settle()
        self._observer.memo.effort += horizon.effort
        if not horizon.is_open:
            self._credit[loop] -= horizon.effort
            return 0
        self._periods[loop] = period
        self.laboured += horizon.effort // STEP_EFFORT * horizon.gave_out
        # Where all the blocks that are here skip alike, the values that they share stay shared.
        last = along_blocks(horizon.last, self._any_of([each.possible for each in present]))
        for path, own in zip(watch.frame.running, lines, strict=True):
            path.values.update({name: line.at(last) for name, line in own.items()})
        self._observer.repeat([x for each in second for x in each.effects], horizon.last - 1)
        if len(self._watches) > 1:
            self._kept[0].extend(horizon.evidence())
        return length * (int(horizon.last.max()) - 1)

    def _any_of(self, masks: list[Mask]) -> Mask:
        return reduce(np.logical_or, map(in_each_block, masks), np.zeros(self._blocks, np.bool_))


def _parked_in(frame: Frame, loop: Loop) -> list[Path]:
    segments, parked = frame.routine.segments, frame.parked.items()
    return [x for (_, at), paths in parked if segments[at].block in loop.blocks for x in paths]


def _looks_periodic(passes: list[_Pass], period: int) -> bool:
    """A quick test: the same instructions ran, and counters moved alike in each period's time."""
    pairs = list(zip(passes, passes[period:], strict=False))
    moves = ([b - a for a, b in zip(x.counters, y.counters, strict=False)] for x, y in pairs)
    return (
        all(map(next(moves).__eq__, moves))
        and all(x.subjects == y.subjects for x, y in pairs[1:])
        and len({len(each.paths) for each in passes[::period]}) == 1
    )
