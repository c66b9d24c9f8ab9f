"""The addresses that a few blocks of the launch really use, and the shape that they make."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asmscope.analysis.rules.evidence.accesses import WIDEST
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.core.launch import WARP_SIZE
from asmscope.flow.values.lanes.spaces import lies_in
from asmscope.flow.values.lanes.step import reader
from asmscope.flow.values.lanes.values import NONE, Lanes
from asmscope.simulate.counting import count_traffic
from asmscope.simulate.launch import prepared
from asmscope.simulate.machine import Machine, StepLimitError
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import Observer
from asmscope.simulate.paths import Path
from asmscope.simulate.program import Action
from asmscope.simulate.start import BUFFER_SPACING
from asmscope.simulate.traffic import LINE_BYTES

Addresses = NDArray[np.int64]  # by block and thread; _IDLE where there is none

_IDLE, _NOWHERE = -1, 1 << 62
_PASSES = 2  # of each access
_STEP_LIMIT = 500_000
_BLOCKS, _SCATTER = 7, 2654435761  # a prime, so that the blocks differ on every axis
_BLOCK_BIT = 52  # keeps the addresses of different blocks apart
_WORD = 4


def _commonest(values: Addresses) -> int:
    """0 if there are none."""
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()]) if found.size else 0


def _runs(addresses: Addresses, sizes: Addresses) -> tuple[Addresses, Addresses]:
    """Where each stretch of adjacent bytes starts, and its length."""
    order = np.argsort(addresses)
    starts, ends = addresses[order], np.maximum.accumulate((addresses + sizes)[order])
    first = np.flatnonzero(np.append(True, starts[1:] > ends[:-1]))
    return starts[first], ends[np.append(first[1:], len(ends)) - 1] - starts[first]


@dataclass(frozen=True)
class Footprint:
    """What some accesses touch the first time that they run. All figures are in bytes."""

    addresses: Addresses  # by access, block and thread
    sizes: Addresses  # by access
    moves: Addresses  # how far each address has moved when it next runs
    block_x: int

    def _touched(self, chosen: tuple[slice | int, ...] = ()) -> tuple[Addresses, Addresses]:
        sizes = np.broadcast_to(self.sizes[:, None, None], self.addresses.shape)[chosen]
        used = self.addresses[chosen] != _IDLE
        return self.addresses[chosen][used], sizes[used]

    @cached_property
    def _block_runs(self) -> tuple[Addresses, Addresses]:
        return _runs(*self._touched())

    @cached_property
    def _own_runs(self) -> Addresses:
        """Those of the busiest thread."""
        busy = (self.addresses != _IDLE).sum(axis=0)
        block, thread = map(int, np.unravel_index(busy.argmax(), busy.shape))
        return _runs(*self._touched((slice(None), block, thread)))[1]

    @property
    def row(self) -> int:
        """The adjacent bytes that a block takes, around a typical one."""
        lengths = np.sort(self._block_runs[1])
        return int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])

    @property
    def row_alignment(self) -> int:
        """What the starts and the ends of all those rows divide by, up to 16."""
        return int(np.gcd.reduce(np.concatenate([*self._block_runs, [WIDEST]])))

    @property
    def shift(self) -> int | None:
        """How far past a multiple of 16 nearly all rows start. None if their pitch moves them."""
        starts = self._block_runs[0] % WIDEST
        return _commonest(starts) if (starts == _commonest(starts)).mean() > 0.9 else None

    @property
    def is_box(self) -> bool:
        """Whether each block's rows are evenly spaced, as those of a 2D tile."""
        starts = self._block_runs[0]
        gaps = np.diff(starts)[np.diff(starts >> _BLOCK_BIT) == 0]
        return not gaps.size or bool((gaps == _commonest(gaps)).mean() > 0.75)

    @property
    def own(self) -> int:
        """The adjacent bytes that one thread takes."""
        return _commonest(self._own_runs)

    @property
    def own_alignment(self) -> int:
        """What each thread's lowest address divides by, up to 16."""
        lowest = np.where(self.addresses == _IDLE, _NOWHERE, self.addresses).min(axis=0)
        return int(np.gcd.reduce(lowest, axis=None, initial=WIDEST))

    @property
    def held(self) -> int:
        """All that one thread takes."""
        return int(self._own_runs.sum())

    @property
    def repeats(self) -> float:
        """How often a block touches each of its bytes."""
        return float(self._touched()[1].sum() / self._block_runs[1].sum())

    @property
    def span(self) -> int:
        """From the lowest address of any block to the highest."""
        return int(np.ptp(self._touched()[0] % (1 << _BLOCK_BIT)))

    @property
    def is_filled(self) -> bool:
        """Whether another block or the next pass was seen to take bytes beside a block's own."""
        addresses, sizes = self._touched()
        joined = _runs(addresses % (1 << _BLOCK_BIT), sizes)[1].max()
        near = (self.moves != 0) & (abs(self.moves) <= self.row)
        return bool(joined > self._block_runs[1].max() or near.any())

    @property
    def takers(self) -> float:
        """The share of the busiest block's threads that take part."""
        return float((self.addresses != _IDLE).any(axis=0).mean(axis=-1).max())

    @property
    def walks(self) -> bool:
        """Whether each thread goes on where it left off."""
        return _commonest(self.moves) == self.own

    @property
    def is_steady(self) -> bool:
        """Whether the lanes keep their distances from one pass to the next."""
        return len(np.unique(self.moves)) <= len(self.sizes)

    def _step(self, threads: int) -> int:
        before, after = self.addresses[..., :-threads], self.addresses[..., threads:]
        return _commonest((after - before)[(before != _IDLE) & (after != _IDLE)])

    @property
    def x_step(self) -> int:
        """From one lane's address to the next one's, mostly."""
        return self._step(1)

    @property
    def y_step(self) -> int:
        return self._step(self.block_x)

    @property
    def collision(self) -> int:
        """In shared memory: the usual distance between lanes that collide. 0 if none do."""
        gaps = []
        for addresses, size in zip(self.addresses, self.sizes.tolist(), strict=True):
            unit = max(size, _WORD)
            phases = np.where(addresses == _IDLE, _IDLE, addresses // unit * unit)
            phases = phases.reshape(-1, 1, LINE_BYTES // unit)
            apart = phases - phases.transpose(0, 2, 1)
            collide = (apart > 0) & (apart % LINE_BYTES == 0) & (phases.transpose(0, 2, 1) >= 0)
            gaps.append(apart[collide])
        return _commonest(np.concatenate(gaps))


class _Recorder(Observer):
    def __init__(self, code: Code, wanted: Iterable[int], shape: tuple[int, ...]) -> None:
        super().__init__(Memo())
        self._code, self._missing, self._shape = code, set(wanted), shape
        self.seen: dict[tuple[int, bool], list[Addresses]] = defaultdict(list)
        self.sizes: dict[int, int] = {}

    def observe(self, action: Action, path: Path, enabled: Lanes, endless: str) -> None:
        index, access = action.site.indices[0], action.access
        if index not in self._missing or self._code[index] is not action.instruction:
            return
        if access and action.probe:
            if enabled.possible is NONE:
                return
            self.sizes[index] = access.size
            address = reader(access.address)(path.values)
            generic = not access.space and bool(lies_in("shared", address.bits).any())
            passes = self.seen[index, generic or access.kind == "copy" or access.space == "shared"]
            passes.append(self._spread(address, enabled))
            if access.source is not None:
                source = reader(access.source)(path.values)
                self.seen[index, False].append(self._spread(source, enabled))
            if len(passes) < _PASSES and self._code.flow.work_loop_of(index):
                return
        self._missing.remove(index)
        if not self._missing:
            raise StepLimitError

    def _spread(self, address: Lanes, enabled: Lanes) -> Addresses:
        blocks = np.arange(self._shape[0]).reshape(-1, 1, 1) << _BLOCK_BIT
        bits = address.bits.astype(np.int64) % (1 << _BLOCK_BIT) + blocks
        found = np.where(enabled.possible & address.known, bits, _IDLE)
        return np.broadcast_to(found, self._shape).reshape(self._shape[0], -1)


class Footprints:
    """Runs the first block, its neighbours and a few others, until all `wanted` have been seen."""

    def __init__(self, kernel: Evidence, code: Code, wanted: Sequence[int]) -> None:
        subject, launch = kernel.subject, kernel.subject.launch
        found = subject.in_isa(code.isa)
        assert launch and found
        spread = [each * _SCATTER % launch.blocks for each in range(_BLOCKS)]
        wide, high, _ = launch.grid
        spread += [each for each in (1, wide, wide * high) if each < launch.blocks]
        blocks = np.unique(np.array(spread, np.uint64))
        program, start = prepared(
            code.flow, found[1].functions, launch, count_traffic, subject.cubin
        )
        recorder = _Recorder(code, wanted, (len(blocks), launch.warps, WARP_SIZE))
        with suppress(StepLimitError):
            Machine(program, start, start.values_in(blocks), recorder, _STEP_LIMIT, None).run()
        self._block_x, self._sizes = launch.block[0], recorder.sizes
        self._seen = {key: x for key, x in recorder.seen.items() if (x[0] != _IDLE).any()}

    def buffer(self, index: int) -> int | None:
        """A number for the allocation that a global access falls in."""
        passes = self._seen.get((index, False))
        return int(passes[0].max()) % (1 << _BLOCK_BIT) // BUFFER_SPACING if passes else None

    def feeds(self, store: int, load: int) -> bool:
        """Whether a thread was seen to load what it had stored."""
        both = self.of([store, load])
        if not both or len(both.sizes) < 2:
            return False
        (written, read), (wide, long) = both.addresses, both.sizes
        return bool(((written != _IDLE) & (read < written + wide) & (written < read + long)).any())

    def of(self, indices: Iterable[int], shared: bool = False) -> Footprint | None:
        """None if no block came to them, or data decides their addresses."""
        seen = {i: self._seen[i, shared] for i in indices if (i, shared) in self._seen}
        if not seen:
            return None
        again = [x for x in seen.values() if len(x) > 1]
        moves = [(b - a)[(a != _IDLE) & (b != _IDLE)] for a, b in again]
        return Footprint(
            np.stack([each[0] for each in seen.values()]),
            np.array([self._sizes[index] for index in seen]),
            np.concatenate([np.zeros(0, np.int64), *moves]),
            self._block_x,
        )
