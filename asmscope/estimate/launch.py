"""The time of one launch: a few waves on the clock, and the rest by extrapolation."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from asmscope.core.cubin import Cubin
from asmscope.core.launch import Launch
from asmscope.estimate.blocks import (
    Spread,
    SyncTracer,
    endless_loops,
    spread_of,
    without_rare_paths,
)
from asmscope.estimate.caches import Caches, Setting, local_traffic
from asmscope.estimate.clock import Block, Clock
from asmscope.estimate.costs import Cost, Prices
from asmscope.estimate.hardware import Hardware
from asmscope.estimate.requests import Traffic, plain_traffic
from asmscope.estimate.script import Script, script_of
from asmscope.estimate.steps import PIPES, SCHEDULERS, Kind, Step, Steps
from asmscope.estimate.survey import Surveyor
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.simulate.trace.events import Async, Trace

STEP_LIMIT = 20_000_000  # of the machine, which here computes little but loop counters

_CLOCK_STEPS = 80_000  # to aim at
_MOST_CLOCK_STEPS = 500_000
_TYPICAL_LOAD = 0.8  # of the busiest unit: only for a first guess at the clock


@dataclass(frozen=True)
class Residence:
    """How blocks fit on an SM."""

    blocks: int
    shared_bytes: int  # that they take out of L1
    stack_bytes: int = 0  # of each thread


@dataclass
class Recording:
    """All that is known of a launch before it is put on the clock."""

    flow: Flow
    launch: Launch
    trace: Trace
    spread: Spread
    traffic: dict[int, Traffic]
    sms: int  # that clusters can use
    resident: int
    endless: dict[Loop, str]


@dataclass
class Timing:
    """`loads` is each unit's busy share of `cycles`, on the busiest SM."""

    recording: Recording
    hardware: Hardware
    cycles: float
    mhz: float
    loads: dict[str, float]
    script: Script
    counts: list[dict[Step, float]]
    costs: list[dict[int, Cost]]
    typical: Block  # one from the middle of the run
    dram_bytes: float
    l2_bytes: float
    finished: bool = True

    @property
    def us(self) -> float:
        """Without the launch's own cost."""
        return self.cycles / self.mhz


