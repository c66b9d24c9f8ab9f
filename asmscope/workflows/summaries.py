"""Sums up each kernel of some inputs beside its stored timings, for `analyze`."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from asmscope.analysis.analyze import Analysis
from asmscope.analysis.diff.timing_changes import timing_changes
from asmscope.analysis.diff.verdict import Verdict, verdict_on
from asmscope.analysis.estimates.outlook import outlook_of
from asmscope.analysis.estimates.results import Outlook
from asmscope.analysis.kernel.overview import overview_of
from asmscope.analysis.kernel.summary import KernelSummary, TimedCode, timed_code
from asmscope.analysis.kernel.summary_cache import cached_summary, is_cached
from asmscope.analysis.kernel.titles import titles_of
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.timings import Pairing, pair_timings
from asmscope.core.errors import AsmscopeError, ToolError
from asmscope.core.progress import Progress
from asmscope.core.selection import Selection
from asmscope.store.timings import TimingStore
from asmscope.workflows.apart import each_apart
from asmscope.workflows.bench_advice import bench_advice_for
from asmscope.workflows.each_launch import are_worth_workers
from asmscope.workflows.inputs import subjects

_MOST_ESTIMATED = 4  # kernels; each takes about a second


def summed_up(
    inputs: Sequence[str],
    selection: Selection,
    elsewhere: Sequence[Selection],
    store: TimingStore,
    start: str,
    end: str,
    progress: Progress,
    spare: Callable[[], object],
) -> tuple[Analysis, list[Subject]]:
    """`elsewhere` are other targets, of which only the timings are shown."""
    source = inputs[0] if len(inputs) == 1 else None
    found, failures = subjects(inputs, selection, progress)
    other_shapes = _deduplicate_shapes(found)
    found = list(other_shapes)

    estimating = sum(each.entry for each in found) <= _MOST_ESTIMATED
    new = [each for each in found if not is_cached(each, start, end)]
    parallel = are_worth_workers(new)

    def summary_of(at: int) -> tuple[KernelSummary, str | None]:
        subject = found[at]
        pairing = pair_timings(subject, store, source) if subject.entry else Pairing()
        with _disassembling([subject] * parallel):
            summary = cached_summary(subject, pairing, start, end)
        if estimating and subject.entry and parallel:
            outlook_of([subject], [summary])  # into the cache, while its code is at hand
        if shapes := other_shapes[subject]:
            note = f"the same code serves {', '.join(shapes)}: pick one with --shape"
            summary = summary.model_copy(update={"notes": (*summary.notes, note)})
        return summary, subject.code.why_no_sass

    def started(done: int) -> None:
        if len(found) > 8:
            progress("analysing", done, len(found))

    @cache
    def timed_elsewhere() -> list[TimedCode]:
        return [each for target in elsewhere for each in _timed_code(inputs[0], target, store)]

    def meanwhile() -> None:
        timed_elsewhere()
        for each in found if estimating else ():
            _ = each.launch  # cuTile's takes some reading, and the estimates' keys need it
        Analysis.model_rebuild()
        spare()

    with _disassembling([] if parallel else new):
        places = range(len(found))
        done = each_apart(
            places, summary_of, lambda at: found[at].place, failures, parallel, started, meanwhile
        )
    found, kernels = [found[at] for at in done], [summary for summary, _ in done.values()]
    unread = dict.fromkeys(why for _, why in done.values() if why)
    if unread and not any(kernel.ptx or kernel.sass for kernel in kernels):
        raise ToolError(next(iter(unread)))
    timed = timed_elsewhere()
    estimated = _estimate(found, kernels) if estimating else None
    analysis = Analysis(
        kernels=tuple(kernels),
        overview=overview_of(kernels),
        timed_elsewhere=tuple(timed),
        verdict=_verdict(inputs, [kernel for kernel in kernels if kernel.entry], timed),
        estimated=estimated,
        failures=(*failures, *unread, *store.problems),
    )
    return analysis, found


@contextmanager
def _disassembling(found: Sequence[Subject]) -> Iterator[None]:
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        for code in dict.fromkeys(subject.code for subject in found):
            code.disassemble_in(pool)
        yield
    finally:
        pool.shutdown(cancel_futures=True)


def _deduplicate_shapes(found: Sequence[Subject]) -> dict[Subject, list[str]]:
    """Keeps one subject of each build that a dump repeats for several shapes; lists the others."""
    first: dict[object, Subject] = {}
    others: dict[Subject, list[str]] = {}
    for subject in found:
        kernel, problem = subject.kernel, subject.kernel.problem
        changed = tuple(problem.changed.items()) if problem else subject
        code = (kernel.module, kernel.name, kernel.variant, changed)
        kept = first.setdefault(code, subject)
        if problem and kept.kernel.problem and kept.kernel.problem.shape != problem.shape:
            others[kept].append(problem.shape_label)
        else:
            others[subject] = []
    return others


def _estimate(found: Sequence[Subject], kernels: list[KernelSummary]) -> Outlook | None:
    """It also ranks the `kernels`' findings by time, in place."""
    places = [at for at, kernel in enumerate(kernels) if kernel.entry]
    entries = [kernels[at] for at in places]
    rivals = titles_of(entries) if _are_rivals(entries) else ()
    outlook, ranked = outlook_of([found[at] for at in places], entries, rivals)
    for at, kernel in zip(places, ranked, strict=True):
        kernels[at] = kernel
    return outlook


def _are_rivals(kernels: Sequence[KernelSummary]) -> bool:
    """Two launches of one variant are none."""
    if len(kernels) != 2:
        return False
    a, b = kernels
    return not (a.variant and (a.variant, a.case) == (b.variant, b.case) and a.name != b.name)


def _verdict(
    inputs: Sequence[str], kernels: Sequence[KernelSummary], elsewhere: Sequence[TimedCode]
) -> Verdict | None:
    if not _are_rivals(kernels):
        return None
    (a, b), (first, second) = kernels, titles_of(kernels)
    timings = list(timing_changes(a.timings, b.timings))
    return verdict_on(
        (first, second), (a, b), timings, bench_advice_for(inputs, kernels), elsewhere
    )


def _timed_code(source: str, target: Selection, store: TimingStore) -> list[TimedCode]:
    try:
        found, _ = subjects([source], target)
    except AsmscopeError:
        return []  # settings that suit the target asked for need not suit this one
    entries = (subject for subject in found if subject.entry)
    codes = (timed_code(subject, pair_timings(subject, store, source)) for subject in entries)
    return [code for code in codes if code.timings or code.stale_timings]
