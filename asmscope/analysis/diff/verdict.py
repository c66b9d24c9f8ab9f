"""What a comparison rests on: what was measured, what was counted, and what is only suspected."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from asmscope.analysis.diff.gaps import (
    experiments_between,
    namesakes_elsewhere,
    what_closes_the_gap,
)
from asmscope.analysis.diff.timing_changes import TimingChange, timing_changes
from asmscope.analysis.findings.changes import FindingChanges
from asmscope.analysis.findings.finding import Finding
from asmscope.analysis.kernel.executed_results import Totals
from asmscope.analysis.kernel.summary import KernelSummary, TimedCode
from asmscope.analysis.timing.experiments import Experiments
from asmscope.analysis.timing.samples import Speedup
from asmscope.core.grouping import group_by
from asmscope.core.result import Result
from asmscope.core.text import plural

_WORTH_SAYING = 1.25  # a ratio of counts
_MOST_SUSPECTS = 2


class Verdict(Result):
    """Sentences. Only `measured` speaks of speed."""

    measured: tuple[str, ...]
    counted: tuple[str, ...]
    suspected: tuple[str, ...]
    command: str | None  # the run that would settle what is suspected
    stale_commands: tuple[str, ...] = ()  # show the times that `measured` could not use
    # Those of `counted` that are about the assembler's work, which a report opens with.
    assembled: tuple[str, ...] = Field(default=(), exclude=True)


class BenchAdvice(Result):
    """The arguments of a `bench` that times both kernels, and the `--vary` for each rule."""

    arguments: tuple[str, ...]
    experiments: Mapping[str, str]


def verdict_on(
    titles: tuple[str, str],
    kernels: tuple[KernelSummary, KernelSummary],
    timings: Sequence[TimingChange],
    bench_advice: BenchAdvice | None = None,
    elsewhere: Sequence[TimedCode] = (),
    changes: FindingChanges | None = None,
) -> Verdict:
    """`elsewhere` are the same variants, built for other targets."""
    measured = list(_measured(titles, kernels, timings))
    stale = []
    if not measured:
        measured = ["Nothing: no run has timed both, so neither is known to be faster."]
        measured += _measured_elsewhere(titles, kernels, elsewhere)
        stale = [code for code in (*kernels, *elsewhere) if code.stale_run and len(measured) == 1]
        measured += _stale(stale, kernels)
    suspects = suspects_in(kernels, _slower(timings), changes)
    return Verdict(
        measured=tuple(measured),
        counted=tuple(_counted(titles, kernels)),
        suspected=tuple(
            f"{titles[side]} may lose time to this: {finding.summary} ({finding.rule})."
            for side, finding in suspects
        ),
        command=_command(bench_advice, kernels, [finding for _, finding in suspects]),
        stale_commands=tuple(dict.fromkeys(c.stale_run.command for c in stale if c.stale_run)),
    )


def _stale(codes: Sequence[TimedCode], kernels: Sequence[KernelSummary]) -> Iterator[str]:
    runs = [code.stale_run for code in codes if code.stale_run]
    then = dict.fromkeys(compiler for run in runs for compiler in run.compilers)
    stale = {code.variant for code in codes}
    now = dict.fromkeys(
        filter(None, (k.build.compiler_text for k in kernels if k.variant in stale))
    )
    if then and now and then.keys() != now.keys():
        yield f"The stored times belong to {' and '.join(then)}, and this is {' and '.join(now)}."
    elif then:
        yield (
            f"The stored times belong to {' and '.join(then)}, with another assembler, source "
            "or launch than this."
        )


def _measured(
    titles: tuple[str, str], codes: Sequence[TimedCode], timings: Sequence[TimingChange]
) -> Iterator[str]:
    by_card = group_by((each for each in timings if each.speedup), lambda x: (x.gpu, x.cache))
    for (gpu, cache), group in by_card.items():
        speeds = _speeds(titles, [each.speedup for each in group if each.speedup])
        yield f"On {gpu}{', with a warm cache' * (cache == 'warm')}, {speeds}."
    if any(each.unchecked for group in by_card.values() for each in group):
        yield "The results are unchecked: there is no reference."
    for entry in experiments_between(codes):
        yield from _experiments(entry)


def _speeds(titles: tuple[str, str], speedups: Sequence[Speedup]) -> str:
    """Each speed-up is the second kernel's."""
    clear = [each.ratio for each in speedups if each.clear]
    wins = {titles[1]: [r for r in clear if r > 1], titles[0]: [1 / r for r in clear if r < 1]}
    parts = [
        f"{title} is {_span(ratios)} times as fast at {plural(len(ratios), 'shape')}"
        for title, ratios in wins.items()
        if ratios
    ]
    if unclear := len(speedups) - len(clear):
        parts.append(f"there is no clear difference at {plural(unclear, 'shape')}")
    return ", and ".join(parts)


def _span(ratios: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(ratios), max(ratios))))


def _experiments(entry: Experiments) -> Iterator[str]:
    yield from filter(None, [what_closes_the_gap(entry, with_figures=True)])
    for fit in entry.fits[-1:]:
        if fit.growing_share is not None:
            growing, name = round(100 * fit.growing_share), fit.dimension
            yield (
                f"By a line fitted to the times, {growing}% of the gap grows with {name} and "
                f"{100 - growing}% does not."
            )


def _measured_elsewhere(
    titles: tuple[str, str], kernels: Sequence[KernelSummary], elsewhere: Sequence[TimedCode]
) -> Iterator[str]:
    for a, b in namesakes_elsewhere(kernels, elsewhere):
        if timings := list(timing_changes(a.timings, b.timings)):
            sentences = " ".join(_measured(titles, (a, b), timings))
            yield f"The {a.arch} build, which is other code: {sentences}"


