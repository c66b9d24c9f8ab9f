"""The report of `diff`: the answer, and then only what changed.

old.cubin (A) against new.cubin (B)

gemm_exp: different, judged on SASS: the instructions differ.

Resources     A    B  change
registers    64   72      +8
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from asmscope.analysis.diff.comparison import Comparison, Pair
from asmscope.analysis.diff.sameness import Sameness
from asmscope.analysis.diff.timing_changes import TimingChange
from asmscope.analysis.kernel.titles import titles_of
from asmscope.analysis.kernel.window import Window
from asmscope.core.names import short_name
from asmscope.core.numbers import figure
from asmscope.core.problem import Setting, setting_text, shape_text
from asmscope.core.text import first_few
from asmscope.report.document import Block, Bullets, Cell, Document, Section, Table, Text, Tone
from asmscope.report.views.alignment import listing_section
from asmscope.report.views.analyze import (
    doubts_section,
    has_window,
    notes_section,
    prefixed,
    unread_alerts,
)
from asmscope.report.views.answer import answer_section
from asmscope.report.views.count_changes import changes_table, count_sections
from asmscope.report.views.counts import executed_section
from asmscope.report.views.estimate import outlook_section, timelines_section
from asmscope.report.views.findings import changes_section
from asmscope.report.views.overall import overall_answer
from asmscope.report.views.pace import estimates_by_title, is_unchanged, pace_of_pair
from asmscope.report.views.timing_cells import speedup_text
from asmscope.report.views.timings import gap_sentences
from asmscope.report.views.verdict import verdict_section
from asmscope.report.views.window import window_section

_MOST_TOLD = 3
_MOST_TIMINGS = 6
_MOST_NAMES = 20
_MOST_UNPAIRED = 8
_TONES: dict[Sameness, Tone] = {"identical": "good", "renamed": "good", "different": "strong"}


def document(comparison: Comparison, everything: bool = False) -> Document:
    pairs = list(zip(_titles(comparison.pairs), comparison.pairs, strict=True))
    changed = [(title, pair) for title, pair in pairs if _differs(pair)]
    kernels = [kernel for pair in comparison.pairs for kernel in pair.kernels]
    alerts = list(unread_alerts(kernels, comparison.failures, everything))
    if not pairs:
        alerts.append(Text("No kernels could be paired, so nothing was compared.", "bad"))
    sections = [Section("", alerts)]
    if len(pairs) == 1:
        sections += pair_sections(*pairs[0], everything)
    elif pairs:
        sections += (overall_answer(dict(pairs), comparison), _overview(pairs, everything))
        sections += _each_pair(pairs if everything else changed, everything)
    sections += _unpaired(comparison, everything)
    return Document("{} (A) against {} (B)".format(*comparison.inputs), sections)


def _each_pair(pairs: Sequence[tuple[str, Pair]], everything: bool) -> Iterator[Section]:
    in_full = everything or len(pairs) == 1 or any(pair.listing for _, pair in pairs)
    for title, pair in pairs if in_full or len(pairs) <= _MOST_TOLD else ():
        if everything:
            yield from prefixed(title, pair_sections(title, pair, everything))
            continue
        if not (in_full or pair.kernels[0].entry):
            continue  # a device function's row in the table says enough
        told = pair_details(title, pair, everything) if in_full else _outline(pair, everything)
        yield from prefixed(title, (Section("", list(_missing_exp(pair))), *told))
    if pairs and not in_full:
        hint = "Pick a pair with --kernel to see what changed, or pass --all for every one."
        yield Section("", [Text(hint, "faint")])


def _differs(pair: Pair) -> bool:
    return pair.sameness != "identical" or bool(pair.build or pair.resources)


def _titles(pairs: Sequence[Pair]) -> list[str]:
    titles = titles_of([pair.kernels[0] for pair in pairs])
    names = [" -> ".join(dict.fromkeys(map(short_name, (pair.a, pair.b)))) for pair in pairs]
    if len(set(names)) == len(names):
        return names
    return [
        title if name in title.split() else f"{name} {title}"
        for name, title in zip(names, titles, strict=True)
    ]


def _overview(pairs: Sequence[tuple[str, Pair]], everything: bool) -> Section:
    tally = Counter(pair.sameness for _, pair in pairs)
    grades = Text(", ".join(f"{n:,} {grade}" for grade, n in tally.most_common()) + ".")
    rows: list[list[Cell]] = []
    for title, pair in pairs:
        if everything or pair.sameness != "identical" or len(pairs) <= _MOST_NAMES:
            code = pair.sass or pair.ptx
            registers = [kernel.resources.registers for kernel in pair.kernels]
            verdict = Text(pair.sameness, _TONES.get(pair.sameness, "warning"))
            added = ", ".join((*pair.hazards.added, *pair.findings.added))
            sizes = _arrow(code.instructions) if code else None
            rows.append([title, verdict, sizes, _arrow(registers), added])
    header = ["", "sameness", "instructions", "registers", "findings added"]
    table = Table(header, rows, "llrrl", line_per_row=True)
    unchecked = dict.fromkeys(note for _, pair in pairs for note in pair.unchecked)
    return Section("Pairs", [grades, table, *(Text(note, "faint") for note in unchecked)])


def _arrow(values: Sequence[int | None]) -> str:
    return " -> ".join(dict.fromkeys("-" if each is None else f"{each:,}" for each in values))


def _correctness(pair: Pair, everything: bool) -> Section:
    added, fixed = (", ".join(kinds) for kinds in (pair.hazards.added, pair.hazards.fixed))
    told = [Text(f"B ADDS A HAZARD: {added}.", "bad")] * bool(added)
    told += [Text(f"B mends a hazard: {fixed}.", "good")] * bool(fixed)
    section = doubts_section(dict(zip("AB", pair.kernels, strict=True)), everything)
    return Section("Correctness", [*told, *section.blocks])


def _answer(pair: Pair) -> Section:
    sides = dict(zip("AB", pair.kernels, strict=True))
    estimates = estimates_by_title(sides, pair.estimated)
    verdict = None if is_unchanged(pair) else pair.verdict
    return answer_section(sides, pace_of_pair(pair), estimates, verdict, pair.findings)


def _outline(pair: Pair, everything: bool) -> Iterator[Section]:
    yield _correctness(pair, everything)
    yield changes_section(pair.findings, *pair.kernels, everything)
    yield Section("Measured", _timings(pair, everything))
    yield outlook_section("AB", pair.estimated, everything)
    yield timelines_section("AB", pair.estimated)
    yield Section("Build", _build(pair))
    resources = {name.replace("_", " "): both for name, both in pair.resources.items()}
    for part in ("static shared bytes", "dynamic shared bytes"):
        if not everything and "shared bytes" in resources:
            resources.pop(part, None)
    yield Section("Resources", [changes_table("", resources)])


def pair_sections(title: str, pair: Pair, everything: bool) -> Iterator[Section]:
    yield Section("", [*_missing_exp(pair), *_answer(pair).blocks])
    yield from pair_details(title, pair, everything)


def pair_details(title: str, pair: Pair, everything: bool) -> Iterator[Section]:
    sides = dict(zip("AB", pair.kernels, strict=True))
    yield Section("Sameness", list(_sameness(title, pair)))
    yield from _outline(pair, everything)
    for isa, change in (("PTX", pair.ptx), ("SASS", pair.sass)):
        if change and (change.opcodes or pair.sameness == "different"):
            # The machine code is what runs, so its detail is enough.
            detailed = everything or isa == "SASS" or not (pair.sass and pair.sass.opcodes)
            yield from count_sections(isa, change, everything, detailed)
    yield executed_section(sides, everything)
    yield _window(pair, everything)
    if pair.listing:
        yield listing_section(pair.listing, everything)
    yield notes_section(sides, everything)
    yield verdict_section(pair.verdict, everything)


def _sameness(title: str, pair: Pair) -> Iterator[Block]:
    basis = f", judged on {pair.judged_on.upper()}" if pair.judged_on else ""
    why = f": {'; '.join(pair.reasons)}" if pair.reasons else ""
    yield Text(f"{title}: {pair.sameness}{basis}{why}.", _TONES.get(pair.sameness, "warning"))
    yield from (Text(note, "warning") for note in pair.unchecked)


def _missing_exp(pair: Pair) -> Iterator[Text]:
    code = pair.ptx or pair.sass
    before, after = code.counts.get("exp", (1, 1)) if code else (1, 1)
    if bool(before) != bool(after):
        yield Text(f"NO EXP in {'B' if before else 'A'}: they do not do the same work.", "bad")


def _build(pair: Pair) -> list[Block]:
    """Arguments whose assumptions changed in the same way share a row."""
    arguments: dict[tuple[Setting, Setting], list[str]] = {}
    rows = []
    for name, values in pair.build.items():
        if name.startswith("argument "):
            arguments.setdefault(values, []).append(name.removeprefix("argument "))
        else:
            rows.append((name, values))
    rows += [(f"assumed of {', '.join(names)}", values) for values, names in arguments.items()]
    cells = [[name, *map(setting_text, values)] for name, values in rows]
    return [Table(["", "A", "B"], cells, "lll")]


def _window(pair: Pair, everything: bool) -> Section:
    def outline(window: Window) -> object:
        forms = (window.text, window.flow)
        return window.status, [form and [each.opcode for each in form] for form in forms]

    a, b = (kernel.window for kernel in pair.kernels)
    section = window_section([("A", a), ("B", b)], everything)
    if not has_window(pair.kernels):
        return Section("", [])
    if a.isa != b.isa and pair.sameness != "different":  # one is read from PTX, one from SASS
        return Section("", [])
    if outline(a) != outline(b):
        return section
    same = a.flow is not None and pair.sameness == "different"
    text = f"The same sync operations on both sides: {len(a.flow or ())}."
    return Section(section.title, [Text(text, "faint")] if same else [])


def _timings(pair: Pair, everything: bool) -> list[Block]:
    shown = pair.timings if everything else _telling(pair)
    rows: list[list[Cell]] = [
        [
            f"{each.gpu}, L2 {each.cache}",
            shape_text(each.shape),
            *map(figure, each.median_us),
            speedup_text(each.speedup) if each.speedup else Text("timed in separate runs", "faint"),
        ]
        for each in shown
    ]
    table = Table(["", "shape", "A µs", "B µs", "B's speed-up"], rows, "llrrr")
    hidden = len(pair.timings) - len(shown)
    more = [Text(f"and {hidden:,} more, with --all", "faint")] * bool(hidden)
    return [table, *more, *gap_sentences(pair.kernels)]


def _telling(pair: Pair) -> Sequence[TimingChange]:
    """Of many timings: at the kernels' own shape, and those at which B does best and worst."""
    together = {x.speedup.ratio: x for x in pair.timings if x.speedup}
    if len(pair.timings) <= _MOST_TIMINGS or not together:
        return pair.timings[:_MOST_TIMINGS]
    case, extremes = pair.kernels[0].case, (together[min(together)], together[max(together)])
    return [x for x in pair.timings if x in extremes or (case and x.shape == case.shape)]


def _unpaired(comparison: Comparison, everything: bool) -> Iterator[Section]:
    for side, names in (("A", comparison.only_a), ("B", comparison.only_b)):
        shown = first_few(names, None if everything else _MOST_UNPAIRED)
        yield Section(f"Only in {side}", [Bullets(shown)])
    if comparison.ambiguous:
        advice = (
            "Several kernels share a name, and nothing says which goes with which. Name two files "
            "or two variants (DUMP:VARIANT), or narrow both sides with --arch or --kernel."
        )
        yield Section("", [Text(advice, "warning")])
