"""Finds for how many periods a loop goes on as it did in its last two.

Each value is taken to go on along the line through what it was in those two. That holds by
induction for as long as every instruction, given sources on their lines, keeps its results on
theirs. Predicates then stay as they are, and so do the paths. Each block has its own horizon.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise, takewhile
from math import prod

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.values.lanes.bind import trend_of
from asmscope.flow.values.lanes.values import ALL, NONE, Bits, Lanes, Mask, constant, either, lanes
from asmscope.simulate.paths import UNSET, Path
from asmscope.simulate.program import Action, Probe
from asmscope.simulate.traffic import LINE_BYTES

Periods = NDArray[np.int64]  # for each block. The two that were run are 0 and 1
# What was run, by which lanes, and on which values. For an action those are what it read and then
# what it wrote, and for a probe what it read. For anything else, they must stay as they are.
Entry = tuple[object, Lanes, tuple[Lanes | None, ...]]

_AT_ONCE, _MOST_ELEMENTS = 1 << 18, 1 << 24  # where every period has to be tried
_STEEPEST = 1 << 35  # a line that is no steeper cannot come round 64 bits unseen
_NEXT = np.array([2])
_CALL_EFFORT = 2_000  # what trying an instruction costs, in array elements


@dataclass
class Line:
    """`value` is that of period 1."""

    value: Lanes
    slope: Bits | None
    _latest: tuple[Periods, Lanes] | None = None

    @classmethod
    def through(cls, first: Lanes | None, second: Lanes | None) -> "Line":
        first, second = first or UNSET, second or UNSET
        if first is second or second.known is NONE:
            return cls(second, None)
        slope = second.bits - first.bits
        slope = slope.reshape(-1)[:1] if (slope == slope.flat[0]).all() else slope
        return cls(second, slope if slope.any() else None)

    def at(self, periods: Periods) -> Lanes:
        """The shape of `periods` broadcasts against the value's."""
        if self.slope is None:
            return self.value
        if not self._latest or self._latest[0] is not periods:
            bits = self.value.bits + (periods - 1).view(np.uint64) * self.slope
            self._latest = periods, lanes(bits, self.value.known, self.value.cause)
        return self._latest[1]

    def misses(self, found: Lanes, periods: Periods) -> Mask:
        differs: Mask = found.bits != self.at(periods).bits
        differs = differs if found.known is ALL else differs | ~found.known
        return differs if self.value.known is ALL else differs & self.value.known


class _Moving:
    """An instruction whose sources change from period to period."""

    def __init__(self, action: Action, enabled: Lanes, lines: Sequence[Line]) -> None:
        self.action, self.enabled, self.lines = action, enabled, lines
        count = len(action.step.reads)
        self._sources, self._results = lines[:count], lines[count:]
        slopes = [each.slope for each in self._sources if each.slope is not None]
        steep = any((np.abs(each.view(np.int64)) > _STEEPEST).any() for each in slopes)
        self.trend = None if steep else trend_of(action.instruction)
        self.may_curve = len(slopes) > 1  # as the product of two lines does
        arrays = [x.value.bits for x in lines if x.slope is not None] + slopes
        arrays += [each.value.bits for each in self._results]
        self.size = prod(np.broadcast_shapes(*(each.shape for each in arrays)))

    def strays(self, periods: Periods) -> Mask:
        step, sources = self.action.step, [each.at(periods) for each in self._sources]
        results = step.compute(dict(zip(step.reads, sources, strict=True)), self.enabled)
        wrong = [x.misses(y, periods) for x, y in zip(self._results, results, strict=False)]
        if self.trend == "ordering":  # a number that wraps round may turn a comparison twice
            pairs = zip(self._sources, sources, strict=True)
            signs = (x.value.bits ^ y.bits for x, y in pairs if x.slope is not None)
            wrong += [each >> np.uint64(31) != 0 for each in signs]
        return reduce(np.logical_or, wrong)


