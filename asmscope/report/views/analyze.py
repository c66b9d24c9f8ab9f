"""The report of `analyze`: the other views' sections, in the order of what matters.

gemm_exp at 1024x1024x1024: triton against cutile

  cutile is 2.15 times as fast as triton (24.3 µs against 52.3), measured on ...

Findings
...
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from asmscope.analysis.analyze import Analysis
from asmscope.analysis.diff.timing_changes import timing_changes
from asmscope.analysis.diff.verdict import Verdict
from asmscope.analysis.kernel.summary import KernelSummary, TimedCode
from asmscope.analysis.kernel.titles import titles_of
from asmscope.analysis.kernel.window import spoken
from asmscope.core.case import case_text
from asmscope.core.grouping import group_by
from asmscope.core.names import short_name
from asmscope.core.text import first_few, plural
from asmscope.report.document import Block, Bullets, Document, Section, Table, Text
from asmscope.report.views.answer import answer_section
from asmscope.report.views.counts import (
    counts_section,
    executed_section,
    opcodes_section,
    places_section,
)
from asmscope.report.views.estimate import outlook_section, timelines_section
from asmscope.report.views.findings import findings_section, warnings_section
from asmscope.report.views.kernels import kernels_section
from asmscope.report.views.overview import device_functions_section, overview_section
from asmscope.report.views.pace import estimates_by_title, pace_of_each, pace_of_rivals
from asmscope.report.views.timings import gap_sentences, timing_sections
from asmscope.report.views.verdict import verdict_section
from asmscope.report.views.verify import correctness_section, handoffs_table
from asmscope.report.views.window import window_section

_MOST_SIDE_BY_SIDE = 4
_MOST_DETAILED = 2
_MOST_UNPARSED = 10
_HINT = "Pick some with --kernel NAME or HASH, --set, --shape or :VARIANT; --all reports on each."


def document(analysis: Analysis, everything: bool = False) -> Document:
    rows = analysis.overview
    kernels = {row.title: analysis.kernels[row.kernel] for row in rows}
    listed = {row.kernel for row in rows}
    called = [kernel for place, kernel in enumerate(analysis.kernels) if place not in listed]
    side_by_side = len(kernels) <= _MOST_SIDE_BY_SIDE
    # First, whatever would make a reader draw the wrong conclusion from the figures.
    unread = unread_alerts(analysis.kernels, analysis.failures, everything)
    sections = [Section("", [*(_missing_ends(kernels) if side_by_side else ()), *unread])]
    sections.append(_answer(analysis, kernels))
    if len(rows) > 2 or any(row.settings for row in rows):
        hint = "" if everything or side_by_side else _HINT
        sections.append(overview_section(analysis, everything, hint))
    sections.append(doubts_section(kernels, everything))
    times = [*_timed_elsewhere(analysis.timed_elsewhere, everything)]
    times.append(outlook_section(kernels, analysis.estimated, everything))
    if side_by_side:
        sections.append(findings_section(kernels, everything))
        sections += (*_measured(kernels, everything, analysis.verdict), *times)
        sections += _comparison(kernels, everything)
    elif everything:
        for title, kernel in kernels.items():
            one = {title: kernel}
            own = findings_section(one, True), *_measured(one, True), *_comparison(one, True)
            sections += prefixed(title, own)
        sections += times
    else:
        sections += (warnings_section(kernels), *times)
    sections.append(timelines_section(kernels, analysis.estimated))
    sections.append(device_functions_section(called))
    sections.append(notes_section(kernels, everything))
    sections.append(verdict_section(analysis.verdict, everything))
    return Document(_title(kernels), sections)


def _answer(analysis: Analysis, kernels: Mapping[str, KernelSummary]) -> Section:
    outlook, estimates = analysis.estimated, estimates_by_title(kernels, analysis.estimated)
    if analysis.verdict and _do_one_job(*kernels.values()):
        timings = list(timing_changes(*(kernel.timings for kernel in kernels.values())))
        pace = pace_of_rivals(kernels, timings, outlook, analysis.timed_elsewhere)
        return answer_section(kernels, pace, estimates, analysis.verdict)
    return answer_section(kernels, pace_of_each(kernels, outlook), estimates)


def _do_one_job(a: KernelSummary, b: KernelSummary) -> bool:
    """Of two kernels that merely ran in one program, neither is "the faster"."""
    if a.case and b.case:
        return (a.case.workload, a.case.shape) == (b.case.workload, b.case.shape)
    return short_name(a.name) == short_name(b.name)


def doubts_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    """The answer says enough of a kernel that is clean, or that was not checked."""
    checks = {title: kernel.correctness for title, kernel in kernels.items()}
    doubted = any(each.status in ("hazard", "incomplete") for each in checks.values())
    return correctness_section(checks, everything) if doubted or everything else Section("", [])


def prefixed(title: str, sections: Iterable[Section]) -> list[Section]:
    return [replace(s, title=f"{title}: {s.title}" if s.title else title) for s in sections]


def _title(kernels: Mapping[str, KernelSummary]) -> str:
    names = " against ".join(kernels) if len(kernels) <= 2 else plural(len(kernels), "kernel")
    first, *others = kernels.values()
    if first.case is None or any(other.case != first.case for other in others):
        return names if others else first.label
    return f"{first.case.workload} at {case_text(first.case.shape, first.case.changed)}: {names}"


def _comparison(kernels: Mapping[str, KernelSummary], everything: bool) -> list[Section]:
    windows = [(title, kernel.window) for title, kernel in kernels.items()]
    detailed = everything or len(kernels) <= _MOST_DETAILED

    def trimmed(section: Section, keep_text: bool) -> Section:
        """In brief, what no kernel has is not named: the counts' only text is a list of that."""
        blocks = [
            _without_zero_columns(each) if keep_text and isinstance(each, Table) else each
            for each in section.blocks
            if keep_text or isinstance(each, Table)
        ]
        return section if everything else replace(section, blocks=blocks)

    sections = [
        kernels_section(kernels, everything),
        trimmed(counts_section(kernels, everything), keep_text=False),
        *([opcodes_section(kernels)] if everything else []),
        *([trimmed(places_section(kernels, everything), keep_text=True)] if detailed else []),
        executed_section(kernels, everything),
        *([_handoffs(kernels)] if everything else []),
    ]
    if has_window(kernels.values()):
        sections.append(window_section(windows, everything, tables=detailed))
    hint = "--all adds each kernel's loops, roles and sync operations; or pick two with --kernel."
    return sections + [Section("", [Text(hint, "faint")])] * (not detailed)


