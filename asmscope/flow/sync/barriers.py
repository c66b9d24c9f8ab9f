"""Barriers, who signals and who waits on each, and the hand-offs between roles.

With no launch, a signal and a wait pair if their addresses can be equal, and three things are
assumed. A word at a fixed place in shared memory is written only by stores that name that place,
which is how Triton passes its workers their orders. An expression of an unbounded counter,
such as `k % 3`, is a ring if it gives at most 64 values over about 200 trial counts, none
negative. And a ring of no known size runs up to the next mbarrier at which something else starts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise, takewhile
from math import gcd
from typing import TYPE_CHECKING, Literal

from asmscope.core.grouping import group_by
from asmscope.flow.sync.roles import Role
from asmscope.flow.sync.waits import effect_of
from asmscope.flow.values.shared_cells import VARIABLE_BITS
from asmscope.isa.classes import words_of
from asmscope.isa.model import Instruction

if TYPE_CHECKING:
    from asmscope.flow.values.ranges import Ranges

Kind = Literal["mbarrier", "named"]

# The bits above these name another block of the cluster.
_OWN_BLOCK = (1 << 24) - 1
_NAMED_BARRIERS = 16
_LARGEST_RING = 64
_SASS_PLACES = range(1024, _OWN_BLOCK, 8)  # of an mbarrier; the first kilobyte is the driver's


@dataclass(frozen=True)
class Barrier:
    """One barrier, or the ring of them that a loop steps through."""

    kind: Kind
    variable: str | None  # the shared variable that holds an mbarrier
    places: frozenset[int]  # offsets in that variable, or the numbers of named barriers

    def overlaps(self, other: "Barrier") -> bool:
        same_space = (self.kind, self.variable) == (other.kind, other.variable)
        return same_space and not self.places.isdisjoint(other.places)

    def __str__(self) -> str:
        """`barrier 1`, `smem+1024`, or `smem+1024..1048 by 8` for a ring."""
        places = sorted(self.places)
        step = gcd(*(later - earlier for earlier, later in pairwise(places)))
        span = f"{places[0]}..{places[-1]} by {step}" if step else str(places[0])
        return f"barrier {span}" if self.kind == "named" else f"{self.variable}+{span}"


@dataclass(frozen=True)
class Use:
    """An instruction's use of a barrier. `bar.sync` both signals and waits."""

    index: int
    kind: Kind
    barrier: Barrier | None  # None if its address could not be worked out
    signals: bool
    waits: bool

    def pairs_with(self, other: "Use") -> bool:
        return bool(self.barrier and other.barrier and self.barrier.overlaps(other.barrier))


@dataclass(frozen=True)
class Handoff:
    """One role signals a barrier that another waits on. Instructions are given by index."""

    producer: str
    consumer: str
    barrier: Barrier
    signals: tuple[int, ...]
    waits: tuple[int, ...]


def find_uses(ranges: "Ranges") -> tuple[Use, ...]:
    initialised = _initialised(ranges)
    found = (_use(ranges, *each, initialised) for each in enumerate(ranges.instructions))
    uses = [use for use in found if use]
    return tuple(_with_open_rings(uses, ranges, initialised) if initialised else uses)


def _initialised(ranges: "Ranges") -> set[int] | None:
    """Where mbarriers are."""
    code = enumerate(ranges.instructions)
    named = ((at, ranges.cells.barrier(each)) for at, each in code if each.effects.sync == "manage")
    found = [ranges.of(index, address) for index, address in named if address]
    return {x & _OWN_BLOCK for each in found for x in each or ()} if found and all(found) else None


def _with_open_rings(uses: list[Use], ranges: "Ranges", initialised: set[int]) -> list[Use]:
    """Finds the rings whose size is known only at run time."""
    from asmscope.flow.values.ranges import FirstStages

    stages, names, begun = FirstStages(ranges.cells, ranges.threads), ranges.cells.names, {}
    for use in (each for each in uses if each.kind == "mbarrier" and not each.barrier):
        values = stages.of(use.index, ranges.cells.barrier(ranges.instructions[use.index])) or ()
        if len(first_two := sorted({each & _OWN_BLOCK for each in values} & initialised)) == 2:
            begun[use] = first_two
    starts = {_located(frozenset(each[:1]), names) for each in begun.values()}
    barriers = (each.barrier for each in uses if each.barrier)
    starts |= {replace(each, places=frozenset({min(each.places)})) for each in barriers}

    def goes_on(address: int) -> bool:
        return address in initialised and _located(frozenset({address}), names) not in starts

    def ring(first: int, second: int) -> Barrier | None:
        later = takewhile(goes_on, count(2 * second - first, second - first))
        return _located(frozenset({first, second, *later}), names)

    return [replace(x, barrier=ring(*begun[x])) if x in begun else x for x in uses]


