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
        remote = enabled.possible & address.known & (ranks != self._ranks)
        distances = (ranks - self._ranks).view(np.int64) * remote
        for distance in filter(None, np.unique(distances).tolist()):
            going = conjunction(enabled, lanes(distances == distance))
            self._deliver(size, *(self._handed(x, distance) for x in (address, going, *values)))
        if remote.any():
            enabled = lanes(without(enabled.true, remote), enabled.known | remote, enabled.cause)
        super().store(address, enabled, size, values)

    def _handed(self, value: Lanes, distance: int) -> Lanes:
        """As the block that many ranks on receives it."""
        bits = np.roll(np.broadcast_to(value.bits, self._shape), distance, axis=0)
        known = np.roll(np.broadcast_to(value.known, self._shape), distance, axis=0)
        return lanes(bits, known, value.cause)

    def _deliver(self, size: int, address: Lanes, enabled: Lanes, *values: Lanes) -> None:
        """Blocks keep no common time here, so only the first value of such a byte is trusted."""
        at = self._places(address, enabled.possible, size)[-1]
        if self._reads.when[at].any():
            raise RaceError
        self._foreign[at] = True
        self._settle(range(self._size))
        self._store(address, enabled, size, values)

    def _store(self, address: Lanes, enabled: Lanes, size: int, values: Sequence[Lanes]) -> None:
        at = self._places(address, enabled.possible & address.known, size)[-1]
        fresh = self._epochs[at] == 0
        super()._store(address, enabled, size, values)
        now = np.where(self._known[at], self._bytes[at].astype(np.int16), -1)
        self._first[at[fresh]] = now[fresh]
        self._changed[at] |= self._first[at] != now
