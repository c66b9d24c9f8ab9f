"""Cuts whole periods out of a trace's steady loops, and weights the ones that stand for them.

What is left is the trace of the same kernel on a smaller problem, so it replays as the whole would.
A period need not go once round a ring of mbarriers: those after a cut are renamed to go on from
where the ring stood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asmscope.simulate.trace.events import (
    Arrive,
    Async,
    Event,
    Init,
    Operation,
    Peek,
    Place,
    Trace,
    Wait,
)

Tokens = NDArray[np.int64]
Weights = NDArray[np.float64]

_FEWEST_PERIODS = 3  # one to settle, one to measure, one to drain
_FEWEST_PASSES = 8  # a pipeline that has no barrier for each stage settles over several periods
_FEWEST_LAPS = 6  # of a ring of mbarriers
_RING_EVENTS = 10_000  # that are enough to show a ring's size
_BY_STAGE = ("touches", "place", "places", "signals", "parity")
_MOST_ROUNDS = 8
_MOST_GAPS = 12


class _Repeats(NamedTuple):
    """Stretches of one warp's events that have the same period."""

    period: int
    runs: list[tuple[int, int]]  # the start and the length of each

    @property
    def spare(self) -> int:
        return sum(length - _FEWEST_PERIODS * self.period for _, length in self.runs)


@dataclass
class _Warp:
    positions: Tokens  # in the whole trace
    tokens: Tokens  # equal for events that do the same, be it with another mbarrier or phase
    barriers: Tokens  # each event's mbarrier by its number, or 0
    parities: Tokens  # of the phase that it waits for, or -1
    weights: Weights

    def repeats(self, known: dict[bytes, _Repeats]) -> _Repeats:
        marked = self.tokens + (np.unique(self.weights, return_inverse=True)[1] << 32)
        if (key := marked.tobytes()) not in known:
            known[key] = _repeats(marked)
        return known[key]

    def ring(self, start: int, length: int) -> int:
        """The most mbarriers that one event of a run takes in turn."""
        run = slice(start, start + min(length, _RING_EVENTS))
        pairs = np.unique(self.tokens[run] << 32 | self.barriers[run])
        return int(np.unique(pairs >> 32, return_counts=True)[1].max())

    def learn(self, renaming: "_Renaming", start: int, kept: int, removed: int) -> None:
        """Each event of a run is to look like the one `removed` before it."""
        earlier, later = slice(start, start + kept), slice(start + removed, start + removed + kept)
        renaming.barriers[self.barriers[later]] = self.barriers[earlier]
        waits = self.parities[later] >= 0
        flips = self.parities[later] ^ self.parities[earlier]
        renaming.flips[self.barriers[later][waits]] = flips[waits]

    def cut(self, start: int, period: int, kept: int, removed: int, renaming: "_Renaming") -> None:
        """Of a run of `kept + removed` periods. Its middle stands for what goes."""
        first, last = max(1, kept * 2 // 5), kept - max(1, kept // 6)
        self.weights[start + first * period : start + last * period] *= 1 + removed / (last - first)
        gone = slice(start + last * period, start + (last + removed) * period)
        barriers, parities = self.barriers[gone.stop :], self.parities[gone.stop :]
        parities ^= renaming.flips[barriers] * (parities >= 0)
        barriers[:] = renaming.barriers[barriers]
        vars(self).update({name: np.delete(each, gone) for name, each in vars(self).items()})


class _Renaming(NamedTuple):
    """For each mbarrier: the one that takes its place, and 1 if its phases are then the other."""

    barriers: Tokens
    flips: Tokens


def _repeats(tokens: Tokens) -> _Repeats:
    """With the period that saves most. Some event occurs once, or a few times, in each period."""
    order = np.argsort(tokens, kind="stable")
    periods: set[int] = set()
    for apart in (1, 2, 3):
        gaps = (order[apart:] - order[:-apart])[tokens[order[apart:]] == tokens[order[:-apart]]]
        sizes, counts = np.unique(gaps, return_counts=True)
        periods.update(sizes[np.argsort(-sizes * counts)[:_MOST_GAPS]].tolist())
    best = _Repeats(1, [])
    for period in sorted(periods):
        same = np.concatenate(([False], tokens[period:] == tokens[:-period], [False]))
        edges = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2)
        long = edges[edges[:, 1] - edges[:, 0] >= _FEWEST_PERIODS * period].tolist()
        found = _Repeats(period, [(start, end - start + period) for start, end in long])
        best = max(best, found, key=lambda each: each.spare)
    return best


