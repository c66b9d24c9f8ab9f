"""The findings of some kernels: the few that matter most, or all of them.

Findings
  triton: warning bank-conflict, uncoalesced-access, narrow-access at kernel.py:26, loop L1
  - narrow, uncoalesced and conflicting copies of b: 16 instructions of 4 bytes a thread ...
  - Fix: Store b with K contiguous (for B: column-major).
  triton: advice tf32-truncation: fp32 operands are truncated to tf32
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from asmscope.analysis.findings.changes import FindingChanges
from asmscope.analysis.findings.finding import Finding
from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.core.grouping import group_by
from asmscope.core.numbers import figure
from asmscope.core.text import plural
from asmscope.report.document import Block, Bullets, Section, Text

_MOST_SHOWN = 4  # over all kernels, but at least one for each, and every warning
_MOST_IN_FULL = 2
_NO_FIX = "None: "
_TITLE = "Findings (see asmscope explain RULE)"


def findings_section(kernels: Mapping[str, KernelSummary], everything: bool = False) -> Section:
    blocks: list[Block] = []
    hidden = 0
    shown, in_full = (max(1, most // len(kernels)) for most in (_MOST_SHOWN, _MOST_IN_FULL))
    for title, kernel in kernels.items():
        prefix = f"{title}: " * (len(kernels) > 1)
        groups = _warnings_first(kernel.findings)
        if not groups:
            blocks.append(Text(f"{prefix}nothing found.", "good"))
        for rank, group in enumerate(groups):
            if everything or rank < shown or _warns(group):
                blocks += finding_blocks(group, prefix, everything or rank < in_full, everything)
            else:
                hidden += 1
    unchecked = {each.rule for kernel in kernels.values() for each in kernel.unchecked}
    if everything:
        blocks += _unchecked(kernels)
    elif hidden or unchecked:
        parts = [f"adds {plural(hidden, 'more piece')} of advice"] * bool(hidden)
        parts += [f"says why {_some(sorted(unchecked))} could not be checked"] * bool(unchecked)
        blocks.append(Text(f"--all {', and '.join(parts)}.", "faint"))
    return Section(_TITLE, blocks)


def warnings_section(kernels: Mapping[str, KernelSummary]) -> Section:
    """For too many kernels to go through: each one's top warning, and each kind only once."""
    kinds: dict[tuple[str, str], list[tuple[str, list[Finding]]]] = {}
    for title, kernel in kernels.items():
        for group in grouped(x for x in kernel.findings if x.severity == "warning")[:1]:
            kinds.setdefault((group[0].rule, group[0].summary), []).append((title, group))
    blocks: list[Block] = []
    for (title, group), *others in list(kinds.values())[:_MOST_SHOWN]:
        more = f" and {len(others):,} more" * bool(others)
        blocks += finding_blocks(group, f"{title}{more}: ")
    if len(kinds) > _MOST_SHOWN:
        more_kinds = plural(len(kinds) - _MOST_SHOWN, "more kind")
        blocks.append(Text(f"--all gives {more_kinds} of warning.", "faint"))
    return Section(_TITLE, blocks)


