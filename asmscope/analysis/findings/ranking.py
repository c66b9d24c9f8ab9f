"""Runs every rule over a kernel, and puts what they find in order."""

import os
from collections.abc import Iterable
from dataclasses import replace

from asmscope.analysis.findings.finding import Finding, Findings, Unchecked
from asmscope.analysis.findings.place import place_of
from asmscope.analysis.rules.evidence.code import CannotCheckError, Evidence
from asmscope.analysis.rules.registry import RULES
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.samples import rounded

RULE_FAILED = "the rule could not read this code"

_COLD = 0.1  # of the runs of the hottest code
_SLIGHT = 0.05  # of all that a warp runs


def findings_of(subject: Subject, beside: Subject | None = None, simulate: bool = True) -> Findings:
    """Worked out once for each Subject. `beside` is another build, which may show what was lost."""
    kept: dict[str, Findings] = vars(subject)
    key = "findings" if simulate or not subject.launch else "findings from the code alone"
    if key not in kept:
        kept[key] = _find(Evidence(subject, simulate))
    own = kept[key]
    for lack in own.unchecked if beside else ():
        rule = RULES[lack.rule]
        if beside and rule.compare and (hit := rule.compare(subject, beside)):
            own = Findings(
                findings=(_finding(rule, hit, Evidence(subject)), *own.findings),
                unchecked=tuple(each for each in own.unchecked if each is not lack),
            )
    return own


def _find(kernel: Evidence) -> Findings:
    if why := kernel.subject.too_deep:
        return Findings(findings=(), unchecked=tuple(Unchecked(rule=x, reason=why) for x in RULES))
    found: list[tuple[float | None, Finding]] = []
    unchecked = []
    for rule in RULES.values():
        hits: list[Hit] = []
        try:
            try:
                hits.extend(rule.check(kernel))
            except CannotCheckError as lack:
                unchecked.append(Unchecked(rule=rule.name, reason=str(lack), partly=lack.partly))
            reached = [hit for hit in hits if not hit.faint and (hit.latent or _runs(hit) != 0)]
            found += [(_runs(hit), _finding(rule, hit, kernel)) for hit in _merged(reached)]
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if os.environ.get("ASMSCOPE_RAISE_RULE_ERRORS"):  # the tests set it
                raise
            # Listings are not validated, and an odd one must not cost the rest of the report.
            unchecked.append(Unchecked(rule=rule.name, reason=f"{RULE_FAILED}: {error!r}"))
    hottest = max((runs or 0 for runs, each in found if each.weight), default=0)

    def rank(entry: tuple[float | None, Finding]) -> tuple[bool, float]:
        runs, finding = entry
        cold = runs is not None and runs < _COLD * hottest
        return cold or not finding.weight, -finding.weight

    ranked = tuple(finding for _, finding in sorted(found, key=rank))
    return Findings(findings=ranked, unchecked=tuple(unchecked))


def _runs(hit: Hit) -> float | None:
    return (
        hit.code.runs(hit.code.hottest(hit.indices)) if hit.code and not hit.whole_kernel else None
    )


def _merged(hits: Iterable[Hit]) -> list[Hit]:
    """Unrolling and pipelining repeat a loop's fault before and after it: that is one finding."""
    kept: dict[object, Hit] = {}
    for hit in sorted(hits, key=lambda hit: (hit.advice, -hit.weight)):
        source = hit.code[hit.code.hottest(hit.indices)].source if hit.code else None
        key = source, "".join(c for c in hit.summary if not c.isdigit())
        first = kept.setdefault(key, hit)
        if first is not hit:
            kept[key] = replace(first, weight=first.weight + hit.weight)
    return list(kept.values())


def _finding(rule: Rule, hit: Hit, kernel: Evidence) -> Finding:
    return Finding(
        rule=rule.name,
        severity="advice" if hit.advice or _is_slight(hit, kernel) else rule.severity,
        summary=hit.summary,
        place=place_of(hit, kernel),
        evidence=hit.evidence,
        cause=hit.cause or rule.cause,
        fix=hit.fix or kernel.front_end.fixes.get(rule.name, rule.fix),
        weight=rounded(hit.weight),
        weight_basis="simulation" if kernel.simulated else "loop depth",
    )


def _is_slight(hit: Hit, kernel: Evidence) -> bool:
    """With no simulation, any loop may be the hot one."""
    code = hit.code
    if code is None or hit.whole_kernel:
        return False
    index = code.hottest(hit.indices)
    cold = kernel.simulated and code.runs(index) < _COLD * code.most_runs
    return (cold or not code.flow.work_loop_of(index)) and hit.weight < _SLIGHT * code.work