def _places(operation: Operation | None) -> tuple[Place, ...]:
    """Its mbarrier, in each block that it reaches."""
    match operation:
        case Arrive(places=places) | Async(signals=places):
            return places
        case Wait(place=place) | Peek(place=place) | Init(place=place):
            return (place,)
    return ()


def _meaning(event: Event) -> tuple[object, ...]:
    fields = vars(event.operation) if event.operation else {}
    told = [value for name, value in fields.items() if name not in _BY_STAGE]
    blocks = [each.block for each in _places(event.operation)]
    return event.instruction, len(event.instructions), type(event.operation), *told, *blocks


def _renamed(event: Event, address: int, parity: int) -> Event:
    """With the mbarrier at that address."""
    moved = tuple(Place(each.block, address) for each in _places(event.operation))
    match operation := event.operation:
        case Arrive():
            operation = replace(operation, places=moved)
        case Async():
            operation = replace(operation, signals=moved)
        case Wait() | Peek():
            operation = replace(operation, place=moved[0], parity=None if parity < 0 else parity)
        case Init():
            operation = replace(operation, place=moved[0])
    return replace(event, operation=operation)


def shortened(trace: Trace, share: float) -> tuple[Trace, list[Weights]]:
    """About `share` of it, if its loops allow, and how many events each one left stands for."""
    distinct = list(dict.fromkeys(chain(*trace.tallies)))
    meanings: dict[tuple[object, ...], int] = {}
    addresses = {-1: 0}
    rows = []
    for event in distinct:
        address = next((each.address for each in _places(event.operation)), -1)
        parity = getattr(event.operation, "parity", None)
        rows.append(
            (
                meanings.setdefault(_meaning(event), len(meanings)),
                addresses.setdefault(address, len(addresses)),
                -1 if parity is None else parity,
            )
        )
    tokens, barriers, parities = np.array(rows).T
    number = {event: at for at, event in enumerate(distinct)}
    numbers = [np.fromiter(map(number.__getitem__, x), np.int64, len(x)) for x in trace.warps]
    warps = [
        _Warp(np.arange(len(x)), tokens[x], barriers[x], parities[x], np.ones(len(x)))
        for x in numbers
    ]
    wanted = share * sum(sum(each.values()) for each in trace.tallies)
    for _ in range(_MOST_ROUNDS):
        left = sum(len(each.tokens) for each in warps)
        if left <= 1.2 * wanted or not _cut_once(warps, wanted / left, len(addresses)):
            break
    address_of = list(addresses)

    @cache
    def event_of(at: int, barrier: int, parity: int) -> Event:
        same = rows[at][1:] == (barrier, parity)
        return distinct[at] if same else _renamed(distinct[at], address_of[barrier], parity)

    events = [
        list(map(event_of, *(x.tolist() for x in (own[w.positions], w.barriers, w.parities))))
        for own, w in zip(numbers, warps, strict=True)
    ]
    return replace(trace, warps=events), [each.weights for each in warps]


def _cut_once(warps: Sequence[_Warp], share: float, barriers: int) -> bool:
    """Takes the same part of the same loop from every warp, however each is unrolled."""
    known: dict[bytes, _Repeats] = {}
    found = [(each, each.repeats(known)) for each in warps]
    count = len(max((repeats for _, repeats in found), key=lambda each: each.spare).runs)
    found = [(each, repeats) for each, repeats in found if len(repeats.runs) == count]
    has_cut = False
    for run in reversed(range(count)):
        periods = [repeats.runs[run][1] / repeats.period for _, repeats in found]
        ratios = [round(each / min(periods)) for each in periods]
        whole = min(int(each) // ratio for each, ratio in zip(periods, ratios, strict=True))
        warp, repeats = found[periods.index(min(periods))]
        first = repeats.runs[run][0]
        # Events that every pass repeats tell how many passes a period has.
        passes = np.unique(warp.tokens[first : first + repeats.period], return_counts=True)[1].max()
        ring = max(each.ring(*repeats.runs[run]) for each, repeats in found)
        fewest = max(_FEWEST_PASSES, _FEWEST_LAPS * ring * (ring > 1))
        kept = max(_FEWEST_PERIODS, -(-fewest // int(passes)), int(whole * share))
        if kept < whole:
            has_cut = True
            renaming = _Renaming(np.arange(barriers), np.zeros(barriers, np.int64))
            cuts = [
                (warp, repeats.runs[run][0], repeats.period, kept * ratio, (whole - kept) * ratio)
                for (warp, repeats), ratio in zip(found, ratios, strict=True)
            ]
            for warp, start, period, stay, go in cuts:
                warp.learn(renaming, start, stay * period, go * period)
            for warp, start, period, stay, go in cuts:
                warp.cut(start, period, stay, go, renaming)
    return has_cut
