"""The known contents of shared memory, through which warps hand one another indices and orders.

Warps do not run here in the hardware's order, so a value is trusted only where order cannot
matter. Time is cut into epochs by the barriers that hold a whole block. A load sees what was
stored in an earlier epoch, by its own warp, or by warps that it has since met at a named barrier.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asmscope.flow.values.lanes.spaces import RANK_BIT
from asmscope.flow.values.lanes.values import ALL, NONE, Lanes, Mask, both, lanes, unknown, without
from asmscope.simulate.memo import once_for_all_blocks

Indices = NDArray[np.int64]
_OFFSET = np.uint64((1 << RANK_BIT) - 1)
_MOST_PUT_OFF = 32 << 20  # bytes
_STORE_BYTES = 8 << 10  # at least: each costs time at every load, too
_BY_BYTE = ("_bytes", "_known", "_scalar", "_epochs", "when", "who")


class RaceError(Exception):
    """A load that was trusted may have come after a store that was run later."""


class _Store(NamedTuple):
    address: Lanes
    enabled: Lanes
    size: int
    span: range
    when: int
    epoch: int


def _span(address: Lanes, enabled: Lanes, size: int) -> range:
    """From the first byte that an access may touch to the last."""
    offsets, used = np.broadcast_arrays(
        address.bits & _OFFSET, both(enabled.possible, address.known)
    )
    offsets = offsets[used]
    return range(int(offsets.min()), int(offsets.max()) + size) if len(offsets) else range(0)


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


class _Stamps:
    """For each byte, when it was last read (or written), and a bit for each warp that did so."""

    def __init__(self, size: int) -> None:
        self.when, self.who = np.zeros(size, np.int32), np.zeros(size, np.uint32)

    def mark(self, at: Indices, warps: Indices, now: ArrayLike, kept: Mask) -> None:
        """Where `kept`, the warps of before still count."""
        bits = (1 << warps[:, None]).astype(np.uint32)
        self.who[at] = who = self.who[at] * kept | bits
        self.who[at[self.who[at] != who]] |= np.bitwise_or.reduce(bits, axis=None)
        self.when[at] = now


class SharedMemory:
    """One copy serves all the blocks for as long as they do alike, unless they are `apart`.

    The blocks' copies of a byte lie side by side, so that little memory is touched.
    """

    def __init__(self, blocks: int, warps: int, size: int, apart: bool = False) -> None:
        self._blocks, self._shape, self._size = blocks, (blocks if apart else 1, warps, 32), size
        self._now = self._epoch = 1  # every barrier moves `_now` on
        self._forgotten = self._overwritten = self._last_read = self._last_array_read = 0
        held = self._shape[0] * size
        self._bytes = np.zeros(held, np.uint8)
        self._known, self._scalar = (np.zeros(held, np.bool_) for _ in range(2))
        self._epochs = np.zeros(held, np.int32)  # of each byte's last write
        self._writes, self._reads = _Stamps(held), _Stamps(held)
        # When each warp last met others at a named barrier, and which they were.
        self._met, self._group = np.zeros(warps, np.int32), np.zeros(warps, np.uint32)
        self.wanted: list[range] | None = None  # if given, no other bytes are followed
        self._put_off: dict[Hashable, _Store] = {}
        self._read: set[range] = set()  # what trusted loads have spanned in this epoch

    def barrier(self) -> None:
        self._now = self._epoch = self._now + 1
        self._read.clear()

    def meet(self, present: Lanes, threads: int) -> None:
        """A named barrier. Only one at which all its warps stand together orders anything here."""
        here = present.true & np.ones(self._shape[1:], np.bool_)[None]
        warps = np.flatnonzero(here.all(axis=(0, 2)))
        if 32 * len(warps) == threads and here.sum() == threads * len(here):
            self._now += 1
            self._met[warps], self._group[warps] = self._now, (1 << warps).sum()

    def forget(self) -> None:
        """After a store that may have gone anywhere."""
        if self._last_read >= self._epoch:
            raise RaceError
        self._forgotten = self._epoch

    def overwrite(self) -> None:
        """After a bulk copy. Its destination is taken to hold arrays, and no scalars."""
        if self._last_array_read >= self._epoch:
            raise RaceError
        self._overwritten = self._epoch

    def _ordered(self, stamps: _Stamps, at: Indices, warps: Indices) -> Mask:
        """Whether these warps come after the stamped accesses in every schedule."""
        when, who, warp = stamps.when[at], stamps.who[at], warps[:, None]
        met = (when < self._met[warp]) & (who & ~self._group[warp] == 0)
        ordered: Mask = (when < self._epoch) | (who == 1 << warp) | met
        return ordered

    def _trusts(self, at: Indices, warps: Indices) -> Mask:
        return self._ordered(self._writes, at, warps)

    def _part_for(self, *values: Lanes) -> list[Lanes]:
        """Gives each block its own copy if these differ between blocks. They then fit `_shape`."""
        if self._shape[0] == self._blocks:
            return list(values)
        shared = [
            Lanes(once_for_all_blocks(x.bits), once_for_all_blocks(x.known), x.cause)
            for x in values
        ]
        if all(len(y) == 1 for x in shared for y in (x.bits, x.known) if y.ndim == 3):
            return shared
        written = np.flatnonzero(self._epochs)
        for owner in (self, self._writes, self._reads):
            for name, old in vars(owner).items():
                if name in _BY_BYTE:
                    new = np.zeros((self._size, self._blocks), old.dtype)
                    new[written] = old[written, None]
                    setattr(owner, name, new.ravel())
        self._shape = (self._blocks, *self._shape[1:])
        return list(values)

    def _places(self, address: Lanes, mask: NDArray[np.bool_], size: int) -> tuple[Indices, ...]:
        """The lanes that address real bytes: their block, warp and lane, and those bytes."""
        offsets = np.broadcast_to((address.bits & _OFFSET).view(np.int64), self._shape)
        block, warp, lane = np.nonzero(mask & (offsets + size <= self._size))
        within = offsets[block, warp, lane][:, None] + np.arange(size)
        return block, warp, lane, within * self._shape[0] + block[:, None]

    def load(
        self, base: Lanes, offset: int, enabled: Lanes, size: int, cause: str, only_scalars: bool
    ) -> Lanes:
        address = lanes(base.bits + np.uint64(offset), base.known)
        span = _span(address, enabled, size)
        within = (x.start <= span.start and span.stop <= x.stop for x in self.wanted or ())
        if self.wanted is not None and span and not any(within):
            return unknown(cause)
        self._settle(span)
        address, enabled = self._part_for(address, enabled)
        block, warp, lane, at = self._places(address, both(enabled.possible, address.known), size)
        lost = np.maximum(self._forgotten, self._overwritten * ~self._scalar[at])
        intact = self._known[at] & (self._epochs[at] > lost)
        intact &= self._scalar[at] | (not only_scalars)
        trusted = (self._trusts(at, warp) & intact).all(axis=1)
        block, warp, lane, at = (each[trusted] for each in (block, warp, lane, at))
        if len(at):
            self._last_read = self._now
            self._read.add(span)
            self._last_array_read = self._last_array_read if self._scalar[at].all() else self._now
            self._reads.mark(at, warp, self._now, self._reads.when[at] >= self._epoch)
        bits, known = np.zeros(self._shape, np.uint64), np.zeros(self._shape, np.bool_)
        shifts = np.arange(0, 8 * size, 8, dtype=np.uint64)
        bits[block, warp, lane] = (self._bytes[at].astype(np.uint64) << shifts).sum(axis=1)
        known[block, warp, lane] = True
        if (known | enabled.false).all():
            known = ALL
        return lanes(bits[:1] if (bits == bits[:1]).all() else bits, known, cause)

    def store(self, address: Lanes, enabled: Lanes, size: int, values: Sequence[Lanes]) -> None:
        """`values` are the elements, which share `size` equally; none if they are not known."""
        if without(enabled.possible, address.known) is not NONE:
            return self.forget()
        span = _span(address, enabled, size)
        if self.wanted is not None and not any(_overlap(span, each) for each in self.wanted):
            return None
        if any(each.known is not NONE for each in values):
            self._settle(span)
            address, enabled, *values = self._part_for(address, enabled, *values)
            return self._store(address, enabled, size, values)
        # Unknown data matters only to a later load, and often none follows, so it is put off.
        # Loops store it to the same few places, and only the latest time of that is news.
        arrays = (address.bits, enabled.possible)
        key = (size, *((each.shape, each.tobytes()) for each in arrays))
        earlier = self._put_off.get(key)
        held = max(sum(each.nbytes for each in arrays), _STORE_BYTES)
        if not earlier and len(self._put_off) * held > _MOST_PUT_OFF:
            self._settle(range(self._size))
        self._put_off[key] = _Store(address, enabled, size, span, self._now, self._epoch)
        if not earlier and any(_overlap(span, each) for each in self._read):  # they may race
            address, enabled = self._part_for(address, enabled)
            self._store(address, enabled, size, ())
        return None

    def _settle(self, wanted: range) -> None:
        """Applies the stores that were put off, as far as they may bear on these bytes."""
        for key in [key for key, each in self._put_off.items() if _overlap(each.span, wanted)]:
            address, enabled, size, _, now, epoch = self._put_off.pop(key)
            address, enabled = self._part_for(address, enabled)
            _, warps, _, at = self._places(address, enabled.possible, size)
            self._epochs[at] = np.maximum(self._epochs[at], epoch)
            self._known[at], before = False, self._writes.when[at]
            self._writes.mark(at, warps, np.maximum(before, now), before >= epoch)

    def _store(self, address: Lanes, enabled: Lanes, size: int, values: Sequence[Lanes]) -> None:
        *lane, at = self._places(address, enabled.possible, size)
        new, known = np.zeros(at.shape, np.uint8), np.zeros(at.shape, np.bool_)
        for number, value in enumerate(values):
            width = size // len(values)
            bits, sure = (
                np.broadcast_to(each, self._shape)[tuple(lane)][:, None]
                for each in (value.bits, both(value.known, enabled.true))
            )
            part = slice(number * width, (number + 1) * width)
            new[:, part] = bits.astype(np.uint64) >> np.arange(0, 8 * width, 8, dtype=np.uint64)
            known[:, part] = sure
        changes = ~(known & self._known[at] & (new == self._bytes[at]))
        if (changes & ~self._ordered(self._reads, at, lane[1])).any():
            raise RaceError
        contested = ~self._ordered(self._writes, at, lane[1])
        known &= ~(changes & contested)
        self._bytes[at], self._known[at] = new, True
        self._known[at[~known | (self._bytes[at] != new)]] = False
        self._epochs[at], self._scalar[at] = self._epoch, np.ptp(address.bits & _OFFSET) == 0
        self._writes.mark(at, lane[1], self._now, contested)
