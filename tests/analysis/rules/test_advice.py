"""A fix must fit the kernel and be safe, and `diff` must be fair."""

import json
from dataclasses import replace

import pytest
from code_edits import DUMPS

from asmscope.analysis.diff.resource_changes import resource_changes
from asmscope.analysis.findings.changes import changes_between
from asmscope.analysis.findings.place import place_of
from asmscope.analysis.findings.ranking import findings_of
from asmscope.analysis.kernel.spills import spills_of
from asmscope.analysis.rules import local_memory
from asmscope.analysis.rules.evidence.code import Evidence
from asmscope.analysis.rules.registry import RULES
from asmscope.analysis.rules.remedies import for_registers, register_ceiling
from asmscope.analysis.rules.rule import Hit
from asmscope.analysis.subject import Subject
from asmscope.core.front_ends import FRONT_ENDS
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import subjects

FAULTS = DUMPS.parent.parent / "shared" / "faults"
KERNEL = """.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 out, .param .u32 n) {
.reg .b32 %r<20>; .reg .b64 %rd<4>; .reg .pred %p<2>; .shared .align 4 .b8 tile[512];
ld.param.u64 %rd1, [out]; ld.param.u32 %r9, [n]; mov.u32 %r1, %tid.x; mov.u32 %r2, tile;
mad.lo.u32 %r3, %r1, 4, %r2; xor.b32 %r4, %r1, 64; mad.lo.u32 %r4, %r4, 4, %r2;
mad.wide.u32 %rd2, %r1, 4, %rd1; mov.u32 %r5, 0; mov.u32 %r6, 0;
L:
BODY
add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 8; @%p1 bra L;
st.global.u32 [%rd2], %r6; ret;
}
"""
EXCHANGE = """st.shared.u32 [%r3], %r5;
bar.sync 0;
ld.shared.u32 %r6, [%r4];
bar.sync 0;
"""


def found(body, rule, folder):
    launch = {"kernel": "k", "grid": [1], "block": [128], "args": ["ptr", 7]}
    (folder / "launch.json").write_text(json.dumps(launch))
    (folder / "k.ptx").write_text(KERNEL.replace("BODY", body))
    (subject,), _ = subjects([str(folder / "k.ptx")], Selection())
    return [each for each in findings_of(subject).findings if each.rule == rule]


def example(rule, form="slow"):
    selection = Selection(settings={"rule": rule})
    return subjects([f"{DUMPS}/rule_examples-sm_90:{form}"], selection)[0][0]


def test_barriers_that_are_needed_are_left_alone(tmp_path):
    assert found(EXCHANGE, "barriers-in-loop", tmp_path) == []


def test_only_the_barrier_that_can_go_is_named(tmp_path):
    (finding,) = found(EXCHANGE + "bar.sync 0;", "barriers-in-loop", tmp_path)
    assert len(finding.place.indices) == 1
    assert finding.place.ptx_line in (13, 14)
    assert finding.evidence.startswith("3 barriers run a pass")


ROLE = """N:
mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r10,%r11}, {%r1,%r1}, {%r1}, {%r1,%r1};
bar.sync ID, 64;
ex2.approx.f32 %r6, %r10;
add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 8; @%p1 bra N;
st.global.u32 [%rd2], %r6; ret;
"""


def test_the_barriers_before_the_exp_are_counted_in_every_role(tmp_path):
    roles = (ROLE.replace("N", name).replace("ID", n) for name, n in (("A", "1"), ("B", "2")))
    body = "setp.ge.u32 %p0, %r1, 64; @%p0 bra B;\n" + "".join(roles)
    (finding,) = found(body, "sync-before-epilogue", tmp_path)
    assert finding.summary == "1 barrier before the EXP, 100.0% of the sync that runs"


def test_a_barrier_for_some_threads_is_no_meeting_of_the_block(tmp_path):
    body = "shr.u32 %r7, %r1, 6;\nadd.u32 %r7, %r7, 1;\nbar.sync %r7, 64;"
    (finding,) = found(body, "barriers-in-loop", tmp_path)
    assert finding.summary.startswith("a group of 64 threads")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("atom.acq_rel.gpu.global.add.u32 %r7, [%rd2], 1;", True),
        ("red.release.gpu.global.add.f32 [%rd1], %r1;", True),
        ("atom.relaxed.gpu.global.add.u32 %r7, [%rd2], 1;", False),
        ("atom.acq_rel.gpu.global.add.u32 %r6, [%rd2], 1;", False),  # its result is used
        ("red.release.gpu.global.add.u32 [%rd1], 1;", False),  # a counter
        ("atom.release.gpu.global.exch.b32 %r7, [%rd2], 0;", False),  # an unlock
    ],
)
def test_an_atomic_that_may_publish_keeps_its_order(body, told, tmp_path):
    assert bool(found(body, "atomic-ordering", tmp_path)) == told


