"""The sentences that open `analyze` and `diff`: which is faster, why, what to do, is it correct.

cutile is 2.15 times as fast as triton (24.3 µs against 52.3), measured on NVIDIA H100 80GB HBM3.
The likely cause is in triton: narrow, uncoalesced and conflicting copies of b, at kernel.py:26.
What to do: Store b with K contiguous.
No race, hang or bad access was found in either.
"""

from collections.abc import Iterator, Mapping, Sequence

from asmscope.analysis.diff.verdict import Verdict, suspects_in
from asmscope.analysis.estimates.results import LIMITS, KernelEstimate
from asmscope.analysis.findings.changes import FindingChanges
from asmscope.analysis.findings.finding import Finding
from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.analysis.sync.results import Hazard
from asmscope.core.grouping import group_by
from asmscope.core.text import base_name, first_few, listed
from asmscope.report.document import Section, Text
from asmscope.report.views.findings import fix_text, has_fix
from asmscope.report.views.pace import Pace
from asmscope.report.views.verify import kind_of

_MOST_NAMED = 3
_LEAST_OF_GAP = 0.25  # advice that costs less is not what makes a kernel the slower
_FAILURES = {"wrong": "gave a wrong result", "fault": "faulted", "hang": "hung"}

_Kernels = Mapping[str, KernelSummary]


def answer_section(
    kernels: _Kernels,
    pace: Pace,
    estimates: Mapping[str, KernelEstimate],
    verdict: Verdict | None = None,
    changes: FindingChanges | None = None,
) -> Section:
    """With a `verdict`, the two kernels are rivals."""
    if verdict:
        reasons = between_rivals(kernels, pace, estimates, verdict, changes)
    else:
        reasons = _worst_finding(kernels)
    return with_correctness(kernels, [Text(pace.sentence, "strong"), *reasons])


def with_correctness(kernels: _Kernels, sentences: Sequence[Text]) -> Section:
    """Whatever is wrong with a kernel leads, and what was checked of the others comes last."""
    sound = {title: each for title, each in kernels.items() if not each.correctness.hazards}
    checks = [_checks(sound, len(kernels))] if sound else []
    return Section("", [*_faults(kernels), *sentences, *checks])


def _faults(kernels: _Kernels) -> Iterator[Text]:
    def names(titles: Sequence[str]) -> str:
        return listed(first_few(titles, _MOST_NAMED))

    unsafe = {title: x.correctness.hazards for title, x in kernels.items() if x.correctness.hazards}
    if unsafe:
        kinds = listed(list(dict.fromkeys(kind_of(x) for each in unsafe.values() for x in each)))
        first = next(iter(unsafe.values()))[0]
        told = f"{_place_of(first)}, {first.reason}. {first.fix}"
        yield Text(f"HAZARD in {names(list(unsafe))}: {kinds}. {told}", "bad", first)
    for status, what in _FAILURES.items():
        if failed := [x for x in kernels if any(t.status == status for t in kernels[x].timings)]:
            yield Text(f"NOT CORRECT: {names(failed)} {what} on the GPU.", "bad")
    if refused := [x for x in kernels if kernels[x].occupancy.status == "cannot-launch"]:
        reason = kernels[refused[0]].occupancy.reason
        which = "for the first, " * (len(refused) > 1)
        yield Text(f"{names(refused)} cannot launch: {which}{reason}.", "bad")


def _place_of(hazard: Hazard) -> str:
    for each in hazard.instructions:
        if each.source_file:
            return f"At {base_name(each.source_file)}:{each.source_line}"
    return f"At PTX line {hazard.lines[0]}" if hazard.lines else "In the machine code"


def between_rivals(
    kernels: _Kernels,
    pace: Pace,
    estimates: Mapping[str, KernelEstimate],
    verdict: Verdict,
    changes: FindingChanges | None,
) -> Iterator[Text]:
    titles, pair = list(kernels), list(kernels.values())
    if pair[0].code_hash and pair[0].code_hash == pair[1].code_hash:
        yield from _worst_finding(kernels)
        return
    assembled = [Text(each) for each in verdict.assembled[:1]]
    suspects = suspects_in(pair, titles.index(pace.slower) if pace.slower else None, changes)
    for side, finding in suspects:
        if not (_could_explain(finding, estimates) if pace.slower else _worth_saying(finding)):
            continue
        lead = "What sets them apart is" + " only advice," * (finding.severity != "warning")
        lead = "The likely cause is" if pace.slower else lead
        yield Text(f"{lead} in {titles[side]}: {_described(finding)}.", about=finding)
        yield from assembled
        yield _remedy(finding)
        return
    warned = any(each.severity == "warning" for kernel in pair for each in kernel.findings)
    said = list(verdict.counted[:1] if pace.slower or not warned else verdict.assembled[:1])
    if pace.slower and pace.slower in estimates and (limit := estimates[pace.slower].limit):
        said.append(f"By the estimate, {pace.slower} is limited by {LIMITS[limit]}.")
    lead = (
        "No finding explains the gap."
        if pace.slower
        else "Neither has anything to mend that the other lacks."
    )
    yield Text(" ".join((lead, *said)))
    if warned:
        yield from _worst_finding(kernels)