def in_each_block(mask: Mask) -> Mask:
    """Whether it holds in some lane."""
    return np.asarray(mask.any(axis=(1, 2)) if mask.ndim == 3 else mask.any())


def along_blocks(periods: Periods, wanted: Mask | None = None) -> Periods:
    """Shaped to broadcast against values: one number, if that serves the blocks that are wanted."""
    going = periods[periods > 1 if wanted is None else wanted]
    return going[:1] if len(going) and np.ptp(going) == 0 else periods.reshape(-1, 1, 1)


class Horizon:
    """`last` is each block's last period that is like the two, or 1 if that is before `least`."""

    def __init__(self, steady: Mask, least: int, most: int) -> None:
        self.last: Periods = np.where(steady, most, 1)
        self._least = least
        self._moving: list[_Moving] = []
        self._put_off: list[tuple[Sequence[Lanes | None], Entry]] = []
        self._line = cache(Line.through)
        self.effort = 0  # array elements
        self.gave_out = False  # it stopped trying before it found the end

    @property
    def is_open(self) -> bool:
        return bool(self.last.max() >= self._least)

    def carried(self, paths: Sequence[Path], names: Sequence[str]) -> dict[str, Line]:
        """The values that move, from a path at the start of the two periods and at their end."""
        self._keep_still([each.present for each in paths], constant(1))
        lines, present = {}, paths[2].present
        for name in takewhile(lambda _: self.is_open, names):
            values = [each.values[name] for each in paths]
            earlier, line = self._line(*values[:2]), self._line(*values[1:])
            if earlier.slope is not None or line.slope is not None:
                self._close(earlier.misses(line.value, _NEXT), present)
                lines[name] = line
            self._know_alike(values, present)
        return lines

    def _keep_still(self, values: Sequence[Lanes | None], present: Lanes) -> None:
        for first, second in pairwise(values):
            if (line := self._line(first, second)).slope is not None:
                self._close((line.slope != 0) & line.value.known, present)
        self._know_alike(values, present)

    def glance(self, first: Sequence[Entry], second: Sequence[Entry]) -> None:
        """Takes the entries of the two periods, which ran the same instructions.

        It tries those that all lanes share: they are cheap, and a wrong period mostly shows there.
        """
        self.effort += 20 * len(first)
        for (_, _, earlier), entry in zip(first, second, strict=True):
            if earlier == entry[2]:
                continue
            if any(each and each.bits.size > 1 for each in earlier):
                self._put_off.append((earlier, entry))
            elif self.is_open:
                self._add(earlier, entry)

    def settle(self) -> None:
        """Tries all the rest."""
        for earlier, entry in takewhile(lambda _: self.is_open, self._put_off):
            self._add(earlier, entry)
        ordering, others, monotonic = (
            sorted((x for x in self._moving if x.trend == trend), key=lambda x: x.size)
            for trend in ("ordering", None, "monotonic")
        )
        # What may end the loop goes first, so that the rest need only be tried where that is.
        self._search(ordering)
        self._try_every_period(others)
        while self._search([*monotonic, *ordering]):
            pass

    def evidence(self) -> Iterator[Entry]:
        """What a loop around this one must keep on its own lines for the horizon to hold there."""
        far = along_blocks(self.last)
        yield "periods", constant(1), (lanes(self.last.view(np.uint64).reshape(-1, 1, 1)),)
        for each in self._moving:
            for periods in (_NEXT, far):
                values = tuple(line.at(periods) for line in each.lines)
                yield each.action if each.trend else "operands", each.enabled, values

    def _add(self, earlier: Sequence[Lanes | None], entry: Entry) -> None:
        subject, enabled, later = entry
        self.effort += _CALL_EFFORT
        if isinstance(subject, Probe):
            named = [dict(zip(subject.reads, x, strict=True)) for x in (earlier, later)]
            known = [{name: value for name, value in x.items() if value} for x in named]
            for place, read in enumerate(subject.readers):
                keep = self._move_by_lines if place in subject.places else self._keep_still
                keep([read(each) for each in known], enabled)
        elif isinstance(subject, Action):
            count, pairs = len(subject.step.reads), list(zip(earlier, later, strict=False))
            for results in pairs[count:]:
                self._know_alike(results, enabled)
            if any(each and each.known is not NONE for each in later[count:]):
                lines = [self._line(*pair) for pair in pairs]
                if any(each.slope is not None for each in lines):
                    self._moving.append(moving := _Moving(subject, enabled, lines))
                    if moving.may_curve:
                        self._close(moving.strays(_NEXT), enabled)
                    if moving.size == 1:
                        self._close(moving.strays(np.array([self._least])), enabled)
        else:
            for pair in zip(earlier, later, strict=True):
                self._keep_still(pair, enabled)

    def _move_by_lines(self, values: Sequence[Lanes], enabled: Lanes) -> None:
        """Each warp's addresses must move together, by whole cache lines."""
        if (slope := Line.through(*values).slope) is not None:
            slope, used = np.broadcast_arrays(slope, enabled.possible & values[1].known)
            greatest = np.where(used, slope, 0).max(axis=-1, keepdims=True)
            self._close(used & ((slope != greatest) | (slope % LINE_BYTES != 0)), enabled)
        self._know_alike(values, enabled)

    def _know_alike(self, values: Sequence[Lanes | None], enabled: Lanes) -> None:
        first, *others = ((each or UNSET).known for each in values)
        if changes := [first != each for each in others if each is not first]:
            self._close(reduce(either, changes), enabled)

    def _close(self, wrong: Mask, enabled: Lanes) -> None:
        if (blocks := self._blocks(wrong, enabled)).any():
            self.last = np.where(blocks, 1, self.last)

    def _blocks(self, wrong: Mask, enabled: Lanes) -> Mask:
        self.effort += wrong.size + _CALL_EFFORT
        return in_each_block(wrong & enabled.possible if wrong.any() else NONE)

    def _search(self, instructions: Sequence[_Moving]) -> bool:
        """For those that never return to their lines. True if one brought the horizon nearer."""
        before, far = self.last, along_blocks(self.last)
        for each in instructions:
            if not self.is_open:
                return False
            if not (failed := self._blocks(each.strays(far), each.enabled) & (self.last > 1)).any():
                continue
            low, high = np.where(failed, 1, self.last), self.last  # it holds at one, not the other
            while (unsure := high - low > 1).any():
                middle = np.where(unsure, np.minimum((low + high) // 2, 16 * low), 1)
                failed = self._blocks(each.strays(along_blocks(middle)), each.enabled)
                low = np.where(unsure & ~failed, middle, low)
                high = np.where(unsure & failed, middle, high)
            self.last = np.where(low < self._least, 1, low)
            far = along_blocks(self.last)
        return self.last is not before

    def _try_every_period(self, instructions: Sequence[_Moving]) -> None:
        size = max((each.size for each in instructions), default=0)
        done, count, never = 1, self._least, np.iinfo(np.int64).max
        while instructions and self.is_open and done < self.last.max():
            count = min(count, max(_AT_ONCE // size, 2), self.last.max() - done)
            periods = np.arange(done + 1, done + count + 1).reshape(-1, 1, 1, 1)
            for each in instructions:
                wrong = each.strays(periods)
                self.effort += wrong.size + _CALL_EFFORT
                if wrong.any():
                    first = np.where(wrong, periods, never).min(axis=0)
                    first = np.where(each.enabled.possible, first, never).min(axis=(1, 2))
                    self.last = np.where(first <= self._least, 1, np.minimum(self.last, first - 1))
                if not self.is_open:
                    return
            done, count = done + count, 8 * count
            if done * size > _MOST_ELEMENTS:
                self.gave_out = done < self.last.max()
                self.last = np.minimum(self.last, done)
