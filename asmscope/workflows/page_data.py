"""Gathers what each command's HTML page shows beside its report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from asmscope.analysis.analyze import Analysis
from asmscope.analysis.diff.alignment import align
from asmscope.analysis.diff.comparison import Comparison
from asmscope.analysis.diff.pairing import pair_by_name
from asmscope.analysis.diff.sameness import canonical_forms, judge
from asmscope.analysis.diff.versions import Attempt, Versions
from asmscope.analysis.kernel.summary import KernelSummary, TimedCode, summarise
from asmscope.analysis.kernel.summary_cache import cached_summary
from asmscope.analysis.page_data import (
    Aligned,
    KernelPage,
    Measured,
    PageData,
    kernel_page,
    measured,
)
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.bench import BenchResult
from asmscope.analysis.timing.timings import Pairing, Timing, pair_timings, summarise_records
from asmscope.analysis.timing.tuning import Tuning
from asmscope.core.grouping import group_by
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.store.dump import is_dump, read_dump
from asmscope.store.timings import TimingStore
from asmscope.workflows.inputs import subjects
from asmscope.workflows.source_files import SourceFiles

# The first kernel, or the first pair, is shown whatever its size.
MOST_KERNELS = 24
MOST_INSTRUCTIONS = 150_000
# A page of timings analyses its code for the page alone, at some seconds a kernel.
_ENOUGH_TIMED_CODES = 8


@dataclass(frozen=True, eq=False)
class _Entry:
    subject: Subject
    summary: KernelSummary | None = None
    side: str = ""

    @property
    def size(self) -> int:
        return sum(len(code.instructions) for code in (self.subject.ptx, self.subject.sass) if code)


def of_analysis(
    result: Analysis, found: Sequence[Subject], inputs: Sequence[str], selection: Selection
) -> PageData:
    def priority(entry: _Entry) -> tuple[bool, bool]:
        findings = entry.summary.findings if entry.summary else ()
        return not entry.subject.entry, not any(each.severity == "warning" for each in findings)

    entries = [_Entry(*each) for each in zip(found, result.kernels, strict=True)]
    store = TimingStore.everywhere(inputs)
    timed = measured(_with_baselines(result.kernels, store), found)
    for arch, codes in group_by(result.timed_elsewhere, lambda code: code.arch).items():
        built, _ = subjects(inputs, replace(selection, arch=arch))
        timed += measured(_with_baselines(codes, store), built, arch)
    return _page_data(entries, timed, first=[[each] for each in sorted(entries, key=priority)])


def of_comparison(result: Comparison, found: Sequence[tuple[Subject, Subject]]) -> PageData:
    pairs = {
        (_Entry(a, pair.kernels[0], "A"), _Entry(b, pair.kernels[1], "B")): pair.sameness
        for (a, b), pair in zip(found, result.pairs, strict=True)
    }
    entries = [entry for pair in pairs for entry in pair]
    summaries = [kernel for pair in result.pairs for kernel in pair.kernels]
    timings = _with_baselines(summaries, TimingStore.everywhere(result.inputs))
    timed = measured(timings, (entry.subject for entry in entries))
    first = sorted(pairs, key=lambda pair: (pairs[pair] == "identical", not pair[0].subject.entry))
    return _page_data(entries, timed, first, first)


def of_versions(result: Versions, attempts: Sequence[Attempt]) -> PageData:
    store = TimingStore.everywhere([result.input, *filter(None, (each.dump for each in attempts))])
    built = {
        (attempt.variant, attempt.label): [
            _Entry(each, summarise(each, pair_timings(each, store)), attempt.label)
            for each in attempt.subjects
        ]
        for attempt in attempts
    }
    entry_of = {entry.subject: entry for entries in built.values() for entry in entries}
    pairs = []
    for build in result.builds:
        sides = (
            built.get((build.variant, label or ""), ()) for label in (build.against, build.label)
        )
        before = pair_by_name(*([each.subject for each in side] for side in sides))
        pairs += [(entry_of[old], entry_of[new]) for new, old in before.items()]
    entries = [entry for each in result.builds for entry in built[each.variant, each.label]]
    timings = _with_baselines((entry.summary for entry in entries if entry.summary), store)
    return _page_data(entries, measured(timings, (each.subject for each in entries)), pairs=pairs)


def of_bench(result: BenchResult, inputs: Sequence[str], progress: Progress = silent) -> PageData:
    store = TimingStore.everywhere([*inputs, *(Path(file).parents[1] for file in result.saved)])
    found = _of_timings(result.timings, store.dumps_of(run.id for run in result.runs), progress)
    return replace(found, picked_with="--shape, --set or :VARIANT")


def of_tuning(result: Tuning, progress: Progress = silent) -> PageData:
    """The last run of each tuning: the start, and the fastest builds, timed again beside it."""
    dump = Path(result.dump)
    finals = {
        (search.gpu, *search.shape.items(), each.code_hashes, each.final_us)
        for search in result.searches
        for each in search.candidates
        if each.final_us
    }
    runs: dict[object, dict[str, list[Timing]]] = {}
    for each in summarise_records(TimingStore([dump]).records()):
        if (each.gpu, *each.shape.items(), each.code_hashes, each.median_us) in finals:
            runs.setdefault((*each.shape.items(),), {}).setdefault(each.run, []).append(each)
    # A screening can give the very time that the final gave.
    latest = ([*by_run.values()][-1] for by_run in runs.values())
    found = _of_timings([each for final in latest for each in final], [dump], progress)
    return replace(found, picked_with="--shape")


def _of_timings(timings: Sequence[Timing], dumps: Iterable[Path], progress: Progress) -> PageData:
    """Each code that was timed is shown once, in its smallest case: the quickest to simulate."""
    timed = {(digest, *each.shape.items()) for each in timings for digest in each.code_hashes}
    variants = [each for dump in filter(is_dump, dumps) for each in read_dump(dump).variants]
    found: dict[str | None, Subject] = {}
    for variant in sorted(variants, key=lambda each: (each.problem.flops, each.problem.bytes)):
        for subject in map(Subject.of, variant.kernels):
            if (subject.code_hash, *variant.problem.shape.items()) in timed:
                found.setdefault(subject.code_hash, subject)
    hashes = dict.fromkeys(digest for each in timings for digest in each.code_hashes)
    entries = [_Entry(found[digest]) for digest in hashes if digest in found]
    # Each variant's first code goes before any variant's second.
    owner = {x: (each.workload, each.variant) for each in timings for x in each.code_hashes}
    variants_codes = group_by(entries, lambda entry: owner[entry.subject.code_hash or ""]).values()
    first = [[each] for row in zip_longest(*variants_codes) for each in row if each]
    first = first[: max(len(variants_codes), _ENOUGH_TIMED_CODES)]
    return _page_data(entries, measured(timings, found.values()), first, progress=progress)


def _with_baselines(codes: Iterable[TimedCode], store: TimingStore) -> list[Timing]:
    """Their timings, and PyTorch's of the same cases in the same runs."""
    own = [timing for code in codes for timing in code.timings]
    cases = {timing.case_in_run for timing in own}
    workloads = dict.fromkeys(timing.workload for timing in own)
    records = [each for name in workloads for each in store.of_workload(name) if not each.code]
    return own + [timing for timing in summarise_records(records) if timing.case_in_run in cases]


