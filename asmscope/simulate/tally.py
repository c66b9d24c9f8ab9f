"""What is counted, and the sums. Every count is a pair of bounds, equal where it is known.

`tma_bytes` counts a load at the `expect_tx` that announces it, and a store by its size or its
descriptor's box, once for a warp whose lanes all store the same box. In `window_sync`, a wait
inside the MMA's loop counts once each time the loop is entered.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum, auto

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.values.lanes.values import Lanes, Mask
from asmscope.isa.model import Function

Counts = NDArray[np.float64]
Times = int | NDArray[np.int64]  # for all blocks, or for each
LOW, HIGH = 0, 1


class Metric(IntEnum):
    EXECUTIONS = 0
    LANES = auto()
    DIVERGENT_BRANCHES = auto()
    GLOBAL_SECTORS = auto()
    GLOBAL_SECTORS_IDEAL = auto()
    SHARED_WAVEFRONTS = auto()
    SHARED_WAVEFRONTS_IDEAL = auto()
    GLOBAL_BYTES = auto()
    TMA_BYTES = auto()
    SHARED_BYTES = auto()
    FLOPS = auto()
    LOCAL_BYTES = auto()
    LOCAL_SECTORS = auto()


def per_warp(mask: Mask) -> NDArray[np.int64]:
    """How many lanes of each warp are set."""
    count: NDArray[np.int64] = mask.sum(axis=-1) * (32 // mask.shape[-1])
    return count


def lane_bounds(present: Lanes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    sure = per_warp(present.true)
    return sure, sure if present.possible is present.true else per_warp(present.possible)


class Cost:
    """What one pass over an instruction adds, shaped (metric, bound, blocks or 1, warps or 1)."""

    def __init__(self, bounds: dict[Metric, tuple[ArrayLike, ArrayLike]], cause: str) -> None:
        shape = np.broadcast_shapes(
            (1, 1), *(np.shape(x) for pair in bounds.values() for x in pair)
        )
        self.counts = np.zeros((len(Metric), 2, *shape))
        for metric, pair in bounds.items():
            self.counts[metric, LOW], self.counts[metric, HIGH] = pair
        self.cause = cause if (self.counts[:, LOW] != self.counts[:, HIGH]).any() else ""


@dataclass(frozen=True, eq=False)
class Site:
    """The instructions of a function to each of which a cost is charged."""

    function: Function
    indices: list[int]


Charge = tuple[Site | Loop, Cost, str]  # with why it may fall due any number of times


@dataclass
class Tally:
    """Sums over blocks, each block standing for as many as its weight says."""

    warps: int
    # For each function that ran: (instruction, metric, bound, warp of the block).
    counts: dict[Function, Counts] = field(default_factory=dict)
    causes: dict[tuple[Function, int], str] = field(default_factory=dict)  # of unequal bounds
    entries: dict[Loop, Counts] = field(default_factory=dict)  # (bound, warp of the block)
    # Why any instruction may have run more often than was counted.
    cut_short: str = ""
    assumed: set[str] = field(default_factory=set)  # ptxas's rare helpers, taken not to be called

    def entries_of(self, loop: Loop) -> Counts:
        return self.entries.setdefault(loop, np.zeros((2, self.warps)))

    def of(self, function: Function) -> Counts:
        if function not in self.counts:
            self.counts[function] = np.zeros(
                (len(function.instructions), len(Metric), 2, self.warps)
            )
        return self.counts[function]


class Ledger:
    """Charges for one batch of blocks. A cost that recurs is only counted until `settle`."""

    def __init__(self, tally: Tally, weights: Counts) -> None:
        self._tally, self._weights = tally, weights
        self.charges: defaultdict[Charge, Times] = defaultdict(int)
        # The finite bounds of each block's own totals: (metric, bound, block).
        self.totals = np.zeros((len(Metric), 2, len(weights)))
        # Equal for blocks that ran the same instructions with the same number of lanes.
        self.signatures = np.zeros(len(weights), np.uint64)

    def settle(self) -> None:
        tally, shape = self._tally, (len(Metric), 2, len(self._weights), self._tally.warps)
        for (site, cost, endless), times in self.charges.items():
            counts, weights = cost.counts, self._weights * times
            if counts.shape[2] == 1:
                weighted = counts[:, :, 0] * weights.sum()
            else:
                ran = weights > 0  # an endless cost times none is none
                weighted = np.einsum("mkbw,b->mkw", counts[:, :, ran], weights[ran])
            if endless:
                weighted[:, HIGH][weighted[:, HIGH] > 0] = np.inf
            if isinstance(site, Loop):
                tally.entries_of(site)[:] += weighted[Metric.EXECUTIONS]
                continue
            tally.of(site.function)[site.indices] += weighted
            if cause := endless or cost.cause:
                for index in site.indices:
                    tally.causes.setdefault((site.function, index), cause)
            own = counts.sum(axis=-1) * (shape[-1] // counts.shape[-1])
            own = np.where(np.isinf(own), 0, own) * times
            self.totals += own * len(site.indices)
            salt = np.uint64(hash((site.indices[0], len(site.function.instructions))) % (1 << 64))
            self.signatures += own.sum(axis=(0, 1)).astype(np.uint64) * salt
        self.charges.clear()