def _counted(titles: tuple[str, str], kernels: Sequence[KernelSummary]) -> Iterator[str]:
    if kernels[0].code_hash and kernels[0].code_hash == kernels[1].code_hash:
        yield "They are the same machine code."
        return
    totals = [kernel.executed.totals for kernel in kernels if kernel.executed.finished]
    if len(totals) < 2 or not (totals[0] and totals[1]):
        yield from _counted_in_loops(titles, kernels)
        return
    said = list(_executed(titles, kernels, (totals[0], totals[1])))
    yield from said
    if said and any(kernel.executed.basis == "estimated" for kernel in kernels):
        yield "Executions are estimated from a sample of blocks."


def _executed(
    titles: tuple[str, str], kernels: Sequence[KernelSummary], totals: tuple[Totals, Totals]
) -> Iterator[str]:
    kind, a, b = "machine", totals[0].sass_executions, totals[1].sass_executions
    if not (a and b):
        kind, a, b = "PTX", totals[0].executions, totals[1].executions
    if a and b and max(a, b) >= _WORTH_SAYING * min(a, b):
        ratio = max(a, b) / min(a, b)
        yield f"{titles[b > a]} executes {ratio:.1f} times as many {kind} instructions."
    excess = dict(zip(titles, (" and ".join(_excess(each)) for each in totals), strict=True))
    if wasted := [f"{title} takes {what}" for title, what in excess.items() if what]:
        yield f"{'; '.join(wasted)}."  # one sentence, lest a report quote only one side's
    shares = dict(zip(titles, (each.executed.window_sync_percent for each in kernels), strict=True))
    if any(shares.values()):
        said = (f"{x:.1f}% of the sync that {t} runs" for t, x in shares.items() if x is not None)
        yield f"Between the MMA and the EXP lie {', and '.join(said)}."


def _excess(totals: Totals) -> Iterator[str]:
    for name, actual, ideal in (
        ("global sectors", totals.global_sectors, totals.global_sectors_ideal),
        ("shared wavefronts", totals.shared_wavefronts, totals.shared_wavefronts_ideal),
    ):
        if actual and ideal and actual >= _WORTH_SAYING * ideal:
            yield f"{actual / ideal:.1f} times the ideal {name}"


def _counted_in_loops(titles: tuple[str, str], kernels: Sequence[KernelSummary]) -> Iterator[str]:
    """With no launch to simulate, the code of the MMA loops is what can be compared."""
    isa = "SASS" if all(kernel.sass for kernel in kernels) else "PTX"
    codes = [code for x in kernels if (code := x.sass if isa == "SASS" else x.ptx)]
    if len(codes) < 2:
        return
    loops = [[loop for loop in code.loops if loop.counts["mma"]] for code in codes]
    if not all(loops):
        a, b = (code.instructions for code in codes)
        yield f"{titles[0]} has {a:,} {isa} instructions, and {titles[1]} {b:,}."
        return
    said = []
    for title, own in zip(titles, loops, strict=True):
        mmas = sum(loop.counts["mma"] for loop in own)
        each = sum(loop.instructions for loop in own) / mmas
        sync = sum(loop.counts["sync"] for loop in own) / mmas
        said.append(f"{title} has {each:.1f} {isa} instructions ({sync:.2g} barriers or fences)")
    yield f"For each MMA in a loop, {said[0]}, and {said[1]}."


def _slower(timings: Sequence[TimingChange]) -> int | None:
    """The side that is slower wherever the difference is clear."""
    sides = {int(t.speedup.ratio < 1) for t in timings if t.speedup and t.speedup.clear}
    return sides.pop() if len(sides) == 1 else None


def suspects_in(
    kernels: Sequence[KernelSummary], slower: int | None, changes: FindingChanges | None
) -> list[tuple[int, Finding]]:
    """The weightiest findings that the other lacks, or has far less of. Warnings hide advice."""
    found: dict[tuple[int, str], Finding] = {}
    for side in (0, 1) if slower is None else (slower,):
        own, other = kernels[side], kernels[1 - side]
        shared = {(finding.rule, finding.severity) for finding in other.findings}
        less_seen = own.executed.finished and not other.executed.finished
        unseen = {each.rule for each in other.unchecked if less_seen or not each.partly}
        for finding in own.findings:
            lacked = (finding.rule, finding.severity) not in shared
            if changes:
                graver = changes.fixed + changes.milder, changes.added + changes.worse
                lacked = finding.rule in graver[side]
            if lacked and finding.rule not in unseen:
                found.setdefault((side, finding.summary), finding)  # several rules, one fault

    timed = all(each.time_us is not None for each in found.values())

    def cost(suspect: tuple[int, Finding]) -> tuple[float, float]:
        return (suspect[1].time_us or 0) * timed, suspect[1].weight

    suspects = [(side, finding) for (side, _), finding in found.items()]
    suspects = [each for each in suspects if each[1].severity == "warning"] or suspects
    return sorted(suspects, key=cost, reverse=True)[:_MOST_SUSPECTS]


def _command(
    bench_advice: BenchAdvice | None, kernels: Sequence[KernelSummary], suspects: Sequence[Finding]
) -> str | None:
    if bench_advice is None:
        return None
    # The workload's other experiments are rival explanations, which the same run can rule out.
    present = [finding.rule for kernel in kernels for finding in kernel.findings]
    rules = [finding.rule for finding in suspects] + present
    varied: dict[str, str] = {}
    for experiment in filter(None, map(bench_advice.experiments.get, rules)):
        varied.setdefault(experiment.partition("=")[0], experiment)
    options = (word for experiment in varied.values() for word in ("--vary", experiment))
    return shlex.join(["asmscope", "bench", *bench_advice.arguments, *options])
