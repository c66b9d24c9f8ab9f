"""The plans of persistent.cu, the model of time that chooses among them, and their launches.

`asmscope estimate` needs a build of each candidate, so this is a formula instead. Its constants
are SM cycles, fitted on an H100 as docs/gemm-exp.md tells.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from asmscope import Cuda, Descriptor, Tensor, cdiv
from asmscope.kernels.gemm_exp.plans import MHZ, Product

TYPES = {"float32": "tf32", "float16": "f16", "bfloat16": "bf16"}
SHARED_BYTES = 227 * 1024
BUFFER_BYTES = 2 * 4096  # for C: one for each warpgroup
BAND_ROWS = 2304  # of C, that a wave covers
# The clusters of each size that an H100 runs at once, by cuOccupancyMaxActiveClusters.
CLUSTERS = {1: 132, 2: 66, 3: 39, 4: 30, 6: 17, 8: 15}


class Plan(NamedTuple):
    m: int
    n: int
    share: str = ""  # "a" or "b": the operand whose tiles a pair of blocks loads once
    split: int = 1  # the blocks that share a tile's K

    def __str__(self) -> str:
        cluster = self.share or (self.split if self.split > 1 else "")
        return f"{self.m}x{self.n}/{cluster}".rstrip("/")

    @property
    def rows(self) -> int:
        """A warpgroup's. The two stand side by side if each can have a multiple of 64 columns."""
        return self.m // 2 if self.n % 128 else self.m

    @property
    def bands(self) -> int:
        """Of 64 columns, in a warpgroup's part of the tile."""
        return self.m * self.n // self.rows // 128

    @property
    def stage_bytes(self) -> int:
        return (self.m + self.n) * 128 + 16  # with two mbarriers

    @property
    def stages(self) -> int:
        return min((SHARED_BYTES - 2 * BUFFER_BYTES) // self.stage_bytes, 12)

    @property
    def pair(self) -> tuple[int, int]:
        """The tiles down and across that run together."""
        return 1 + (self.share == "b"), 1 + (self.share == "a")


def fits(plan: Plan, product: Product) -> bool:
    """Whether the sums fit in registers, and those of a split in shared memory."""
    if not (plan.m in range(16, 257, 16) and plan.n in range(64, 385, 64)):
        return False
    registers = plan.bands * (plan.rows // 2 + 8 * product.b_is_awkward)
    splits = plan.split in CLUSTERS and plan.m * plan.n <= 32768
    return registers <= 200 and (plan.split == 1 or splits)


def candidates(product: Product) -> list[Plan]:
    """The plans that fit, of the kinds that were timed."""
    steps, found = cdiv(product.K * product.size, 128), []
    for m, n in ((m, n) for n in range(64, 385, 64) for m in range(16, 257, 16)):
        if m * n >= 12288 or n <= 128:
            found += [Plan(m, n)] * (m * n <= 32768 or m % 32 == 0)
            found += [Plan(m, n, share) for share in "ab" if m * n >= 6144]
            most = 8 if m * n <= 16384 and n <= 128 else 4 if n <= 128 or m % 32 == 0 else 1
            splits = (split for split in CLUSTERS if 1 < split <= min(most, steps))
            found += [Plan(m, n, split=split) for split in splits if n <= 256]
    return [plan for plan in found if fits(plan, product)]


def tiles_of(plan: Plan, product: Product) -> tuple[int, int]:
    """Down and across, in whole pairs."""
    down, across = plan.pair
    return cdiv(product.M, plan.m * down) * down, cdiv(product.N, plan.n * across) * across


def _slowest(*limits: float) -> float:
    """A little over the largest, since limits that hold at once overlap imperfectly."""
    return float(sum(limit**4 for limit in limits) ** 0.25)


def _straddling(pitch: int) -> float:
    """What a row of 128 bytes costs, if it may lie across two lines of the cache."""
    return 1.35 if pitch % 64 else 1.24 if pitch % 128 else 1


def time_us(plan: Plan, product: Product) -> float:
    (M, K, N, size), (m, n), (down, across) = product[:4], plan[:2], plan.pair
    (rows, columns), paired = tiles_of(plan, product), bool(plan.share)
    waves = cdiv(rows * columns, CLUSTERS[plan.split])
    together, steps = rows * columns / waves, cdiv(cdiv(K * size, 128), plan.split)

    # DRAM gives A and B once, and again as far as a wave's part of them crowds L2.
    high = min(rows, max(BAND_ROWS / m, together / columns))
    of_wave = (min(high, together) * m + min(columns, max(together / high, 1)) * n) * K * size
    once = (M + N) * K * size
    reading = (once + 1.6 * max(of_wave * waves - once, 0) * min(of_wave / 3e7, 1)) / 1980

    # One step of one block. A narrow wgmma takes as long as a wider one.
    tensor = 3.54 * plan.bands * _slowest(plan.rows, 96 if product.b_is_awkward else 35)
    shared_memory = 0.632 * (2 * plan.bands * (64 + plan.rows) + m + n)
    of_a = min(M, m) * _straddling(K * size)
    of_b = min(N, n) * (1.04 * _straddling(N * size) if product.b_by_row else _straddling(K * size))
    tma = 1.47 * (of_a + of_b) + 3.74 * (max(m - M, 0) + max(n - N, 0))
    dram = reading / waves / steps
    l2 = (of_a / across + of_b / down) * together * plan.split / 82 + 0.692 * dram
    latency = (893 + 549 * paired + 1.71 * dram) / (plan.stages - 1)
    step = _slowest(tensor, shared_memory, tma, l2, dram, latency, 178)

    ending = m * n * (0.0223 + 0.0578 * size) / plan.split
    if plan.split > 1:
        ending += 3390 + 270 * plan.split + 0.218 * m * n
    cycles = max(waves * (steps * step + ending), reading + M * N * size / 1670)
    return (8930 + 4440 * paired + 0.66 * (m + n) + cycles) / MHZ


@lru_cache
def choose(product: Product, given: str | None = None) -> Plan:
    """The plan that is given as text, or else the one that the model finds fastest."""
    if given is None:
        return min(candidates(product), key=lambda plan: time_us(plan, product))
    if found := re.fullmatch(r"(\d+)x(\d+)(?:/([ab])|/(\d+))?", given):
        plan = Plan(int(found[1]), int(found[2]), found[3] or "", int(found[4] or 1))
        if fits(plan, product):
            return plan
    raise ValueError(
        f"plan={given}: expected a tile that fits, such as 144x192 (multiples of 16 and of 64),"
        " and perhaps /a, /b, /2, /3, /4, /6 or /8"
    )


def launch(a: Tensor, b: Tensor, c: Tensor, product: Product, plan: Plan, exp: bool) -> Cuda:
    (rows, columns), (down, across) = tiles_of(plan, product), plan.pair
    (M, K, N), k, tiles = product[:3], 128 // product.size, rows * columns
    height = cdiv(rows // down, cdiv(rows * plan.m, BAND_ROWS))
    steps = max(cdiv(K, k), plan.split)  # each part takes a step, if only of zeros
    of_stages = plan.stages * plan.stage_bytes
    buffers = 4 if of_stages + 4 * BUFFER_BYTES <= SHARED_BYTES else 2
    of_b = Descriptor(b, (32, k)) if product.b_by_row else Descriptor(b, (plan.n // 2, k), True)
    descriptors = Descriptor(a, (plan.m // 2, k)), of_b, Descriptor(c, (8, k))
    return Cuda(
        source="persistent.cu",
        function="gemm_exp",
        grid=(tiles * plan.split if plan.split > 1 else min(tiles, CLUSTERS[1]),),
        block=(384,),
        dynamic_shared=of_stages + buffers * BUFFER_BYTES,
        args=[*descriptors, rows // down, columns // across, height, steps, M, N],
        constants={
            "TYPE": TYPES[a.dtype],
            "SIZE": product.size,
            "B_BY_ROW": product.b_by_row,
            "TILE_M": plan.m,
            "TILE_N": plan.n,
            "ROWS": plan.rows,
            "SHARE_A": plan.share == "a",
            "SHARE_B": plan.share == "b",
            "SPLIT": plan.split,
            "STAGES": plan.stages,
            "BUFFERS": buffers,
            "EXP": exp,
        },
    )