def changes_section(
    changes: FindingChanges, a: KernelSummary, b: KernelSummary, everything: bool = False
) -> Section:
    """What B added, what it fixed, and what it has that A had or may have had."""
    added = _warnings_first(each for each in b.findings if each.rule in changes.added)
    blocks: list[Block] = []
    for rank, group in enumerate(added):
        blocks += finding_blocks(group, "added: ", everything or rank < _MOST_IN_FULL, everything)
    for rank, group in enumerate(_warnings_first(x for x in a.findings if x.rule in changes.fixed)):
        in_full = everything or rank < (_MOST_IN_FULL if _warns(group) else 1)
        blocks += _fixed(group, in_full, everything)
    unseen = {each.rule for each in a.unchecked} - {each.rule for each in a.findings}
    kept = _warnings_first(each for each in b.findings if each.rule not in changes.added)
    for group in (x for at, x in enumerate(kept) if everything or at < _MOST_IN_FULL or _warns(x)):
        rule = group[0].rule
        worse = "B" if rule in changes.worse else "A" if rule in changes.milder else None
        prefix = f"in both, far worse in {worse}: " if worse else "in both: "
        prefix = "in B, not checked in A: " if rule in unseen else prefix
        if worse == "A" and (in_a := [each for each in a.findings if each.rule == rule]):
            group = grouped(in_a)[0]  # its figures are the ones that show it
        blocks += finding_blocks(group, prefix, everything or bool(worse), everything)
    if everything:
        blocks += _unchecked({"A": a, "B": b})
    elif unchecked := sorted({each.rule for each in (*a.unchecked, *b.unchecked)}):
        blocks.append(Text(f"Not checked: {_some(unchecked)}. --all says why.", "faint"))
    return Section(_TITLE, blocks)


def _fixed(group: Sequence[Finding], in_full: bool, everything: bool) -> Iterator[Block]:
    first, rules = group[0], ", ".join(each.rule for each in group)
    head = f"fixed: {rules}, in A{first.place.phrase(everything)}"
    yield Text(head if in_full else f"{head}: {first.summary}", "good", about=first)
    if in_full:
        causes = dict.fromkeys(each.cause for each in (group if everything else [first]))
        evidence = f"{first.summary}: {first.evidence}."
        yield Bullets([evidence, *(f"Likely cause: {cause}" for cause in causes)])


def _some(rules: Sequence[str]) -> str:
    return ", ".join(rules) if len(rules) <= _MOST_SHOWN else plural(len(rules), "rule")


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Several rules can describe one fault in the same words."""
    return list(group_by(findings, lambda finding: (finding.summary, finding.place)).values())


def has_fix(finding: Finding) -> bool:
    return not finding.fix.startswith(_NO_FIX)


def fix_text(finding: Finding) -> str:
    reason = finding.fix.removeprefix(_NO_FIX)
    return reason if has_fix(finding) else f"Nothing can be done, since {reason}"


def _warns(group: Sequence[Finding]) -> bool:
    return any(each.severity == "warning" for each in group)


def _warnings_first(findings: Iterable[Finding]) -> list[list[Finding]]:
    return sorted(grouped(findings), key=_warns, reverse=True)


def finding_blocks(
    group: Sequence[Finding], prefix: str, in_full: bool = True, everything: bool = False
) -> Iterator[Block]:
    first = group[0]
    warns = _warns(group)
    rules = ", ".join(each.rule for each in group)
    head = f"{prefix}{'warning' if warns else 'advice'} {rules}"
    if not in_full:
        yield Text(f"{head}: {first.summary}", "warning" if warns else "plain", about=first)
        return
    place = first.place
    if place.source_file and len(group) > 2 and not everything:  # the names fill the line
        place = place.model_copy(update={"loop": None})
    yield Text(head + place.phrase(everything), "warning" if warns else "strong", about=first)
    lines = [f"{first.summary}: {first.evidence}."]
    if first.time_us:
        lines[0] += f" Warps spend an estimated {figure(first.time_us)} µs there."
    lines += dict.fromkeys(f"Likely cause: {each.cause}" for each in group if everything)
    lines += dict.fromkeys(f"Fix: {fix_text(each)}" for each in (group if everything else [first]))
    if everything:
        lines.append(f"Weight: {first.weight:,.0f} for each warp, by {first.weight_basis}.")
    yield Bullets(lines)


def _unchecked(kernels: Mapping[str, KernelSummary]) -> list[Block]:
    lines = []
    for title, kernel in kernels.items():
        prefix = f"{title}: " * (len(kernels) > 1)
        for reason, alike in group_by(kernel.unchecked, lambda each: each.reason).items():
            lines.append(f"{prefix}{', '.join(each.rule for each in alike)}: {reason}")
    return [Text("Not checked:", "faint"), Bullets(lines)] if lines else []
