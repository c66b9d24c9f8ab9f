"""The sentences that open a `diff` of several pairs.

Of 12 pairs, 3 differ: B is slower in 1, and adds a warning to 2.
Look first at apply_curve. Estimated, not measured: A is 23.5 times as fast on the H100 (...).
The likely cause is in B: every thread copies parameter 1 to its stack, at kernel.cu:15.
What to do: Declare the parameter const __grid_constant__.
"""

from collections.abc import Iterator, Mapping

from asmscope.analysis.diff.comparison import Comparison, Pair
from asmscope.core.text import listed, plural
from asmscope.report.document import Section, Text
from asmscope.report.views.answer import between_rivals, with_correctness
from asmscope.report.views.pace import estimates_by_title, is_unchanged, pace_of_pair


def overall_answer(pairs: Mapping[str, Pair], comparison: Comparison) -> Section:
    """How many pairs changed and which way, then the answer for the one that matters most."""
    changed = {title: pair for title, pair in pairs.items() if not is_unchanged(pair)}
    sentences = [Text(_tally(len(pairs), changed, comparison), "strong")]
    if changed:
        title = max(changed, key=lambda each: _gravity(changed[each]))
        sentences += _closer_look(title, changed[title])
    kernels = {
        f"{side}'s {title}": kernel
        for title, pair in pairs.items()
        for side, kernel in zip("AB", pair.kernels, strict=True)
        if kernel.entry
    }
    return with_correctness(kernels, sentences)


def _tally(total: int, changed: Mapping[str, Pair], comparison: Comparison) -> str:
    slower = [pace_of_pair(pair).slower for pair in changed.values()]
    timed = [bool(pair.timings) for pair in changed.values()]
    counts = {"adds a hazard to": sum(bool(pair.hazards.added) for pair in changed.values())}
    for verb, measured in (("is", True), ("is estimated to be", False)):
        for way, side in (("slower", "B"), ("faster", "A")):
            pace = zip(slower, timed, strict=True)
            counts[f"{verb} {way} in"] = sum(each == (side, measured) for each in pace)
    counts["adds a warning to"] = sum(_warns(pair, "B") for pair in changed.values())
    counts["mends a warning in"] = sum(_warns(pair, "A") for pair in changed.values())
    if changed:
        said = f"Of {total:,} pairs, {len(changed):,} differ{'s' * (len(changed) == 1)}"
        parts = [f"{what} {count:,}" for what, count in counts.items() if count]
        said += f": B {listed(parts)}" if parts else ", and no warning comes or goes"
    else:
        said = f"In {'both' if total == 2 else f'all {total:,}'} pairs the code is the same"
    if unpaired := len(comparison.only_a) + len(comparison.only_b):
        said += f"; {plural(unpaired, 'more function')} had no partner"
    return f"{said}."


def _warns(pair: Pair, side: str) -> bool:
    """Whether a side has a warning that the other lacks, or has far less of."""
    changes = pair.findings
    rules = changes.added + changes.worse if side == "B" else changes.fixed + changes.milder
    findings = pair.kernels["AB".index(side)].findings
    return any(each.severity == "warning" and each.rule in rules for each in findings)


def _gravity(pair: Pair) -> tuple[float, ...]:
    """What B made worse goes before what it made better."""
    pace, code = pace_of_pair(pair), pair.sass or pair.ptx
    sizes = code.instructions if code else (0, 0)
    return (
        bool(pair.hazards.added),
        pace.ratio * (pace.slower == "B"),
        _warns(pair, "B"),
        pace.ratio,
        _warns(pair, "A"),
        pair.kernels[0].entry,
        len(pair.findings.added),
        abs(sizes[1] - sizes[0]),
    )


def _closer_look(title: str, pair: Pair) -> Iterator[Text]:
    sides, pace = dict(zip("AB", pair.kernels, strict=True)), pace_of_pair(pair)
    yield Text(f"Look first at {title}. {pace.sentence}")
    if pair.verdict:
        estimates = estimates_by_title(sides, pair.estimated)
        yield from between_rivals(sides, pace, estimates, pair.verdict, pair.findings)