@pytest.mark.parametrize(("divisor", "told"), [("%r9", True), ("7", False), ("%r3", False)])
def test_only_a_divisor_that_the_host_knows_is_named(divisor, told, tmp_path):
    assert bool(found(f"div.u32 %r6, %r5, {divisor};", "runtime-division", tmp_path)) == told


@pytest.mark.parametrize(("threads", "most"), [(128, 255), (256, 255), (384, 168), (1024, 64)])
def test_the_most_registers_that_a_block_allows(threads, most):
    assert register_ceiling(threads) == most


@pytest.mark.parametrize(
    ("threads", "registers", "remedy"),
    [(128, 255, "more-warps"), (256, 255, "smaller-tile"), (256, 128, "more-registers")],
)
def test_registers_are_offered_only_where_there_is_room(threads, registers, remedy):
    subject = example("mma-serialised")
    subject.threads, subject.resources = threads, replace(subject.resources, registers=registers)
    assert for_registers(Evidence(subject)) == FRONT_ENDS["triton"].remedies[remedy]


def test_a_spill_that_ptxas_did_not_mark_is_no_array_in_a_tile_program(monkeypatch):
    subject = example("register-spill")
    monkeypatch.setattr(local_memory, "spills_of", lambda each: spills_of(each)[::2])
    kernel = Evidence(subject)
    assert list(RULES["local-array"].check(kernel))
    kernel.front_end = FRONT_ENDS["triton"]
    assert not list(RULES["local-array"].check(kernel))


def test_an_mma_that_cutile_places_after_its_loop_is_put_back():
    subject = example("mma-serialised")
    kernel = Evidence(subject)
    mmas = kernel.ptx.of_class("wgmma")
    file, line = kernel.ptx[mmas[0]].source
    text = "\n" * (line - 4) + "    acc = ct.mma(a, b, acc)\n\nif last:\n    # ct.mma is done"
    module = replace(subject.kernel.module, sources={file: text})
    kernel = Evidence(Subject.of(replace(subject.kernel, module=module)))
    kernel.front_end = FRONT_ENDS["cutile"]
    assert place_of(Hit("", "", 0, kernel.ptx, mmas), kernel).source_line == line - 3


def test_serialised_mmas_get_the_fix_for_what_ptxas_said():
    kernel = example("mma-serialised").kernel
    log = (
        "(C7512) Potential Performance Loss: wgmma.mma_async instructions are serialized due to "
        "insufficient register resources for the function 'example'"
    )
    module = replace(kernel.module, build=replace(kernel.module.build, log=log))
    top = findings_of(Subject.of(replace(kernel, module=module))).findings[0]
    assert "insufficient register" in top.cause
    assert "smaller blocks" in top.fix
    assert "device_print" not in top.fix


def test_ptxas_is_asked_again_where_its_log_was_not_kept():
    kernel = example("mma-serialised").kernel
    module = replace(kernel.module, build=replace(kernel.module.build, log=""))
    top = findings_of(Subject.of(replace(kernel, module=module))).findings[0]
    assert top.cause.startswith("ptxas blames")


def test_descriptors_may_round_from_triton_3_7():
    rounds = FRONT_ENDS["triton"].may_round
    assert [rounds(each) for each in ("3.6.0", "3.7.0", "3.10.1", None)] == [0, 1, 1, 1]


def test_a_register_cliff_is_named():
    one, other = example("register-spill", "fast"), example("register-spill", "fast")
    one.resources = replace(one.resources, registers=64)
    other.resources = replace(other.resources, registers=72)
    assert resource_changes(one, other, ("3.5", "3.6")) == [
        "3.6 is over a register cliff: it uses 72 registers, so an SM holds 3 blocks; "
        "3.5 uses 64, so an SM holds 4."
    ]


def timed_pair(name):
    if not FAULTS.is_dir():
        pytest.skip("the reference files are absent")
    sides = (subjects([f"{FAULTS}/{name}/{x}.cubin"], Selection())[0] for x in ("good", "bad"))
    return [next(each for each in side if each.entry) for side in sides]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("alias_serial_loads", "aliased-loads"),
        ("atomic_ordering", "atomic-ordering"),
        ("int8_conversion", "slow-conversion"),
        ("param_struct_copy", "local-array"),
        ("runtime_divisor", "runtime-division"),
    ],
)
def test_diff_names_the_fault_and_nothing_that_both_have(name, rule):
    changes = changes_between(*timed_pair(name))
    assert (changes.added, changes.fixed) == ((rule,), ())


def test_the_same_ptx_assembled_differently():
    good, bad = timed_pair("kernel_name_effect")
    assert changes_between(good, bad).worse == ("register-spill",)
    assembled, spills = resource_changes(good, bad, ("A", "B"))
    assert "same PTX" in assembled
    assert spills == "B has 98 spill instructions, where A has 2."