def _worth_saying(finding: Finding) -> bool:
    return finding.severity == "warning" or has_fix(finding)


def _could_explain(finding: Finding, estimates: Mapping[str, KernelEstimate]) -> bool:
    times = [each.time_us for each in estimates.values() if each.time_us]
    if finding.severity == "warning" or finding.time_us is None or len(times) < 2:
        return True
    return finding.time_us >= _LEAST_OF_GAP * (max(times) - min(times))


def _worst_finding(kernels: _Kernels) -> Iterator[Text]:
    """Of each kernel's first warning, the one that most share; advice only where there is none."""
    worth_saying = (list(filter(_worth_saying, kernel.findings)) for kernel in kernels.values())
    firsts = [min(each, key=lambda x: x.severity != "warning") for each in worth_saying if each]
    if not firsts:
        if not any(kernel.correctness.hazards for kernel in kernels.values()):
            partly = any(kernel.unchecked for kernel in kernels.values())
            but = ", though some could not be applied" * partly
            yield Text(f"No rule found anything to change{but}.")
        return
    warnings = [each for each in firsts if each.severity == "warning"]
    finding = max(group_by(warnings or firsts, lambda each: each.rule).values(), key=len)[0]
    having = [
        title
        for title, kernel in kernels.items()
        if any((x.rule, x.severity) == (finding.rule, finding.severity) for x in kernel.findings)
    ]
    who = _some(having, len(kernels))
    if _MOST_NAMED < len(kernels) > len(having) > 1:  # the place is that of one of them
        own = next(title for title in having if finding in kernels[title].findings)
        who = f"{own} and {len(having) - 1:,} more"
    where = f", in {who}" * (len(kernels) > 1)
    lead = "The main warning" if warnings else "There is no warning, only advice"
    yield Text(f"{lead}{where}: {_described(finding)}.", about=finding)
    yield _remedy(finding)


def _described(finding: Finding) -> str:
    place = finding.place.model_copy(update={"loop": None}).phrase()
    return finding.summary + f",{place}" * bool(place)


def _remedy(finding: Finding) -> Text:
    return Text(f"What to do: {fix_text(finding)}")


def _some(titles: Sequence[str], total: int) -> str:
    if len(titles) == total > 1:
        return "both" if total == 2 else f"all {total:,}"
    few = total <= _MOST_NAMED or len(titles) == 1
    return listed(list(titles)) if few else f"{len(titles):,} of the {total:,}"


def _checks(kernels: _Kernels, total: int) -> Text:
    """For the kernels with no hazard, out of `total`."""
    by_status = group_by(kernels, lambda title: kernels[title].correctness.status)
    said = []
    for status, titles in by_status.items():
        if status == "incomplete" and "clean" in by_status:
            continue
        who = f" in {_some(titles, total)}" * (total > 1)
        if status == "clean":
            who = " in either" if who == " in both" else who.replace(" in all ", " in any of the ")
            if unfinished := by_status.get("incomplete"):
                who += f", and the check of {_some(unfinished, total)} could not be finished"
            said.append(f"No race, hang or bad access was found{who}.")
        elif status == "incomplete":
            said.append(
                f"The check for races and hangs found none{who}, but could not be finished."
            )
        else:
            reasons = dict.fromkeys(kernels[x].correctness.unknown[0].text for x in titles)
            who = f" for {_some(titles, total)}" * (len(titles) < total)
            said.append(f"Correctness was not checked{who}: {next(iter(reasons))}.")
    runs = [{timing.status for timing in kernel.timings} for kernel in kernels.values()]
    if len(kernels) == total and all(statuses == {"ok"} for statuses in runs):
        said[-1] = f"{said[-1][:-1]}; on the GPU, the results matched the reference."
    elif "clean" in by_status and not any(runs):
        said[-1] = f"{said[-1][:-1]}; the numerical results were not checked."
    return Text(" ".join(said), "good" if by_status.keys() == {"clean"} else "warning")