def _use(
    ranges: "Ranges", index: int, instruction: Instruction, initialised: set[int] | None
) -> Use | None:
    if "bar.sync" in instruction.classes:
        numbers = ranges.of(index, next(iter(instruction.sources), None))
        numbers = numbers and frozenset(each % _NAMED_BARRIERS for each in numbers)
        barrier = Barrier("named", None, numbers) if numbers else None
        return Use(index, "named", barrier, True, effect_of(instruction) == "blocks")
    if not _names_mbarrier(instruction):
        return None
    effect = effect_of(instruction)
    if effect == "tidies":
        return None
    addresses = ranges.of(index, ranges.cells.barrier(instruction))
    if addresses and instruction.isa == "sass":
        # Registers are reused, so an address may seem to take stray values.
        possible = initialised or _SASS_PLACES
        addresses = frozenset(x for x in addresses if x & _OWN_BLOCK in possible)
    waits = instruction.effects.sync == "poll"
    return Use(index, "mbarrier", _located(addresses, ranges.cells.names), not waits, waits)


def _names_mbarrier(instruction: Instruction) -> bool:
    classes, effects = instruction.classes, instruction.effects
    if instruction.isa == "ptx" or "mbarrier" in classes:
        return "mbarrier" in classes or "mbarrier" in words_of(instruction.opcode)
    copies = effects.completion == "mbarrier" and "tensor" not in effects.writes
    return copies or (effects.sync == "arrive" and "barrier.cluster" not in classes)


def _located(addresses: frozenset[int] | None, variables: Sequence[str]) -> Barrier | None:
    parts = {divmod(x & _OWN_BLOCK, 1 << VARIABLE_BITS) for x in addresses or ()}
    numbers = {number for number, _ in parts}
    if len(numbers) != 1 or len(parts) > _LARGEST_RING or min(numbers) > len(variables):
        return None
    # An address that is a plain number counts from the start of shared memory.
    return Barrier(
        "mbarrier", ("shared", *variables)[min(numbers)], frozenset(place for _, place in parts)
    )


def find_handoffs(
    uses: Sequence[Use], roles_of: Callable[[int], Sequence[Role]]
) -> tuple[Handoff, ...]:
    """A `bar.sync` in common code, or one that three roles wait at, is a meeting: no hand-off."""
    found = []
    for barrier, ring in _rings(uses).items():
        signals: dict[str, list[int]] = defaultdict(list)
        waits: dict[str, list[int]] = defaultdict(list)
        for use in ring:
            roles = roles_of(use.index)
            for role in roles if len(roles) == 1 or not (use.signals and use.waits) else ():
                signals[role.name] += [use.index] * use.signals
                waits[role.name] += [use.index] * use.waits
        if len(waits) > 2 and all(use.signals and use.waits for use in ring):
            continue
        found += [
            Handoff(producer, consumer, barrier, tuple(signalled), tuple(awaited))
            for producer, signalled in signals.items()
            for consumer, awaited in waits.items()
            if producer != consumer and signalled and awaited
        ]
    return tuple(sorted(found, key=lambda each: (each.signals, each.waits)))


def _rings(uses: Iterable[Use]) -> dict[Barrier, list[Use]]:
    """Joins uses that overlap, such as a peeled first pass and the loop after it."""
    rings: dict[Barrier, list[Use]] = {}
    for barrier, members in group_by(uses, lambda use: use.barrier).items():
        if barrier is None:
            continue
        joined = [ring for ring in rings if ring.overlaps(barrier)]
        members += [member for ring in joined for member in rings.pop(ring)]
        places = barrier.places.union(*(ring.places for ring in joined))
        rings[replace(barrier, places=places)] = sorted(members, key=lambda each: each.index)
    return rings
