"""What an estimate had to assume, and how far each assumption widens its range."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from asmscope.core.grouping import group_by
from asmscope.estimate.launch import Timing
from asmscope.estimate.steps import Kind
from asmscope.simulate.trace.events import Event, Unknown

# Fitted, so that the range holds at least four timed launches in five.
MODEL_ERROR = 1.2

_SLIGHT = 0.02  # of the instructions that are run


class Doubt(NamedTuple):
    """The time may be `sooner` times less, or `later` times more. No `later`: it has no bound."""

    text: str
    sooner: float = 1
    later: float | None = 1


def doubts_of(timing: Timing) -> list[Doubt]:
    found = [*_of_paths(timing), *_of_addresses(timing)]
    found += [Doubt(each, 1.05, 1.1) for each in timing.recording.trace.assumptions]
    found += [
        Doubt(f"some waits were taken to pass at once, since the replay stopped: {each}", 1.1, 2)
        for each in timing.script.unpaired
    ]
    if not timing.finished:
        found.append(Doubt("only the start of a block was timed, and the rest scaled", 1.15, 1.15))
    name = timing.hardware.name
    if timing.hardware.borrowed:
        text = f"there are no figures for the {name}, so another GPU's were scaled by its peaks"
        found.append(Doubt(f"{text}; this was never checked on such a card", 1.3, 1.3))
    elif not timing.hardware.checked:
        found.append(Doubt(f"the model was never checked on a {name} card here", 1.2, 1.2))
    return found


def _of_paths(timing: Timing) -> Iterator[Doubt]:
    recording = timing.recording
    runs: dict[Event, float] = defaultdict(float)
    for event, times in chain.from_iterable(each.items() for each in recording.trace.tallies):
        runs[event] += times
    total = sum(len(event.instructions) * times for event, times in runs.items())
    doubted = {x: len(x.instructions) * times / total for x, times in runs.items() if x.doubt}
    unknown = {x.instruction: x.operation for x in runs if isinstance(x.operation, Unknown)}
    yield from (Doubt(x.reason, 1, None) for x in unknown.values() if "limit" in x.reason)
    ordering = [x for x, why in unknown.items() if why.orders and "limit" not in why.reason]
    by_reason = group_by(ordering, lambda each: unknown[each].reason)
    for reason, (first, *others) in by_reason.items():
        text = f"{first.opcode} at line {first.span.line}"
        text += f" and {len(others)} more were" if others else " was"
        # An MMA that is not understood is not timed either.
        bounded = not any("mma" in each.classes for each in (first, *others))
        later = 1.25 ** (1 / len(by_reason)) if bounded else None
        yield Doubt(f"{text} {'taken not to wait' if bounded else 'not timed'}: {reason}", 1, later)
    code = recording.flow.function.instructions
    for loop, cause in recording.endless.items():
        inside = {code[index] for index in loop.indices(recording.flow.graph)}
        share = sum(part for event, part in doubted.items() if event.instruction in inside)
        text = f"how often loop {loop.name} runs depends on {cause}"
        if any("compare-and-swap" in each.classes for each in inside) or share < _SLIGHT:
            yield Doubt(f"{text}; it was taken to end soon", 1, 1 + min(10 * share, 1))
        else:
            yield Doubt(text, 1, None)
    if (share := sum(doubted.values())) >= _SLIGHT:
        cause = max(doubted, key=doubted.__getitem__).doubt
        text = f"{share:.0%} of the instructions were taken to run, though that depends on {cause}"
        yield Doubt(text, 1 / (1 - 0.7 * share))


def _of_addresses(timing: Timing) -> Iterator[Doubt]:
    """By the share of the time that the guessed requests' busiest unit stands for."""
    recording, guessed, whole = timing.recording, Counter[int](), 0.0
    for number, counts in enumerate(timing.counts):
        costs = timing.costs[number % len(timing.costs)]
        for step, times in counts.items():
            if step.kind in (Kind.MEMORY, Kind.BULK):
                index = step.indices[0]
                whole += (cycles := times * max(costs[index][:4]))
                if index in recording.traffic and recording.traffic[index].guessed:
                    guessed[index] += round(cycles)
    if (share := guessed.total() / max(whole, 1)) >= _SLIGHT:
        worst = recording.flow.function.instructions[guessed.most_common(1)[0][0]]
        text = f"the addresses of {worst.opcode} at line {worst.span.line} are not known"
        yield Doubt(f"{text}, so what the caches hold is a guess", 1 + 0.4 * share, 1 + 0.4 * share)
