"""The figures that the model of time takes from `hardware.toml`, which says what each one is."""

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from asmscope.core.arch import arch_number
from asmscope.core.gpus import Gpu, require_gpu

_FIRST_WITH_128_LANES = 86  # of fp32 arithmetic in an SM; before it there are 64


@dataclass(frozen=True)
class Hardware:
    name: str
    sms: int
    checked: bool  # against times measured on such a card
    mhz: float
    tensor_mhz: list[list[float]]
    launch_us: float
    next_launch_us: float
    dispatch_ns: float
    block_gap: float
    branch: float
    first_fetch: float
    shared_latency: float
    l1_latency: float
    xu_latency: float
    other_latency: float
    barrier: float
    mbarrier_test: float
    mbarrier_wake: float
    l1_bytes: int
    l1_queue: float
    wgmma_latency: float
    mma_flops: float
    mma_sync_share: float
    mma_queue: int
    mma_issue: float
    tma_latency: float
    first_map_use: float
    l2_latency: float
    l2_spread: float
    l2_burst: float
    atomic_latency: float
    port_read_bytes: float
    port_write_bytes: float
    l2_own_gbps: float
    l2_shared_gbps: float
    l2_shared_sector_gbps: float
    l2_write_gbps: float
    l2_update_gbps: float
    l2_scatter_gbps: float
    one_address_ns: float
    l2_mb: float
    dram_latency: float
    dram_spread: float
    dram_loaded: float
    dram_turnaround: float
    dram_gbps: float
    dram_copy_gbps: float
    dirty_mb: float
    borrowed: bool = False  # the GPU has no table: an H100's was scaled by its peaks

    def mhz_at(self, tensor_load: float) -> float:
        """The card slows its clock as soon as the tensor cores run."""
        if tensor_load < 0.01:
            return self.mhz
        import numpy as np  # a workload may ask for figures, and must load quickly

        loads, clocks = zip(*self.tensor_mhz, strict=True)
        return float(np.interp(tensor_load, loads, clocks))


@cache
def _tables() -> dict[str, dict[str, Any]]:
    tables = tomllib.loads(Path(__file__).with_name("hardware.toml").read_text(encoding="utf-8"))
    for name, table in tables.items():
        tables[name] = tables[table.pop("like")] | table if "like" in table else table
    return tables


def hardware_of(gpu: Gpu) -> Hardware:
    if gpu.name in _tables():
        return Hardware(gpu.name, gpu.sms, **_tables()[gpu.name])
    model = require_gpu("B200" if arch_number(gpu.arch) // 10 == 10 else "H100")
    known = Hardware(gpu.name, gpu.sms, **_tables()[model.name])
    lanes = 128 if arch_number(gpu.arch) >= _FIRST_WITH_128_LANES else 64
    mhz = 1e6 * gpu.tflops.get("fp32", 0) / (2 * lanes * gpu.sms) or known.mhz
    tensor = 1e6 * gpu.tflops.get("tensor-fp16", 0) / (mhz * gpu.sms) or known.mma_flops
    memory, chip = (
        gpu.memory_gb_per_s / model.memory_gb_per_s,
        gpu.sms * mhz / model.sms / known.mhz,
    )
    scaled: dict[str, Any] = {
        name: value * (memory if name.startswith("dram") else chip)
        for name, value in vars(known).items()
        if name.endswith(("_gbps", "_mb"))
    }
    return replace(
        known,
        checked=False,
        borrowed=True,
        mhz=mhz,
        tensor_mhz=[[0, mhz]],
        mma_flops=tensor,
        mma_sync_share=known.mma_sync_share if tensor > known.mma_flops * 0.8 else 1.0,
        **scaled,
    )