def record(
    flow: Flow,
    launch: Launch,
    cubin: Cubin | None,
    residence: Residence,
    hardware: Hardware,
    warm: Collection[str] = (),
) -> Recording:
    """Raises InputError if the launch does not fit the kernel."""
    tracer = SyncTracer(flow, launch, cubin, STEP_LIMIT)
    spread = spread_of(tracer)
    trace, code = tracer.trace(spread.typical), flow.function.instructions
    if flow.function.count("int64-to-fp64"):
        trace = without_rare_paths(trace)
    place = {each: at for at, each in enumerate(code)}
    runs: dict[int, float] = defaultdict(float)
    sizes: dict[int, int] = {}
    for tally in trace.tallies[: trace.warps_per_block]:
        own: dict[int, float] = defaultdict(float)
        for event, times in tally.items():
            first = place[event.instruction]
            if not event.continued:
                for index in range(first, first + len(event.instructions)):
                    own[index] += times
            if isinstance(event.operation, Async) and event.operation.size:
                sizes[first] = event.operation.size
        runs.update({index: times for index, times in own.items() if times > runs[index]})
    cluster = prod(tracer.start.cluster)
    # A larger cluster must fit in one group of SMs, which leaves a few of them idle.
    sms = max(int(hardware.sms * (0.97 if cluster > 2 else 1)) // cluster, 1) * cluster
    resident = min(residence.blocks, -(-launch.blocks // sms))
    wave = min(launch.blocks, ceil(launch.blocks * spread.mean), sms * resident)
    l1_bytes = (hardware.l1_bytes - residence.shared_bytes) / resident
    waves = max(launch.blocks * spread.mean / wave, 1)
    setting = Setting(l1_bytes, hardware.l2_mb * 2**20, wave, waves, warm)
    traffic = Caches(Surveyor(flow, launch, cubin), spread.typical, setting, runs, sizes).traffic
    for index in runs.keys() - traffic.keys():
        if code[index].classes & {"local-load", "local-store"}:
            stacks = residence.stack_bytes * launch.threads
            traffic[index] = local_traffic(code[index], stacks, l1_bytes)
        elif "shuffle" in code[index].classes:
            traffic[index] = Traffic(1)
        elif (
            code[index].effects.reads | code[index].effects.writes
            or "texture" in code[index].classes
        ):
            traffic[index] = plain_traffic(code[index], sizes.get(index))
    doubted = {place[x.instruction] for tally in trace.tallies for x in tally if x.doubt}
    endless = endless_loops(tracer, spread.typical) if any(map(flow.work_loop_of, doubted)) else {}
    return Recording(flow, launch, trace, spread, traffic, sms, resident, endless)


def _counts(script: Script) -> list[dict[Step, float]]:
    """How often each warp takes each step in the whole run."""
    found = []
    for steps, weights in zip(script.steps, script.weights, strict=True):
        counts: dict[Step, float] = defaultdict(float)
        for step, weight in zip(steps, weights.tolist(), strict=True):
            counts[step] += weight
        found.append(counts)
    return found


def _active(traffic: Traffic, step: Step, warp: int) -> float:
    """A bulk copy is a step only where it runs."""
    return traffic.active[warp] if traffic.active and step.kind is not Kind.BULK else 1


def _costs(
    recording: Recording, counts: list[dict[Step, float]], prices: Prices
) -> list[dict[int, Cost]]:
    warps = recording.launch.warps
    costs: list[dict[int, Cost]] = [{} for _ in range(warps)]
    known: dict[tuple[int, float], Cost] = {}
    for number, own in enumerate(counts):
        for step in (each for each in own if each.kind in (Kind.MEMORY, Kind.BULK)):
            index = step.indices[0]
            traffic = recording.traffic.get(index) or Traffic(1)
            key = index, _active(traffic, step, number % warps)
            if key not in known:
                known[key] = prices.of(traffic, key[1], step.kind is Kind.BULK)
            costs[number % warps][index] = known[key]
    return costs


def busy_cycles(counts: list[dict[Step, float]], costs: list[dict[int, Cost]]) -> dict[str, float]:
    """What these steps take of each of an SM's units."""
    busy: dict[str, float] = defaultdict(float)
    for number, own in enumerate(counts):
        for step, times in own.items():
            busy["issue"] += times * len(step.indices) / SCHEDULERS
            for pipe, cycles in step.pipes:
                busy[PIPES[pipe]] += times * cycles / SCHEDULERS
            if step.kind is Kind.MMA:
                busy["tensor"] += (
                    times * step.arithmetic / (SCHEDULERS if step.unit == "wgmma" else 1)
                )
                busy["l1"] += times * step.shared
            elif step.kind in (Kind.MEMORY, Kind.BULK):
                cost = costs[number % len(costs)][step.indices[0]]
                busy["l1"] += times * (cost.l1 + cost.background)
                busy["port-in" if cost.reads else "port-out"] += times * cost.port
                busy["l2"] += times * cost.l2
                busy["dram"] += times * cost.dram
    busy["port"] = max(busy.pop("port-in", 0), busy.pop("port-out", 0))
    return busy


def _moved(recording: Recording, counts: list[dict[Step, float]]) -> tuple[float, float, float]:
    """The launch's bytes: read from DRAM, written to it, and passed between the SMs and L2."""
    totals, launch = [0.0, 0.0, 0.0], recording.launch
    for number, own in enumerate(counts):
        for step, times in own.items():
            if step.kind in (Kind.MEMORY, Kind.BULK) and (
                x := recording.traffic.get(step.indices[0])
            ):
                times *= _active(x, step, number % launch.warps)
                totals[x.direction != "read"] += times * x.dram_bytes
                totals[2] += times * 32 * x.sectors
    blocks = launch.blocks * recording.spread.mean / len(recording.trace.blocks)
    return totals[0] * blocks, totals[1] * blocks, totals[2] * blocks


def _stretches(read: float, written: float, hardware: Hardware) -> tuple[float, float, float]:
    """Reads and writes slow one another, and reads push out the dirty lines that a flush left."""
    reading = read / max(read + written, 1)
    mixed = 1 + 4 * reading * (1 - reading) * (hardware.dram_gbps / hardware.dram_copy_gbps - 1)
    written_back = min(read / 2, hardware.dirty_mb * 2**20) * reading**2
    turnarounds = min(1, 3 * (written + written_back) / max(read + written + written_back, 1))
    return mixed + written_back / max(read, 1), mixed, turnarounds


def _skipped(block: Block, script: Script) -> float:
    """The cycles that the block would have spent in the passes that were cut out."""
    return max(
        float(np.diff(warp.ended, prepend=block.start) @ (weights[: len(warp.ended)] - 1))
        for warp, weights in zip(block.warps, script.weights, strict=True)
    )


def time_launch(recording: Recording, hardware: Hardware) -> Timing:
    launch, trace, resident = recording.launch, recording.trace, recording.resident
    steps = Steps(recording.flow.function.instructions, hardware)
    whole = sum(len(steps.of(x)) * n for tally in trace.tallies for x, n in tally.items())
    # The busiest SM's blocks. Whole waves are left out, so that the tail stays as it is.
    blocks = -(-launch.blocks // recording.sms)
    timed = min(blocks, 2 * resident + (blocks - 1) % resident + 1)
    script = script_of(trace, steps, hardware, _CLOCK_STEPS / (whole * timed))
    length = sum(map(len, script.steps))
    while timed > resident and length * timed > (2 if timed > 2 * resident else 4) * _CLOCK_STEPS:
        timed = max(timed - resident, resident)
    while timed + resident <= blocks and length * (timed + resident) < _CLOCK_STEPS / 3:
        timed += resident

    counts = _counts(script)
    read, written, l2_bytes = _moved(recording, counts)
    share, stretches = launch.blocks / blocks, _stretches(read, written, hardware)
    busy = busy_cycles(
        counts, _costs(recording, counts, Prices(hardware, hardware.mhz, share, *stretches))
    )
    mhz = hardware.mhz_at(_TYPICAL_LOAD * busy["tensor"] / max(busy.values()))
    costs = _costs(recording, counts, Prices(hardware, mhz, share, *stretches))
    busy = {unit: x * blocks / script.blocks for unit, x in busy_cycles(counts, costs).items()}

    clock = Clock(script, costs, hardware)
    apart = hardware.dispatch_ns * share * mhz / 1e3
    finished = clock.run(timed, resident, apart, _MOST_CLOCK_STEPS)
    cycles = _extrapolated(clock, script, blocks, resident, hardware, finished)
    cycles = max(cycles, *busy.values(), blocks * apart)
    stretch = recording.spread.stretch(
        launch.blocks, recording.sms, resident, max(busy.values()) / cycles
    )
    cycles = cycles * stretch + hardware.first_fetch * len(
        {x for own in counts for s in own for x in s.indices}
    )
    loads = {unit: each * recording.spread.mean / cycles for unit, each in busy.items()}
    # L2 and DRAM have clocks of their own.
    outside = max(loads.get("l2", 0), loads.get("dram", 0))
    mhz = 1 / (outside / mhz + (1 - outside) / hardware.mhz_at(loads.get("tensor", 0)))
    typical = clock.blocks[
        min(resident, len(clock.blocks) - 1) if timed > 2 * resident and finished else 0
    ]
    return Timing(
        recording,
        hardware,
        cycles,
        mhz,
        loads,
        script,
        counts,
        costs,
        typical,
        read + written,
        l2_bytes,
        finished,
    )


def _extrapolated(
    clock: Clock, script: Script, blocks: int, resident: int, hardware: Hardware, finished: bool
) -> float:
    """The cycles of all the SM's `blocks`, with their loops at full length."""
    timed = clock.blocks
    if not finished:
        warps = [(warp, script.weights[warp.number]) for block in timed for warp in block.warps]
        done = sum(weights[: len(warp.ended)].sum() for warp, weights in warps)
        now = max(warp.ended[-1] for warp, _ in warps if warp.ended)
        return float(now * blocks * sum(each.sum() for each in script.weights) / done)
    lives = np.array([each.end - each.start + hardware.block_gap for each in timed])
    longer = lives + [_skipped(each, script) for each in timed]
    slots = [each.slot for each in timed]
    ends = np.bincount(slots, longer - lives)
    last = {each.slot: each.end for each in timed}
    cycles = max(end + ends[slot] for slot, end in last.items())
    # Blocks that run while the SM is full, after the first wave, give the steady rate.
    steady = longer[resident:-resident] if len(timed) > 2 * resident else longer[:resident]
    return float(cycles + (blocks - len(timed)) * steady.mean() / resident)
