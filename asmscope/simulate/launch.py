"""Simulates a whole launch: every block if that is quick, else a weighted sample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from math import hypot

import numpy as np
from numpy.typing import NDArray

from asmscope.core.cubin import Cubin
from asmscope.core.errors import InputError
from asmscope.core.launch import WARP_SIZE, Launch
from asmscope.core.progress import Progress, silent
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.values import Bits
from asmscope.isa.model import Function
from asmscope.simulate.banks import machine_start
from asmscope.simulate.counting import Counter, count_paths, count_traffic
from asmscope.simulate.flops import flops_per_lane
from asmscope.simulate.machine import Machine, StepLimitError
from asmscope.simulate.program import Prepare, Program
from asmscope.simulate.sampling import Sample, by_behaviour, by_position, near_changes
from asmscope.simulate.shared import RaceError, SharedMemory
from asmscope.simulate.start import Start, start_of
from asmscope.simulate.steady import STEP_EFFORT
from asmscope.simulate.tally import HIGH, Counts, Ledger, Metric, Tally

STEP_LIMIT = 2_000_000

_FEW_WARPS = 512  # a launch of no more is run whole, without a census
_LEAST_SAMPLE, _MOST_QUICK_SAMPLE = 8, 64
_LEAST_CENSUS = 512
_MOST_CENSUS = 1 << 18
# Budgets are in work, not in seconds, so that a result is the same on every machine.
_CENSUS_EFFORT, _EFFORT_IF_ALIKE = 100_000_000, 30_000_000  # array elements
_QUICK_WORK = 2_000_000  # warp instructions
_MOST_WORK = 200_000_000
_LONGER_PERIODS = 8
_WANTED_ERROR = 0.0025  # a standard error, so 1% is four of them
_REGISTER_BYTES = 256 << 20
_SHARED_BYTES = 16 << 20
_MOST_LANES = 1 << 18


@dataclass(frozen=True)
class Outcome:
    tally: Tally
    blocks: int  # how many were run
    error: float | None  # the relative standard error, if they were a sample
    stopped: bool  # by the step limit
    program: Program
    sample: Sample | None  # None if every block was run


@dataclass
class Pass:
    tally: Tally
    totals: list[Counts] = field(default_factory=list)
    signatures: list[NDArray[np.uint64]] = field(default_factory=list)
    effort: int = 0
    steps: int = 0
    skipped: int = 0  # steps
    stopped: bool = False

    def behaviour(self) -> tuple[NDArray[np.uint64], Counts]:
        """Each block's signature, and the warp instructions that it ran."""
        totals = np.concatenate(self.totals, axis=-1)
        return np.concatenate(self.signatures), totals[Metric.EXECUTIONS, HIGH]