def _without_zero_columns(table: Table) -> Table:
    kept = [at for at, column in enumerate(zip(*table.rows, strict=True)) if any(column)]
    return Table([table.header[at] for at in kept], [[x[at] for at in kept] for x in table.rows])


def _measured(
    kernels: Mapping[str, KernelSummary], everything: bool, verdict: Verdict | None = None
) -> list[Section]:
    """In brief, one card's table, and the others by name."""
    pairings = {title: kernel.pairing for title, kernel in kernels.items()}
    if verdict and verdict.command:  # that one times both
        pairings = {x: each.model_copy(update={"command": None}) for x, each in pairings.items()}
    if everything:
        return timing_sections(pairings)
    *tables, missing = timing_sections(pairings, experiments=False)
    more = gap_sentences(list(kernels.values()))
    if others := [each.title.removeprefix("Measured ") for each in tables[1:]]:
        more.append(Text(f"--all adds the times {'; '.join(others)}.", "faint"))
    return [*(replace(each, blocks=[*each.blocks, *more]) for each in tables[:1]), missing]


def has_window(kernels: Iterable[KernelSummary]) -> bool:
    """Ends that the user chose always get an answer; the default ones, if a kernel has both."""
    return any(
        (each.start, each.end) != ("mma", "exp") or each.status not in ("no-mma", "no-exp")
        for each in (kernel.window for kernel in kernels)
    )


def _handoffs(kernels: Mapping[str, KernelSummary]) -> Section:
    blocks: list[Block] = []
    for title, kernel in ((x, k) for x, k in kernels.items() if k.handoffs):
        pairs = dict.fromkeys(f"{each.producer} to {each.consumer}" for each in kernel.handoffs)
        blocks.append(Text(f"{title}: {', '.join(pairs)}."))
        blocks += handoffs_table(kernel.handoffs)
    return Section("Hand-offs between roles", blocks)


def unread_alerts(
    kernels: Sequence[KernelSummary], failures: Sequence[str], everything: bool
) -> Iterator[Block]:
    if unparsed := list(dict.fromkeys(line for kernel in kernels for line in kernel.unparsed)):
        count = plural(len(unparsed), "statement")
        lost = f"{count} that could not be parsed"
        if any("is cut short" in line for line in unparsed):
            lost = "code that is missing"
        yield Text(f"INCOMPLETE: the totals leave out {lost}.", "bad")
        shown = first_few(unparsed, None if everything else _MOST_UNPARSED)
        yield Bullets([*shown[:-1], shown[-1] + ", with --all" * (shown != unparsed)])
    if failures:
        yield Text("NOT READ:", "bad")
        yield Bullets(failures)


def _missing_ends(kernels: Mapping[str, KernelSummary]) -> Iterator[Text]:
    def has_exp(kernel: KernelSummary) -> bool:
        ptx, sass = kernel.ptx, kernel.sass
        return bool((ptx and ptx.counts["ex2"]) or (sass and sass.counts["exp"]))

    having = [title for title, kernel in kernels.items() if has_exp(kernel)]
    for title, kernel in kernels.items():
        if having and title not in having and (kernel.ptx or kernel.sass):
            rivals = " and ".join(having)
            yield Text(f"NO EXP in {title}, unlike {rivals}: they do not do the same work.", "bad")
        elif kernel.case and kernel.case.reference_has_exp and not having and kernel.sass:
            yield Text(f"NO EXP in {title}, though its reference has one.", "bad")
        elif kernel.window.status == "no-exp" and kernel.window.end != "exp":
            yield Text(f"NO {spoken(kernel.window.end)} in {title}.", "bad")


def _timed_elsewhere(codes: Sequence[TimedCode], everything: bool) -> Iterator[Section]:
    for arch, built in group_by(codes, lambda code: code.arch).items():
        titled = dict(zip(titles_of(built), built, strict=True))
        hashes = ", ".join(f"{title} {code.code_hash}" for title, code in titled.items())
        other_code = Text(f"Other code: {hashes}. See it with --arch {arch}.", "faint")
        pairings = {title: code.pairing for title, code in titled.items()}
        sections = [each for each in timing_sections(pairings, everything) if each.blocks]
        for number, section in enumerate(sections if everything else sections[:1]):
            blocks = [*([] if number else [other_code]), *section.blocks]
            blocks += [] if everything else gap_sentences(built)
            yield Section(f"The {arch} build. {section.title}", blocks)


def notes_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    titles: dict[str, list[str]] = {}
    for title, kernel in kernels.items():
        for note in kernel.notes:
            titles.setdefault(note, []).append(title)
    most = None if everything or len(kernels) <= _MOST_SIDE_BY_SIDE else 2
    notes = [
        note if len(those) == len(kernels) else f"{', '.join(first_few(those, most))}: {note}"
        for note, those in titles.items()
    ]
    return Section("Notes", [Bullets(notes)])