def _page_data(
    entries: Sequence[_Entry],
    timed: Sequence[Measured],
    first: Sequence[Sequence[_Entry]] = (),
    pairs: Sequence[tuple[_Entry, _Entry]] = (),
    progress: Progress = silent,
) -> PageData:
    """If not all entries fit, the groups in `first` are taken in order, each whole or not."""
    kept: set[_Entry] = set()
    for group in first or [[entry] for entry in entries]:
        wanted = kept.union(group)
        if not kept or (
            len(wanted) <= MOST_KERNELS and sum(each.size for each in wanted) <= MOST_INSTRUCTIONS
        ):
            kept = wanted
    shown: dict[_Entry, KernelPage] = {}
    for entry in filter(kept.__contains__, entries):
        progress("reading code for the page", len(shown), len(kept))
        shown[entry] = _kernel_page(entry)
    aligned = [
        Aligned(shown[a], shown[b], align(*sides, judge(a.subject, b.subject, sides).partners))
        for a, b in pairs
        if a in shown and b in shown and (sides := canonical_forms(a.subject, b.subject))
    ]
    return PageData(list(shown.values()), len(entries) - len(shown), aligned, timed)


def _kernel_page(entry: _Entry) -> KernelPage:
    subject, files = entry.subject, SourceFiles(entry.subject)
    found = kernel_page(
        subject,
        entry.summary or cached_summary(subject, Pairing(), "mma", "exp"),
        entry.side,
        files.line,
    )
    return replace(found, source_notes=files.notes)
