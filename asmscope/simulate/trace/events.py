"""The form of a trace, which is the same for PTX and SASS.

A loop repeats the same few events, so they are shared, and compared by identity.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from asmscope.isa.model import Instruction
from asmscope.simulate.trace.footprints import Footprint

# What carries out an asynchronous operation. Each has its own way to report the end.
Unit = Literal["cp.async", "bulk", "wgmma", "tcgen05", "tcgen05.ld", "tcgen05.st", "st.async"]
FaultKind = Literal["hang", "schedule", "barrier", "misaligned", "out-of-bounds"]


class Place(NamedTuple):
    """Where an mbarrier is: a block's rank in its cluster, and an address in its shared memory."""

    block: int
    address: int


class Touch(NamedTuple):
    footprint: Footprint
    writes: bool
    doubt: str = ""  # why the footprint may be more than is really touched
    # Where each lane has an address of its own: 32 int64s, -1 for a lane with none, and its size.
    starts: bytes = b""
    size: int = 0


class Operation:
    """What an instruction does beyond its own registers."""


@dataclass(eq=False)
class MemoryAccess(Operation):
    """A load, store or atomic in shared memory."""

    touches: tuple[Touch, ...]


@dataclass(eq=False)
class Async(Operation):
    """Starts a copy or an MMA. With `signals`, it brings `size` bytes to each of those barriers."""

    unit: Unit
    touches: tuple[Touch, ...] = ()
    signals: tuple[Place, ...] = ()
    size: int | None = None
    tensor_map: int | None = None  # its address, if its box is not known
    accumulator: tuple[int, ...] | None = None  # a tcgen05 MMA's address and shape


@dataclass(eq=False)
class Commit(Operation):
    """Closes a group of a unit's operations."""

    unit: Unit


@dataclass(eq=False)
class Await(Operation):
    """Waits until at most `pending` groups are left. With `commits`, it closes a group first."""

    unit: Unit
    pending: int = 0
    commits: bool = False


@dataclass(eq=False)
class BlockBarrier(Operation):
    """`threads` is None for all that have not exited."""

    number: int
    threads: int | None
    waits: bool
    aligned: bool = True  # every lane of a warp must run it together


@dataclass(eq=False)
class ClusterBarrier(Operation):
    waits: bool


@dataclass(eq=False)
class Init(Operation):
    """Sets an mbarrier up for `count` arrivals. With None, it ends the barrier's life."""

    place: Place
    count: int | None


@dataclass(eq=False)
class Arrive(Operation):
    """Sums over the lanes. With a `unit`, it arrives once that unit's earlier operations end."""

    places: tuple[Place, ...]
    count: int
    expects: int = 0  # bytes; negative for bytes that have come
    drops: bool = False  # later phases expect `count` fewer arrivals
    unit: Unit | None = None


@dataclass(eq=False)
class Wait(Operation):
    """On an mbarrier. With no `parity`, for the phase of the warp's own last arrival."""

    place: Place
    parity: int | None


@dataclass(eq=False)
class Peek(Operation):
    """One test of an mbarrier, with no loop around it. It is traced as having failed."""

    place: Place
    parity: int | None


@dataclass(eq=False)
class Fence(Operation):
    kind: Literal["proxy", "wgmma", "tcgen05", "memory", "warp", "other"]


@dataclass(eq=False)
class SetRegisters(Operation):
    count: int


@dataclass(eq=False)
class Allocate(Operation):
    """Takes or frees columns of tensor memory."""

    first: int
    columns: int
    frees: bool


class Exit(Operation):
    """The last event of a warp that ran to its end."""


@dataclass(eq=False)
class Invalid(Operation):
    """An instruction whose operands break its own rules."""

    kind: FaultKind
    reason: str


@dataclass(eq=False)
class Unknown(Operation):
    """With `orders` it may wait or signal, so nothing can be said of what the warp does next."""

    reason: str
    orders: bool


@dataclass(eq=False, slots=True)
class Event:
    """One instruction and its operation, or a run of instructions that have none.

    `lanes` has a bit for each lane that runs it. With a `doubt`, they only may.
    """

    instructions: tuple[Instruction, ...]
    lanes: int
    operation: Operation | None = None
    doubt: str = ""
    continued: bool = False  # a further operation of the instruction that the last event issued

    @property
    def instruction(self) -> Instruction:
        return self.instructions[0]


@dataclass(frozen=True)
class Trace:
    """The warps of one cluster, block after block. A block that is in no cluster is its own."""

    blocks: tuple[int, ...]  # their numbers in the grid, by rank
    warps: list[list[Event]]
    threads: int  # in a block
    registers: int | None = None  # that each thread starts with, if `setmaxnreg` takes effect
    assumptions: tuple[str, ...] = ()  # what was not known, and how it was filled in
    # For each warp, where loops were cut: how many each event of an instruction stands for.
    scales: Sequence[Mapping[Instruction, float]] = ()

    @property
    def warps_per_block(self) -> int:
        return len(self.warps) // len(self.blocks)

    @cached_property
    def ordering(self) -> list[list[int]]:
        """For each warp, the positions of the events that a replay must take in turn."""
        plain = (type(None), MemoryAccess)
        return [
            [at for at, event in enumerate(events) if type(event.operation) not in plain]
            for events in self.warps
        ]

    @cached_property
    def tallies(self) -> list[dict[Event, float]]:
        """How often each warp has each of its events, with those that were cut."""
        return [
            {x: times * self.scale_of(warp, x) for x, times in Counter(events).items()}
            for warp, events in enumerate(self.warps)
        ]

    def scale_of(self, warp: int, event: Event) -> float:
        return self.scales[warp].get(event.instruction, 1) if self.scales else 1

    def pass_of(self, warp: int, position: int) -> int:
        """1 for the first time that the warp runs that instruction, 2 for the next, and so on."""
        events, own = self.warps[warp], self.warps[warp][position].instructions
        # One instruction may give several events in a row.
        runs = (
            same for same, _ in groupby(events[: position + 1], lambda x: x.instructions == own)
        )
        return sum(runs)
