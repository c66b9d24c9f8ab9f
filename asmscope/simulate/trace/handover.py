"""Shared memory for a trace, in which warps also hand values over through mbarriers.

Counting trusts a value only across a block barrier. A trace trusts the first value that a byte is
given, too: a load that could come before that store is a race, which `verify` reports.
"""

from collections.abc import Sequence

import numpy as np

from asmscope.flow.values.lanes.spaces import RANK_BIT
from asmscope.flow.values.lanes.values import Lanes, Mask, conjunction, lanes, without
from asmscope.simulate.shared import Indices, RaceError, SharedMemory


class ClusterMemory(SharedMemory):
    """The blocks of one cluster, by rank. `earlier` is the memory of a run that missed a value."""

    def __init__(self, blocks: int, warps: int, size: int, earlier: "ClusterMemory | None") -> None:
        super().__init__(blocks, warps, size, apart=True)
        self._ranks = np.arange(blocks, dtype=np.uint64).reshape(-1, 1, 1)
        self._first = np.full(blocks * size, -1, np.int16)  # each byte's first value, if known
        self._changed, self._missed, self._foreign, self._foreseen = np.zeros(
            (4, blocks * size), np.bool_
        )
        if earlier:
            self._foreseen = seen = (earlier._missed | earlier._foreseen) & (earlier._first >= 0)
            self._first[seen], self._bytes[seen] = earlier._first[seen], earlier._first[seen]
            self._known[seen], self._scalar[seen], self._epochs[seen] = True, True, self._epoch

    @property
    def missed_a_value(self) -> bool:
        """Whether a load was run before the store that it waits for."""
        return bool((self._missed & (self._first >= 0)).any())

    def _trusts(self, at: Indices, warps: Indices) -> Mask:
        self._missed[at[self._epochs[at] == 0]] = True
        return super()._trusts(at, warps) & ~self._foreign[at] | ~self._changed[at]

    def store(self, address: Lanes, enabled: Lanes, size: int, values: Sequence[Lanes]) -> None:
        ranks = address.bits >> np.uint64(RANK_BIT) & np.uint64(0xFF)
        remote = np.broadcast_to(
            enabled.possible & address.known & (ranks != self._ranks), self._shape
        )
        for source, target in {
            (x, int(np.broadcast_to(ranks, self._shape)[x, y, z]))
            for x, y, z in zip(*np.nonzero(remote), strict=True)
        }:
            going = lanes(remote & (self._ranks == source) & (ranks == target))
            moved = [
                self._handed(x, source, target)
                for x in (address, conjunction(going, enabled), *values)
            ]
            # Blocks keep no common time here, so only a byte's first value is trusted.
            at = self._places(moved[0], moved[1].possible, size)[-1]
            if self._reads.when[at].any():
                raise RaceError
            self._foreign[at] = True
            self._settle(range(self._size))
            self._store(moved[0], moved[1], size, moved[2:])
        if remote.any():
            enabled = lanes(without(enabled.true, remote), enabled.known | remote, enabled.cause)
        super().store(address, enabled, size, values)

    def _handed(self, value: Lanes, source: int, target: int) -> Lanes:
        """With what one block holds in the place of another's."""
        bits, known = (np.broadcast_to(x, self._shape) for x in (value.bits, value.known))
        return lanes(*(np.roll(x, target - source, axis=0) for x in (bits, known)), value.cause)

    def _store(self, address: Lanes, enabled: Lanes, size: int, values: Sequence[Lanes]) -> None:
        at = self._places(address, enabled.possible & address.known, size)[-1]
        fresh = self._epochs[at] == 0
        super()._store(address, enabled, size, values)
        now = np.where(self._known[at], self._bytes[at].astype(np.int16), -1)
        self._first[at[fresh]] = now[fresh]
        self._changed[at] |= self._first[at] != now
