"""The periods that the machine skipped, as a trace holds them until they are written out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from asmscope.isa.model import Instruction
from asmscope.simulate.trace.events import Event

Scales = dict[Instruction, float]  # how many events each one stands for, where that is not 1

_LEAST_SHARE = 1 / 8  # of a warp's events, for a fold to be cut
_SLACK = 4  # periods of a loop that may lie outside its fold
_MOST_PARTS = 32  # into which one warp's period may divide another's


@dataclass(frozen=True, eq=False)
class Fold:
    period: list["Event | Fold"]
    times: int

    @cached_property
    def length(self) -> int:
        return self.times * _length(self.period)


Folded = Sequence[Event | Fold]


def _length(items: Folded) -> int:
    return sum(each.length if isinstance(each, Fold) else 1 for each in items)


def written_out(items: Folded, kept: dict[Fold, int]) -> list[Event]:
    """`kept` has the periods to write, for the folds that are cut."""
    events: list[Event] = []
    for each in items:
        if isinstance(each, Fold):
            events += written_out(each.period, kept) * kept.get(each, each.times)
        else:
            events.append(each)
    return events


def cuts_for(warps: Sequence[Folded], most_events: int) -> dict[Fold, int]:
    """Takes the same stretch of the same loop from each warp, so that their waits still pair."""
    lengths = list(map(_length, warps))
    long = [
        [x for x in items if isinstance(x, Fold) and x.length > _LEAST_SHARE * length]
        for items, length in zip(warps, lengths, strict=True)
    ]
    long, share, kept = (
        list(filter(None, long)),
        most_events / max(sum(lengths), 1),
        dict[Fold, int](),
    )
    if share >= 1 or len(set(map(len, long))) != 1:
        return {}
    for folds in zip(*long, strict=True):
        if steps := _steps([each.times for each in folds]):
            cut = min(int(x.times * (1 - share)) // n for x, n in zip(folds, steps, strict=True))
            kept |= {x: x.times - cut * n for x, n in zip(folds, steps, strict=True)}
    return kept


def _steps(times: list[int]) -> list[int] | None:
    """The fewest periods of each warp that span the same stretch, if their numbers tell."""
    for parts in range(1, _MOST_PARTS):
        exact = [parts * each / min(times) for each in times]
        errors = [0 if x == parts else x * _SLACK / min(times) for x in exact]
        if max(errors) >= 1 / 2:
            return None
        if all(abs(x - round(x)) <= error for x, error in zip(exact, errors, strict=True)):
            return list(map(round, exact))
    return None


def scales_of(items: Folded, kept: dict[Fold, int], events: list[Event]) -> Scales:
    """For the `events` that are left of `items`."""
    gone: Counter[Instruction] = Counter()
    for fold in (each for each in items if isinstance(each, Fold) and each in kept):
        for event in written_out(fold.period, {}):
            gone[event.instruction] += fold.times - kept[fold]
    left = Counter(each.instruction for each in events) if gone else gone
    return {each: 1 + times / left[each] for each, times in gone.items() if left[each]}
