"""Each rule against its own slow and fast example, as built for sm_90 and shipped."""

from dataclasses import replace
from functools import cache

import pytest
from code_edits import DUMPS

from asmscope.analysis.findings.changes import changes_between, finding_changes
from asmscope.analysis.findings.ranking import RULE_FAILED, findings_of
from asmscope.analysis.rules.registry import RULES
from asmscope.analysis.subject import Subject, subjects_of
from asmscope.core.module import Module
from asmscope.core.selection import Selection
from asmscope.kernels.rules.examples import EXAMPLES
from asmscope.store.dump import read_dump
from asmscope.workflows.explain import EXAMPLES as WORKLOAD
from asmscope.workflows.explain import explain
from asmscope.workflows.inputs import subjects

NEED_THE_LAUNCH = {
    "uncoalesced-access",
    "bank-conflict",
    "occupancy-cliff",
    "small-grid",
    "divergence",
}


@cache
def kernels():
    variants = read_dump(DUMPS / "rule_examples-sm_90").variants
    return {(each.problem.settings["rule"], each.name): each.kernels[0] for each in variants}


@cache
def pair(rule):
    return [Subject.of(kernels()[rule, form]) for form in ("slow", "fast")]


@cache
def machine_code_alone(subject):
    module = subject.kernel.module
    return subjects_of(Module("k.cubin", cubin=module.cubin, sass=module.sass))[0]


def test_every_rule_has_an_example():
    assert sorted(EXAMPLES) == sorted(RULES)


@pytest.mark.parametrize("rule", RULES)
def test_the_slow_form_has_the_finding_and_the_fast_form_has_not(rule):
    slow, fast = map(findings_of, pair(rule))
    (finding,) = [each for each in slow.findings if each.rule == rule]
    assert rule not in [each.rule for each in fast.findings]
    assert rule in finding_changes(fast, slow).added
    added = finding_changes(slow, fast).added
    assert not [each for each in fast.findings if each.rule in added and each.severity == "warning"]
    assert not [each for each in (*slow.unchecked, *fast.unchecked) if RULE_FAILED in each.reason]
    assert finding.weight_basis == "simulation"
    if finding.place.isa:
        assert finding.place.source_line
        assert finding.place.ptx_line


@pytest.mark.parametrize("rule", RULES)
def test_machine_code_alone_shows_it_or_says_that_it_cannot(rule):
    slow, fast = map(machine_code_alone, pair(rule))
    before, after = findings_of(fast, beside=slow), findings_of(slow, beside=fast)
    if rule in {*NEED_THE_LAUNCH, "runtime-division"}:
        assert rule in [each.rule for each in after.unchecked]
    else:
        assert rule in finding_changes(before, after).added
        assert rule in finding_changes(after, before).fixed


@pytest.mark.parametrize("rule", RULES)
def test_knowing_less_of_the_same_code_changes_no_finding(rule):
    slow, _ = pair(rule)
    changes = changes_between(slow, machine_code_alone(slow))
    assert (changes.added, changes.fixed) == ((), ())


def test_a_cubin_keeps_no_trace_of_a_dropped_setmaxnreg():
    alone = findings_of(machine_code_alone(pair("setmaxnreg-dropped")[0]))
    assert "setmaxnreg-dropped" in [each.rule for each in alone.unchecked]
    assert "setmaxnreg-dropped" not in [each.rule for each in alone.findings]


def test_serialised_mmas_quote_ptxas_and_give_tritons_fix():
    top = findings_of(pair("mma-serialised")[0]).findings[0]
    assert (top.rule, top.severity) == ("mma-serialised", "warning")
    assert "C7515" in top.evidence
    assert "accumulator" in top.cause
    assert "tl.constexpr" in top.fix


def test_a_loop_that_the_launch_never_enters_has_no_findings():
    kernel = kernels()["register-spill", "slow"]
    x, y, _, width = kernel.launch.args
    idle = replace(kernel, launch=replace(kernel.launch, args=(x, y, 0, width)))
    assert findings_of(Subject.of(idle)).findings == ()


@pytest.mark.parametrize("page", explain().rules, ids=lambda page: page.rule)
def test_only_a_rule_whose_pair_was_timed_and_gained_warns(page):
    assert "H100" in page.effect.gpu or "H200" in page.effect.gpu
    if page.severity == "warning":
        assert page.effect.speedup.clear
        assert page.effect.speedup.ratio > 1


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
@pytest.mark.parametrize(
    "rule", ["local-array", "atomic-retry-loop", "division-64", "loads-not-pipelined"]
)
def test_other_architectures(rule, arch):
    built, _ = subjects([str(WORKLOAD)], Selection(arch, settings={"rule": rule}))
    found = {each.kernel.variant: findings_of(each).findings for each in built if each.entry}
    assert found["slow"][0].rule == rule
    assert rule not in [each.rule for each in found["fast"]]


@pytest.mark.parametrize("page", explain().rules, ids=lambda page: page.rule)
def test_the_page_shows_the_source_that_was_timed(page):
    assert page.example.source in kernels()[page.rule, "slow"].module.sources.values()