@dataclass(frozen=True)
class Runner:
    program: Program
    start: Start
    step_limit: int
    progress: Progress = silent
    observer: Callable[[Start, Ledger, Bits], Counter] = Counter  # made for each batch of blocks

    @property
    def batch(self) -> int:
        """As many blocks as fit, were every register to differ in every lane."""
        lanes = min(_MOST_LANES, _REGISTER_BYTES // (9 * max(self.program.registers, 1)))
        blocks = lanes // (WARP_SIZE * self.start.launch.warps)
        if self.program.follows_shared:
            blocks = min(blocks, _SHARED_BYTES // self.start.shared_end)
        return max(blocks, 1)

    def run(self, sample: Sample | None) -> Pass:
        """With no sample, every block."""
        try:
            return self._run(sample, share=True)
        except RaceError:
            return self._run(sample, share=False)

    def _run(self, sample: Sample | None, share: bool) -> Pass:
        done = Pass(Tally(self.start.launch.warps))
        count = len(sample.blocks) if sample else self.start.launch.blocks
        for first in range(0, count, self.batch):
            if first:
                self.progress("simulating blocks", first, count)
            places = np.arange(first, min(first + self.batch, count))
            blocks = (sample.blocks[places] if sample else places).astype(np.uint64)
            ledger = Ledger(done.tally, sample.weights[places] if sample else np.ones(len(places)))
            start, shared = self.start, None
            # A sample may leave out the other blocks of a cluster, and so their stores.
            if share and self.program.follows_shared and not self.program.reaches_other_blocks:
                shared = SharedMemory(len(blocks), start.launch.warps, start.shared_end)
            fixed, counter = start.values_in(blocks), self.observer(start, ledger, blocks)
            machine = Machine(self.program, start, fixed, counter, self.step_limit, shared)
            try:
                machine.run()
            except StepLimitError as stop:
                machine.cut_short = (
                    f"what follows line {stop}, which runs past the limit of "
                    f"{self.step_limit:,} steps"
                )
                done.stopped = True
            ledger.settle()
            done.tally.cut_short = machine.cut_short or done.tally.cut_short
            done.steps += machine.steps
            done.skipped += machine.skipped
            done.tally.assumed |= machine.assumed
            done.effort += machine.effort + STEP_EFFORT * machine.steps
            if sample:
                done.totals.append(ledger.totals)
                done.signatures.append(ledger.signatures)
            if done.stopped:
                break
        return done


def prepared(
    flow: Flow,
    functions: Iterable[Function],
    launch: Launch,
    prepare: Prepare,
    cubin: Cubin | None = None,
) -> tuple[Program, Start]:
    """Raises InputError if some of the code could not be read, or the launch does not fit it.

    SASS needs its `cubin`.
    """
    program = Program(flow, functions, prepare)
    routines = [each.function for each in program.routines.values()]
    for unread in (statement for each in routines for statement in each.unparsed):
        raise InputError(f"line {unread.span.line} could not be read: {unread.reason}")
    if flow.function.isa == "sass":
        ptx = flow.ptx.function if flow.ptx else None
        return program, machine_start(flow.function, ptx, cubin, launch)
    return program, start_of(flow.function, routines[1:], launch)


def simulate_launch(
    flow: Flow,
    functions: Iterable[Function],
    launch: Launch,
    *,
    cubin: Cubin | None = None,
    step_limit: int = STEP_LIMIT,
    every_block: bool = False,
    progress: Progress = silent,
    like: Outcome | None = None,
) -> Outcome:
    """`functions` are those that the kernel may call. Raises InputError if the launch misfits.

    `like` is a run of the same launch in the other instruction set, whose blocks serve again.
    """
    functions = list(functions)
    program, start = prepared(flow, functions, launch, count_traffic, cubin)
    runner, sample, error = Runner(program, start, step_limit, progress), None, None
    if every_block or launch.blocks * launch.warps <= _FEW_WARPS:
        done = runner.run(None)
    elif like and not like.stopped:
        done, sample = replace(runner, progress=silent).run(like.sample), like.sample
        error = (
            sample.error(np.concatenate(done.totals, -1)) if sample and not done.stopped else None
        )
    else:
        scout = Runner(Program(flow, functions, count_paths), start, step_limit, silent)
        done, sample, error = _sampled(replace(runner, progress=silent), scout)
    _finish(done.tally, [each.function for each in program.routines.values()])
    blocks = len(sample.blocks) if sample else launch.blocks
    return Outcome(done.tally, blocks, error, done.stopped, program, sample)


def _census(scout: Runner) -> tuple[Sample, Pass]:
    """Runs only branches and masks, which is cheap, over as many blocks as the budget allows."""
    launch = scout.start.launch
    census = by_position(launch.grid, max(_LEAST_CENSUS, scout.batch - 256))
    done = scout.run(census)
    alike = not (np.diff(done.behaviour()[0])[np.diff(census.strata) == 0]).any()
    effort = _EFFORT_IF_ALIKE if alike else _CENSUS_EFFORT
    affordable = min(_MOST_CENSUS, effort * len(census.blocks) // max(done.effort, 1))
    if not done.stopped and min(affordable, 2 * launch.blocks) > 2 * len(census.blocks):
        census = by_position(launch.grid, affordable)
    elif not done.stopped and len(census.blocks) < launch.blocks <= affordable:
        census = by_position(launch.grid, launch.blocks)
    else:
        return census, done
    return census, scout.run(census)


def _sharpened(
    scout: Runner, census: Sample, signatures: NDArray[np.uint64], work: Counts
) -> tuple[Sample, NDArray[np.uint64], Counts]:
    """The census, with the places found at which its blocks change from one kind to another."""
    while found := near_changes(scout.start.launch.grid, census, signatures):
        finer, refined = found
        if (done := scout.run(finer)).stopped:
            break
        kept = np.delete(np.arange(len(work)), refined)
        order = np.argsort(np.append(kept, refined), kind="stable")
        old = (census.blocks, census.weights, census.strata, signatures, work)
        new = (finer.blocks, finer.weights, census.strata[refined], *done.behaviour())
        blocks, weights, strata, signatures, work = (
            np.append(before[kept], after)[order] for before, after in zip(old, new, strict=True)
        )
        census = Sample(blocks, weights, strata)
    return census, signatures, work


def _sampled(runner: Runner, scout: Runner) -> tuple[Pass, Sample | None, float | None]:
    grid, blocks = runner.start.launch.grid, runner.start.launch.blocks
    census, scouted = _census(scout)
    if scouted.stopped:
        sample = by_position(grid, 1)
        return runner.run(sample), sample, None
    # The census may itself be a sample, whose error the blocks picked from it do not show.
    missed = census.error(np.concatenate(scouted.totals, axis=-1))
    census, signatures, work = _sharpened(scout, coarse := census, *scouted.behaviour())
    missed *= census is coarse
    typical = max(float(work @ census.weights) / blocks, 1)
    # Skipped passes cost nothing, but addresses repeat later than the census's branches do.
    share = min(
        1, _LONGER_PERIODS * max(scouted.steps, 1) / max(scouted.steps + scouted.skipped, 1)
    )
    cheap = min(_QUICK_WORK / (share * typical), _MOST_QUICK_SAMPLE)
    count = int(max(_LEAST_SAMPLE, _QUICK_WORK / typical, cheap))
    most = int(_MOST_WORK / (share * typical))
    while count < blocks:
        sample = by_behaviour(census, signatures, work, count)
        if len(sample.blocks) == blocks:
            break
        done = runner.run(sample)
        if done.stopped:
            return done, sample, None
        error = sample.error(np.concatenate(done.totals, axis=-1))
        taken = max(count, len(sample.blocks))
        count = min(most, int(taken * max(4, (error / _WANTED_ERROR) ** 2)))
        if error <= _WANTED_ERROR or count < 2 * taken or taken >= len(census.blocks):
            return done, sample, hypot(error, missed)
    return runner.run(None), None, None


def _finish(tally: Tally, functions: Iterable[Function]) -> None:
    for function in functions:
        counts = tally.of(function)
        for index, instruction in enumerate(function.instructions):
            if flops := flops_per_lane(instruction):
                counts[index, Metric.FLOPS] = flops * counts[index, Metric.LANES]
        if tally.cut_short:
            counts[:, :, HIGH] = np.inf
    for entries in tally.entries.values() if tally.cut_short else ():
        entries[HIGH] = np.inf
