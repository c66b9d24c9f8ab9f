"""Adds estimates to a report on a few kernels, and says where two rivals' times differ."""

from collections.abc import Iterator, Sequence

from asmscope.analysis.estimates.results import KernelEstimate, Outlook
from asmscope.analysis.findings.finding import Finding
from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.analysis.subject import Subject
from asmscope.core.errors import InputError
from asmscope.core.gpus import Gpu, default_gpu
from asmscope.core.numbers import figure
from asmscope.core.result import Result
from asmscope.store import cache

RESOLUTION = 0.1  # of the longer time: about the model's mean error


class _Stored(Result):
    estimate: KernelEstimate
    costs: tuple[float | None, ...]  # of the findings


def outlook_of(
    subjects: Sequence[Subject], kernels: Sequence[KernelSummary], rivals: Sequence[str] = ()
) -> tuple[Outlook | None, list[KernelSummary]]:
    """With the kernels again, their findings ranked by time. `rivals` are two kernels' titles."""
    gpus = [default_gpu(each.arch) if each.launch and each.cubin else None for each in subjects]
    if not gpus or (gpu := gpus[0]) is None or any(each != gpu for each in gpus):
        return None, list(kernels)
    found = [_stored(x, kernel.findings, gpu) for x, kernel in zip(subjects, kernels, strict=True)]
    estimates = tuple(each.estimate for each in found)
    sentences = difference(rivals, estimates) if rivals else ()
    return Outlook(gpu=gpu.name, kernels=estimates, difference=tuple(sentences)), [
        kernel.model_copy(update={"findings": by_time(kernel.findings, each.costs)})
        for kernel, each in zip(kernels, found, strict=True)
    ]


def _stored(subject: Subject, findings: Sequence[Finding], gpu: Gpu) -> _Stored:
    module, places = subject.kernel.module, repr([each.place for each in findings])
    asked = (subject.name, repr(subject.launch), repr(gpu), places, cache.reader_identity())
    key = cache.make_key(module.cubin or b"", module.ptx, module.sass, *asked)
    if content := cache.load("estimate", key):
        return _Stored.model_validate_json(content)
    from asmscope.analysis.estimates.kernel import Estimated  # it imports numpy

    try:
        estimated = Estimated(subject, gpu)
    except InputError as error:
        unknown = KernelEstimate(name=subject.name, reason=str(error))
        return _Stored(estimate=unknown, costs=(None,) * len(findings))
    found = _Stored(estimate=estimated.summary(), costs=tuple(map(estimated.cost_of, findings)))
    cache.save("estimate", key, found.model_dump_json().encode())
    return found


def by_time(findings: Sequence[Finding], costs: Sequence[float | None]) -> tuple[Finding, ...]:
    """One about the whole kernel has no time, nor has one about precision. Each keeps its place."""
    costs = [cost if each.weight else None for each, cost in zip(findings, costs, strict=True)]
    timed = [x.model_copy(update={"time_us": y}) for x, y in zip(findings, costs, strict=True)]
    costly = (each for each in timed if each.time_us is not None)
    ranked = iter(
        sorted(costly, key=lambda each: (each.severity != "warning", -(each.time_us or 0)))
    )
    return tuple(each if each.time_us is None else next(ranked) for each in timed)


def difference(titles: Sequence[str], pair: Sequence[KernelEstimate]) -> Iterator[str]:
    (fast_title, fast), (slow_title, slow) = sorted(
        zip(titles, pair, strict=True), key=lambda each: each[1].time_us or 0
    )
    if not (fast.time_us and slow.time_us and fast.parts and slow.parts):
        return
    gap, least = slow.time_us - fast.time_us, RESOLUTION * slow.time_us
    if gap < least:
        yield "The difference in time is less than the model can tell."
    else:
        in_loop = slow.parts.main_loop_us - fast.parts.main_loop_us
        share = min(max(in_loop / gap, 0), 1)
        said = f"{fast_title} should be {slow.time_us / fast.time_us:.1f} times as fast"
        if slow.parts.main_loop_us or fast.parts.main_loop_us:
            said += f", with {share:.0%} of the gap in the main loop"
        yield f"{said}."
        if len(slow.roles) == 1 and slow.roles[0].waits:
            longest = slow.roles[0].waits[0]
            where = f" at {longest.source}" if longest.source else ""
            yield f"{slow_title}'s warps wait longest for {longest.cause}{where}."
    if fast.window_us is not None and slow.window_us is not None:
        unclear = abs(slow.window_us - fast.window_us) < least
        yield (
            f"Between the MMA and the EXP, {slow_title} spends {figure(slow.window_us)} µs and "
            f"{fast_title} {figure(fast.window_us)}"
            + (": the difference is less than the model can tell." if unclear else ".")
        )
