"""What differs between two kernels: the result of `diff`."""

from collections.abc import Mapping
from typing import TypeVar

from asmscope.analysis.diff.alignment import Alignment, align
from asmscope.analysis.diff.count_changes import CodeChange, count_changes
from asmscope.analysis.diff.resource_changes import resource_changes
from asmscope.analysis.diff.sameness import Sameness, canonical_forms, judge
from asmscope.analysis.diff.timing_changes import TimingChange, timing_changes
from asmscope.analysis.diff.verdict import BenchAdvice, Verdict, verdict_on
from asmscope.analysis.estimates.results import Outlook
from asmscope.analysis.findings.changes import FindingChanges, changes_between
from asmscope.analysis.findings.ranking import findings_of
from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.timings import summarise_records
from asmscope.core.case import SPECIALISE
from asmscope.core.grouping import group_by
from asmscope.core.problem import Setting, shape_text
from asmscope.core.result import Result, Versioned
from asmscope.isa.classes import Isa
from asmscope.store.timings import TimingStore

_Value = TypeVar("_Value")
_ALIKE = 1.5  # a ratio of weights


class Pair(Result):
    """`build` and `resources` hold only what both sides know, and what changed."""

    a: str
    b: str
    sameness: Sameness
    judged_on: Isa | None
    reasons: tuple[str, ...]
    unchecked: tuple[str, ...]  # what the inputs gave no means to compare
    findings: FindingChanges
    hazards: FindingChanges  # by kind; one counts only if the other side was checked in full
    build: dict[str, tuple[Setting, Setting]]
    resources: dict[str, tuple[int | float, int | float]]
    ptx: CodeChange | None
    sass: CodeChange | None
    timings: tuple[TimingChange, ...]
    listing: Alignment | None
    kernels: tuple[KernelSummary, KernelSummary]
    verdict: Verdict | None  # null for identical code
    estimated: Outlook | None = None  # where few pairs differ, and both have a launch

    @property
    def may_differ_in_time(self) -> bool:
        """False for the same code at the same launch, and for a device function."""
        a, b = self.kernels
        otherwise = bool(self.resources or self.build) or (a.launch, a.case) != (b.launch, b.case)
        return a.entry and (otherwise or self.sameness not in ("identical", "renamed"))


class Comparison(Versioned):
    inputs: tuple[str, str]
    pairs: tuple[Pair, ...]
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]
    ambiguous: tuple[str, ...] = ()  # names that both sides have, but that could not be paired
    failures: tuple[str, ...] = ()  # parts of the inputs that could not be read

    @property
    def complete(self) -> bool:
        kernels = (kernel for pair in self.pairs for kernel in pair.kernels)
        return not self.failures and all(kernel.complete for kernel in kernels)

    def without_listings(self) -> "Comparison":
        pairs = tuple(pair.model_copy(update={"listing": None}) for pair in self.pairs)
        return self.model_copy(update={"pairs": pairs})


def compare(
    a: Subject,
    b: Subject,
    summaries: tuple[KernelSummary, KernelSummary],
    listing: bool = False,
    store: TimingStore | None = None,
    bench_advice: BenchAdvice | None = None,
) -> Pair:
    """`store` is searched for a run that timed both, where their latest runs are not the same."""
    sides = canonical_forms(a, b)
    graded = judge(a, b, sides)
    found = findings_of(a, beside=b), findings_of(b, beside=a)
    x, y = (summaries[side].model_copy(update=dict(found[side])) for side in (0, 1))
    hashes = (a.code_hash, b.code_hash) if a.code_hash and b.code_hash else ()
    records = [record for each in hashes if store for record in store.of_code(each)]
    timings = tuple(timing_changes(x.timings, y.timings, summarise_records(records)))
    same = graded.sameness == "identical"
    changes = _without_aliases(changes_between(a, b), x, y)
    verdict = None
    if not same:
        assembled = resource_changes(a, b, ("A", "B"))
        verdict = verdict_on(("A", "B"), (x, y), timings, bench_advice, changes=changes)
        counted = (*assembled, *verdict.counted)
        verdict = verdict.model_copy(update={"counted": counted, "assembled": tuple(assembled)})
    return Pair(
        a=a.name,
        b=b.name,
        sameness=graded.sameness,
        judged_on=graded.isa,
        reasons=graded.reasons,
        unchecked=graded.unchecked,
        findings=changes,
        hazards=FindingChanges(added=_new_hazards(x, y), fixed=_new_hazards(y, x)),
        build=dict(_changed(_settings(x, y), _settings(y, x))),
        resources=_changed(_resources(a, x), _resources(b, y)),
        ptx=count_changes(a.ptx_flow, b.ptx_flow) if a.ptx_flow and b.ptx_flow else None,
        sass=count_changes(a.sass_flow, b.sass_flow) if a.sass_flow and b.sass_flow else None,
        timings=timings,
        listing=align(*sides, graded.partners) if listing and sides else None,
        kernels=(x, y),
        verdict=verdict,
    )


