"""Two kernels' stored timings, case by case."""

from collections.abc import Iterator, Sequence

from asmscope.analysis.timing.samples import Median, Speedup, rounded, speedup
from asmscope.analysis.timing.timings import Rival, Timing
from asmscope.core.grouping import group_by
from asmscope.core.result import Result


class TimingChange(Result):
    """`speedup` is B's over A, and null unless one run timed both."""

    gpu: str
    cache: str
    shape: dict[str, int]
    median_us: tuple[float, float]
    speedup: Speedup | None
    unchecked: bool = False  # one was timed with no reference


def timing_changes(
    a: Sequence[Timing], b: Sequence[Timing], others: Sequence[Timing] = ()
) -> Iterator[TimingChange]:
    """For each GPU, cache mode and shape at which each side has just one timing."""

    def conditions(timing: Timing) -> object:
        return timing.gpu, timing.cache, *timing.shape.items()

    def by_case(timings: Sequence[Timing]) -> dict[object, Timing]:
        return {case: x[0] for case, x in group_by(timings, conditions).items() if len(x) == 1}

    def by_run(latest: Timing) -> dict[str, Timing]:
        def what(each: Timing) -> object:
            return conditions(each), each.workload, each.code_hashes, each.changed

        return {x.run: x for x in (*others, latest) if x.median_us and what(x) == what(latest)}

    in_b = by_case(b)
    for case, x in by_case(a).items():
        if (y := in_b.get(case)) is None or not (x.median_us and y.median_us):
            continue
        runs_a, runs_b = by_run(x), by_run(y)
        if shared := [run for run in runs_a if run in runs_b]:
            x, y = runs_a[shared[-1]], runs_b[shared[-1]]
        before, after = (Median(each.median_us or 0, each.interval_us) for each in (x, y))
        times, ratio = (before.value, after.value), speedup(after, before) if shared else None
        # One was timed again later, but the other's record still holds their run together.
        if not shared and (rival := rival_like(y, x)):
            times, ratio = (rival.median_us, after.value), rival.speedup
        elif not shared and (rival := rival_like(x, y)):
            times, ratio = (before.value, rival.median_us), _inverse(rival.speedup)
        yield TimingChange(
            gpu=x.gpu,
            cache=x.cache,
            shape=x.shape,
            median_us=times,
            speedup=ratio,
            unchecked="unchecked" in (x.status, y.status),
        )


def rival_like(timing: Timing, other: Timing) -> Rival | None:
    """The code and case of `other`, as timed in the run of `timing`."""
    if (timing.workload, timing.changed) != (other.workload, other.changed):
        return None
    wanted = other.variant, other.code_hashes
    return next((x for x in timing.rivals if (x.variant, x.code_hashes) == wanted), None)


def _inverse(of: Speedup) -> Speedup:
    interval = of.interval and (rounded(1 / of.interval[1]), rounded(1 / of.interval[0]))
    return Speedup(ratio=rounded(1 / of.ratio), interval=interval, clear=of.clear)
