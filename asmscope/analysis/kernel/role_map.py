"""What each warp role does, in running order, and where it hands work to another."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from asmscope.flow.structure import Flow
from asmscope.flow.sync.barriers import Handoff
from asmscope.flow.sync.roles import IDLE
from asmscope.flow.sync.waits import effect_of
from asmscope.isa.classes import Isa
from asmscope.isa.model import Instruction

Job = Literal["load", "mma", "exp", "store", "atomic", "barrier", "wait", "signal"]

_JOBS: dict[str, Job] = {
    "mma": "mma",
    "exp": "exp",
    **dict.fromkeys(("async-copy", "global-load", "generic-load"), "load"),
    **dict.fromkeys(("global-store", "generic-store"), "store"),
    "atomic": "atomic",
    **dict.fromkeys(("bar.sync", "barrier.cluster"), "barrier"),
}
_PIPELINE = ("schedule", "load", "compute", "mma", "softmax", "correction", "epilogue", "store")
# Past this many steps in a row, their order says less than their sums.
_MOST_IN_ORDER = 6


@dataclass(frozen=True)
class Step:
    """Instructions that do one job, at one place. `loops` are the work loops, outermost first."""

    job: Job | None  # None stands in a loop that does none of the jobs
    indices: tuple[int, ...]
    loops: tuple[str, ...]


@dataclass(frozen=True)
class Lane:
    role: str | None  # None where the roles are not known
    warps: tuple[int, ...] | None
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Link:
    """A hand-off, with the one signal and the one wait that stand for it."""

    handoff: Handoff
    signal: int
    wait: int


@dataclass(frozen=True)
class RoleMap:
    """Lanes are in the order in which data passes through them."""

    isa: Isa
    lanes: tuple[Lane, ...]
    links: tuple[Link, ...]
    unknown: str | None  # why there are no roles


def map_roles(flow: Flow, handoffs: Collection[Handoff]) -> RoleMap:
    links = tuple(_link(flow, handoff) for handoff in handoffs)
    ordered = [index for block in flow.block_ranks for index in flow.graph.blocks[block].indices]
    lanes = []
    for role in sorted(flow.roles, key=lambda role: _stage(role.name)):
        ends = {link.signal for link in links if link.handoff.producer == role.name}
        ends |= {link.wait for link in links if link.handoff.consumer == role.name}
        own = (index for index in ordered if role in flow.roles_of(index))
        lanes.append(Lane(role.name, role.warps, _steps(flow, own, ends)))
    # Idle warps only meet the others at a barrier.
    if not any(IDLE in (each.producer, each.consumer) for each in handoffs):
        lanes = [lane for lane in lanes if lane.role != IDLE]
    whole = lanes or [Lane(None, None, _steps(flow, ordered, set()))]
    return RoleMap(flow.function.isa, tuple(whole), links, flow.roles_unknown)


def _stage(role: str) -> int:
    job = role.partition("-")[0]
    return _PIPELINE.index(job) if job in _PIPELINE else len(_PIPELINE)


def _link(flow: Flow, handoff: Handoff) -> Link:
    """The steady state says most: the deepest loop, and there the copy itself before its count."""

    def depth(index: int) -> int:
        return len(flow.loops_around(index))

    code = flow.function.instructions
    signal = max(handoff.signals, key=lambda index: (depth(index), "tma" in code[index].classes))
    return Link(handoff, signal, max(handoff.waits, key=depth))


def _steps(flow: Flow, indices: Iterable[int], ends: set[int]) -> tuple[Step, ...]:
    """The end of a hand-off is never merged with a step on its other side."""
    steps: list[Step] = []
    code = flow.function.instructions
    for loop, stretch in groupby(indices, flow.work_loop_of):
        inside = list(stretch)
        names = tuple(each.name for each in flow.loops_around(inside[0]))
        jobs = [(index, job) for index in inside if (job := _job(code[index], index in ends))]
        if not jobs and loop and flow.graph.blocks[loop.header].start in inside:
            steps.append(Step(None, (inside[0],), names))
        runs = [
            Step(job, tuple(index for index, _ in run), names)
            for (job, _), run in groupby(jobs, lambda each: _merged_with(each, ends))
        ]
        for is_end, part in groupby(runs, lambda step: not ends.isdisjoint(step.indices)):
            found = list(part)
            steps += found if is_end else _summed(found)
    return tuple(steps)


def _merged_with(found: tuple[int, Job], ends: set[int]) -> tuple[Job, int | None]:
    """The sync operation at the end of a hand-off is a step of its own."""
    index, job = found
    return job, index if index in ends and job in ("wait", "signal", "barrier") else None


def _summed(steps: Sequence[Step]) -> Sequence[Step]:
    """Sums by job. A barrier or a wait stays on its side of the first load, MMA, EXP and store."""
    if len(steps) <= _MOST_IN_ORDER:
        return steps
    begun: set[Job | None] = set()
    indices: dict[tuple[int, Job | None], list[int]] = {}
    for step in steps:
        syncs = step.job in ("barrier", "wait")
        begun |= set() if syncs else {step.job}
        indices.setdefault((len(begun) * syncs, step.job), []).extend(step.indices)
    return [Step(job, tuple(found), steps[0].loops) for (_, job), found in indices.items()]


def _job(instruction: Instruction, hands_off: bool) -> Job | None:
    classes = instruction.classes
    if "tma" in classes:
        return "load" if "shared" in instruction.effects.writes else "store"
    if job := next((job for name, job in _JOBS.items() if name in classes), None):
        return job
    if effect_of(instruction) == "blocks" and "fence" not in classes:
        return "wait"
    return "signal" if hands_off else None