def _without_aliases(changes: FindingChanges, a: KernelSummary, b: KernelSummary) -> FindingChanges:
    """A second rule that names a fault on one side only is no change, if both sides have that."""
    changed = {*changes.added, *changes.fixed, *changes.worse, *changes.milder}

    def weight(kernel: KernelSummary, rule: str) -> float:
        return sum(each.weight for each in kernel.findings if each.rule == rule)

    def costs_alike(rule: str) -> bool:
        low, high = sorted((weight(a, rule), weight(b, rule)))
        return rule not in changed and high < _ALIKE * low

    def is_alias(rule: str, kernel: KernelSummary) -> bool:
        faults = group_by(kernel.findings, lambda each: (each.summary, each.place)).values()
        named = [fault for fault in faults if any(each.rule == rule for each in fault)]
        return bool(named) and all(any(costs_alike(x.rule) for x in fault) for fault in named)

    added = tuple(rule for rule in changes.added if not is_alias(rule, b))
    fixed = tuple(rule for rule in changes.fixed if not is_alias(rule, a))
    return changes.model_copy(update={"added": added, "fixed": fixed})


def _new_hazards(old: KernelSummary, new: KernelSummary) -> tuple[str, ...]:
    had = {each.kind for each in old.correctness.hazards}
    kinds = dict.fromkeys(each.kind for each in new.correctness.hazards if each.kind not in had)
    return () if old.correctness.unknown else tuple(kinds)


def _changed(
    a: Mapping[str, _Value | None], b: Mapping[str, _Value | None]
) -> dict[str, tuple[_Value, _Value]]:
    """What only one side knows has not been seen to change."""
    both = ((name, x, b.get(name)) for name, x in a.items())
    return {name: (x, y) for name, x, y in both if x is not None and y is not None and x != y}


def _settings(kernel: KernelSummary, other: KernelSummary) -> dict[str, Setting]:
    """Those that only `other` sets are there too, as not set."""
    build, launch, case = kernel.build, kernel.launch, kernel.case
    found: dict[str, Setting] = {
        "compiler": build.compiler_text,
        "backend": build.backend,
        "ptxas": build.ptxas,
        "PTX version": kernel.ptx.version if kernel.ptx else None,
        "arch": kernel.arch,
        "specialised": build.specialised,
        "shape": shape_text(case.shape) if case else None,
        "grid": "x".join(map(str, launch.grid)) if launch else None,
    }
    if case and other.case:
        for name in sorted({*case.changed, *other.case.changed} - {SPECIALISE}):
            found[f"--set {name}"] = case.changed.get(name, "default")
    # Two compilers have no options in common, and a bare file records none.
    if build.compiler is not None and build.compiler == other.build.compiler:
        for name in {**build.options, **other.build.options}:
            value = build.options.get(name)
            found[f"option {name}"] = "unset" if value is None else value
        for name in {**build.assumptions, **other.build.assumptions}:
            found[f"argument {name}"] = build.assumptions.get(name, "any")
    return found


def _resources(subject: Subject, kernel: KernelSummary) -> dict[str, int | float | None]:
    return {
        **dict(kernel.resources),
        "spills": kernel.spills,
        "threads": subject.threads,
        "resident_blocks": kernel.occupancy.blocks,
        "occupancy": kernel.occupancy.percent,
    }
