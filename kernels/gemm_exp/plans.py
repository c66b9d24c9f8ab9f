"""The ways to launch the tuned Triton kernel, and the model of time that chooses among them.

`asmscope estimate` needs a build of each candidate, so this is a formula instead. Its constants
are SM cycles, fitted on an H100 as docs/gemm-exp.md tells.
"""

from math import hypot
from typing import Any, NamedTuple

from asmscope import cdiv
from asmscope.core.gpus import require_gpu
from asmscope.core.multiprocessor import multiprocessor
from asmscope.estimate.hardware import Hardware, hardware_of


class Plan(NamedTuple):
    m: int
    n: int
    k: int
    stages: int
    warps: int
    split: int = 1
    swap: bool = False
    transpose: bool = False

    @property
    def tile(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Product(NamedTuple):
    M: int
    K: int
    N: int
    size: int  # of an element, in bytes
    b_by_row: bool
    arch: int

    @property
    def b_is_awkward(self) -> bool:
        """A wgmma reads 16-bit operands in either layout, but tf32 only with K contiguous."""
        return self.b_by_row and self.size == 4

    @property
    def hardware(self) -> Hardware:
        return hardware_of(require_gpu("B200" if self.arch // 10 == 10 else "H100"))


# Here `k` is in bytes, and `split` is the most that was timed.
PLANS = [
    Plan(16, 64, 512, 4, 4, swap=True),
    Plan(32, 64, 512, 4, 4, swap=True),
    Plan(80, 128, 256, 4, 8, swap=True),
    Plan(160, 128, 128, 3, 8, swap=True),
    Plan(192, 128, 128, 5, 8, split=6, swap=True),
    Plan(64, 32, 256, 4, 4, split=32),
    Plan(64, 32, 512, 4, 4),
    Plan(64, 64, 128, 4, 4),
    Plan(64, 64, 256, 3, 4, split=16),
    Plan(64, 64, 256, 6, 4),
    Plan(64, 128, 256, 4, 4, split=8),
    Plan(128, 64, 128, 3, 4),
    Plan(128, 96, 256, 4, 8, split=6),
    Plan(128, 128, 128, 3, 8),
    Plan(128, 128, 128, 5, 8, split=8),
    Plan(128, 192, 128, 5, 8, split=6),
    Plan(128, 256, 128, 4, 8, split=8),
    Plan(128, 288, 128, 4, 8),
    Plan(128, 384, 128, 3, 8),
    Plan(256, 128, 128, 4, 8, split=6),
]
# These take an awkward B as it lies. With `swap` it goes through registers.
AWKWARD_PLANS = [
    Plan(32, 32, 256, 4, 4, split=32),
    Plan(64, 16, 512, 4, 4),
    Plan(32, 64, 512, 4, 4, swap=True),
    Plan(64, 64, 256, 3, 4, split=16, swap=True),
    Plan(96, 128, 256, 4, 8, split=6, swap=True),
    Plan(128, 64, 128, 3, 4, swap=True),
    Plan(128, 64, 256, 4, 4, swap=True),
    Plan(128, 128, 128, 3, 4, swap=True),
    Plan(128, 128, 256, 3, 8, swap=True),
    Plan(160, 128, 128, 3, 8, swap=True),
    Plan(160, 128, 128, 6, 8, split=6, swap=True),
    Plan(192, 64, 128, 6, 4, swap=True),
    Plan(192, 128, 128, 5, 8, split=6, swap=True),
    Plan(256, 128, 128, 4, 8, split=8, swap=True),
]
SPLITS = (2, 3, 4, 6, 8, 16, 32)
MHZ = 1700  # with the tensor cores at work


def sizes_of(tile: str) -> list[int]:
    if tile.count("x") != 2:
        raise ValueError(f"tile={tile}: expected MxNxK, such as 64x64x32")
    return [int(size) for size in tile.split("x")]


def strip_of(side: int) -> int:
    """What a side has over a power of two."""
    return side - (1 << side.bit_length() - 1)


def tiles_of(plan: Plan, product: Product, sms: int) -> tuple[int, int]:
    """The tiles that take one block each, and those of the last wave, which are split."""
    tiles = cdiv(product.M, plan.m) * cdiv(product.N, plan.n)
    shared = tiles % sms if plan.split > 1 else 0
    return tiles - shared, shared


def resident(plan: Plan, product: Product) -> int:
    """About how many blocks fit on an SM."""
    sm = multiprocessor(f"sm_{product.arch}") or multiprocessor("sm_90")
    assert sm
    shared = (plan.m + plan.n) * plan.k * product.size * plan.stages + sm.reserved_shared + 76
    registers = plan.m * plan.n * min(plan.split, 2) + 40 * 32 * plan.warps
    return min(sm.shared // shared, max(65536 // registers, 1))


def time_us(plan: Plan, product: Product, gpu: Hardware) -> float:
    """Where several limits hold at once, `hypot` stands for their imperfect overlap."""
    M, K, N, size = product[:4]
    area, depth, steps = plan.m * plan.n, plan.k * size, cdiv(K, plan.k)
    rows, columns = (plan.n, plan.m) if plan.swap else (plan.m, plan.n)
    strip = strip_of(columns)
    # One step of one block. A narrow wgmma takes as long as a wider one.
    widths = sum(hypot(width, 60) for width in (columns - strip, strip) if width)
    busy = 0.84 * rows * widths * depth / gpu.mma_flops
    if product.b_is_awkward and not plan.transpose:
        busy += (1.14 if plan.swap else 2.9) * plan.n * depth / 128
    # Rows that straddle the cache's lines cost L2 more.
    b_pitch = 0 if plan.transpose else N if product.b_by_row else K
    a_cost, b_cost = (1.27 if pitch * size % 128 else 1 for pitch in (K, b_pitch))
    copied = (a_cost * M / cdiv(M, plan.m) + b_cost * N / cdiv(N, plan.n)) * K * size / steps

    def waves(blocks: int, passes: int, ending: float) -> float:
        def wave(together: int) -> float:
            tensor, l2 = cdiv(together, gpu.sms) * busy, together * copied / 9600
            step = hypot(tensor, l2, 1000 / max(plan.stages - 1, 1))
            return 1630 + 0.4 * min(plan.stages, passes) * depth + passes * step + ending

        room = gpu.sms * max(resident(plan, product), 1)
        return blocks // room * wave(room) + (wave(blocks % room) if blocks % room else 0)

    whole, shared = tiles_of(plan, product, gpu.sms)
    epilogue = area * (0.068 + 0.042 * size)
    cycles = waves(whole, steps, epilogue)
    if shared:
        cycles += waves(shared * plan.split, cdiv(steps, plan.split), 0.42 * area)
        cycles += 930 + plan.split * (350 + 0.032 * area) + epilogue
    dram_us = (M * K + K * N + M * N) * size / gpu.dram_copy_gbps / 1e3
    transposition = gpu.next_launch_us + 2 * K * N * size / 2370 / MHZ if plan.transpose else 0
    return gpu.launch_us + 1 + hypot(cycles / MHZ, dram_us) + transposition


def candidates(product: Product) -> list[Plan]:
    """Every plan that suits the product. Strips were tried on Hopper alone."""
    plans = [plan._replace(transpose=product.b_is_awkward) for plan in PLANS]
    if product.b_is_awkward and product.arch < 100:
        plans += AWKWARD_PLANS
    found, sms = [], product.hardware.sms
    for listed in plans:
        plan = listed._replace(k=listed.k // product.size, split=1)
        if resident(plan, product) and (product.arch == 90 or not strip_of(plan.m * plan.n)):
            whole, shared = tiles_of(listed, product, sms)
            # Splitting pays only while the last wave is much of the time, and adds few blocks.
            most = min(listed.split, cdiv(product.K, plan.k) // 2, 400 // shared) if shared else 1
            splits = [split for split in SPLITS if split <= most and whole <= 8 * sms]
            found += [plan._replace(split=split) for split in (1, *splits)]
    # An older GPU may have room for none, and the workload must still load for its other variants.
    plain = (each for each in plans if not strip_of(each.m * each.n))
    return found or [each._replace(k=each.k // product.size, split=1, stages=1) for each in plain]


def choose(product: Product, tile: str | None = None, **settings: Any) -> Plan:
    """The plan that the model finds fastest, of those with the settings that are not None."""
    given = {name: value for name, value in settings.items() if value is not None}
    if given.get("split", 1) < 1:
        raise ValueError(f"split={given['split']}: expected 1 or more")
    if tile:
        m, n, k = sizes_of(tile)
        if min(m, n, k) < 1 or strip_of(k) or strip_of(strip_of(m) or strip_of(n) or 1):
            raise ValueError(f"tile={tile}: expected powers of two; M or N may be the sum of two")
        as_it_lies = product.b_is_awkward and product.arch < 100 and not given.get("transpose")
        swap = not strip_of(n) and bool(strip_of(m) or (n >= 64 and (m < 64 or as_it_lies)))
        given = {"m": m, "n": n, "k": k, "split": 1, "swap": swap, **given}
    if not product.b_by_row or (product.b_is_awkward and product.arch >= 100):
        # From sm_100 on, Triton 3.6 would rearrange tf32 into a buffer that an MMA still reads.
        given["transpose"] = product.b_by_row
    gpu = product.hardware

    def rank(listed: Plan) -> tuple[bool, bool, bool, float]:
        plan = listed._replace(**given)
        spills = plan.m * plan.n > 192 * 32 * plan.warps
        return not resident(plan, product), spills, plan != listed, time_us(plan, product, gpu)

    plans = [each for each in candidates(product) if _strip_is_columns(each._replace(**given))]
    if not plans:
        raise ValueError(f"tile={tile}: only N, or with swap only M, may be no power of two")
    return min(plans, key=rank)._replace(**given)


def _strip_is_columns(plan: Plan) -> bool:
    return not strip_of(plan.n if plan.swap else plan.m)
