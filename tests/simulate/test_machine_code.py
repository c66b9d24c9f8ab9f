"""SASS, against Nsight Compute's count for each instruction and against the PTX's own run."""

import csv
import json
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from assembled import assembled
from globs import matching
from launched import subject_of

from asmscope.analysis.kernel.executed import simulate_subject
from asmscope.analysis.subject import Subject
from asmscope.core.launch import Buffer, Launch
from asmscope.core.selection import Selection
from asmscope.simulate.launch import simulate_launch
from asmscope.simulate.replay.driver import Replay
from asmscope.simulate.tally import Metric
from asmscope.simulate.trace import events
from asmscope.simulate.trace.recorder import Tracer
from asmscope.workflows.inputs import subjects

HERE = Path(__file__).parent
MEASURED = json.loads((HERE / "machine_code/measured.json").read_text(encoding="utf-8"))
ARCHS = ["sm_80", "sm_90", "sm_100", "sm_120"]
TEMPLATE = """.version 8.7
.target sm_80
.address_size 64
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d,
  .param .b64 e);
.global .b32 table[64];
.visible .entry k(.param .u64 pointer, .param .u32 number) {{
.reg .pred p; .reg .b32 t, n, x, y; .reg .b64 base, at; .reg .f32 f;
.shared .align 128 .b8 tile[8192];
ld.param.u64 base, [pointer]; cvta.to.global.u64 base, base; ld.param.u32 n, [number];
mov.u32 t, %tid.x;
{body}
ret; }}"""
SCATTER = "mad.wide.u32 at, x, 4, base; st.global.u32 [at], t;"
DATA = "mad.wide.u32 at, t, 4, base; ld.global.u32 x, [at];"


@cache
def kernels_of(path):
    return [each for each in subjects([str(path)], Selection())[0] if each.entry]


def spins(subject, index):
    loop = subject.sass_flow.loop_of(index)
    return loop is not None and loop.kind == "spin"


def small(body, arch="sm_90", n=7, **options):
    launch = Launch("k", (3, 2, 1), (48, 2, 1), (Buffer(), n))
    return assembled(TEMPLATE.format(body=body), arch, launch, **options)


@pytest.mark.parametrize("case", MEASURED)
def test_each_instruction_has_the_counts_that_were_measured(case):
    (subject,) = kernels_of(HERE / "machine_code" / case / "kernel.cubin")
    rows = simulate_subject(subject).sass.instructions
    for name, counts in MEASURED[case].items():
        for row, count, code in zip(rows, counts, subject.sass.instructions, strict=True):
            own_reads = name == "shared_wavefronts" and "wgmma" in code.classes
            assert getattr(row, name) == count or own_reads or spins(subject, row.index), row


def test_a_bare_cubin_is_simulated_and_its_spills_are_counted(cli):
    path = HERE / "machine_code/spilling/kernel.cubin"
    totals = json.loads(cli("simulate", path, "--json").out)["totals"]
    assert totals["sass_executions"] == sum(MEASURED["spilling"]["executions"])
    assert (totals["executions"], totals["bounds"]) == (None, {})
    # Each of 96 threads fills an array of 8 floats, and reads one of them in each of 5 passes.
    assert totals["local_bytes"] - totals["spill_bytes"] == 96 * 4 * (8 + 5)
    assert "of which spills" in cli("simulate", path).out
    listed = json.loads(cli("show", path, "--json").out)["kernels"][0]["sass"]
    assert [each["executions"][0] for each in listed] == MEASURED["spilling"]["executions"]


def test_the_reference_launches_from_the_cubin_alone(shared):
    for folder in matching(shared, "oracle/*"):
        (whole,) = kernels_of(folder / "kernel.cubin")
        subject = Subject.of(replace(whole.kernel, module=replace(whole.kernel.module, ptx=None)))
        alone, with_ptx = simulate_subject(subject), simulate_subject(whole).ptx.sums()
        page = (folder / "ncu-source.csv").read_text(encoding="utf-8").splitlines()[1:]
        for row, truth in zip(alone.sass.instructions, csv.DictReader(page), strict=True):
            assert row.executions == int(truth["Instructions Executed"]) or spins(
                subject, row.index
            )
        for name in ("mma", "exp", "barrier", "global_sectors", "shared_wavefronts", "tma_bytes"):
            assert alone.sass.sums()[name] == with_ptx[name], (folder.name, name)


@pytest.mark.parametrize("name", ["attention", "linear", "logsumexp", "sgemm", "transpose"])
def test_the_reference_grids(shared, name):
    page = (shared / "timing" / name / "profile.csv").read_text(encoding="utf-8").splitlines()
    subject, truth = kernels_of(shared / "timing" / name)[-1], list(csv.DictReader(page))[-1]
    outcome = simulate_launch(subject.sass_flow, (), subject.launch, cubin=subject.cubin)
    bounds = outcome.tally.of(subject.sass)[:, Metric.EXECUTIONS].sum(axis=(0, 2))
    assert bounds == pytest.approx([int(truth["smsp__inst_executed.sum"])] * 2, rel=0.01)


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ARCHS)
def test_the_constant_bank_and_generic_addresses_give_what_the_ptx_does(arch):
    specials = ("%tid.y", "%ntid.x", "%ntid.y", "%ctaid.y", "%nctaid.x", "%nctaid.y", "%laneid")
    body = "".join(
        f"mov.u32 x, {x}; mul.lo.u32 x, x, t; rem.u32 x, x, n; {SCATTER}" for x in specials
    )
    body += """mov.u64 at, table; mad.wide.u32 at, t, 8, at; st.global.u32 [at], t;
        cvta.shared.u64 at, tile; setp.lt.u32 p, t, n; cvta.global.u64 base, base;
        selp.b64 at, at, base, p; mad.wide.u32 at, t, 64, at; st.volatile.u32 [at], t;"""
    executed = simulate_subject(small(body, arch, n=41))
    written, made = executed.ptx.sums(), executed.sass.sums()
    for name in ("global_sectors", "shared_wavefronts", "global_bytes", "shared_bytes"):
        assert made[name] == written[name] == [written[name][0]] * 2, name


@pytest.mark.compilers
def test_an_opcode_with_no_row_is_named():
    body = f"cvt.rn.f32.u32 f, t; sin.approx.f32 f, f; mov.b32 x, f; {SCATTER}"
    (unknown,) = simulate_subject(small(body, bare=True)).summary.unknowns
    assert "MUFU.SIN at address" in unknown.depends_on
    assert (unknown.isa, unknown.figures[0]) == ("sass", "global_sectors")


@pytest.mark.compilers
def test_a_float_atomic_in_shared_memory_may_retry_without_end():
    body = "mov.u32 x, tile; red.shared.add.f32 [x], 1.0;"
    assert (
        simulate_subject(small(body, bare=True)).summary.totals.bounds["shared_wavefronts"][1]
        is None
    )


@pytest.mark.compilers
def test_data_is_taken_to_avoid_the_slow_path_of_a_division():
    body = f"{DATA} mov.b32 f, x; div.rn.f32 f, 3.0, f; st.global.f32 [at], f;"
    summary = simulate_subject(small(body, bare=True)).summary
    assert summary.totals.sass_executions
    assert "slow path" in summary.notes[0]


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ARCHS)
def test_what_follows_an_assertion_on_data_is_counted(arch):
    body = f"""{DATA} setp.lt.u32 p, x, n; @p bra A; {{ .param .b64 a; .param .b32 c;
        st.param.b64 [a], base; st.param.b32 [c], 1; call __assertfail, (a, a, c, a, a); }}
        A: bar.sync 0; st.global.u32 [at], t;"""
    totals = simulate_subject(small(body, arch, bare=True)).summary.totals
    assert totals.barrier == 18
    assert totals.bounds["sass_executions"][1] is not None


@pytest.mark.compilers
def test_the_ptx_is_still_counted_where_the_machine_code_cannot_be():
    summary = simulate_subject(small(f"mov.u32 x, t; {SCATTER}")).summary
    subject = small(f"mov.u32 x, t; {SCATTER}")
    listing = replace(subject.kernel.module, cubin=None, sass="Function : k\n/*0000*/ EXIT ;\n")
    without = simulate_subject(Subject.of(replace(subject.kernel, module=listing))).summary
    assert without.totals.global_sectors == summary.totals.global_sectors
    assert without.totals.sass_executions is None
    assert "give the cubin" in without.notes[0]


def _traced(subject, isa):
    flow, listing = subject.in_isa(isa)
    registers = subject.resources.registers
    return Tracer(flow, listing.functions, subject.launch, registers, cubin=subject.cubin).trace()


def _story(trace):
    """The phases of each barrier, and the bytes that each unit touches."""
    log = Replay(trace).finish()
    assert not (log.faults or log.unknown)
    phases = Counter(
        (x.barrier.kind, x.barrier.place.block, x.number, len(x.waits)) for x in log.phases
    )
    touched = Counter()
    for event in (each for warp in trace.warps for each in warp):
        if isinstance(event.operation, events.Async):
            for each in event.operation.touches:
                touched[event.operation.unit, each.writes] += each.footprint.bits.bit_count()
    return phases, touched


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("variant", [0, 1], ids=["triton", "cutile"])
def test_the_trace_replays_as_that_of_the_ptx_and_holds_every_instruction(arch, variant):
    subject = kernels_of(HERE.parents[1] / f"dumps/gemm_exp-{arch}")[variant]
    trace = _traced(subject, "sass")
    assert _story(trace) == _story(_traced(subject, "ptx"))
    issued = (x for warp in trace.warps for x in warp[:-1] if not x.continued)
    counted = simulate_subject(subject).summary.totals.sass_executions
    clusters = subject.launch.blocks // len(trace.blocks)
    assert clusters * sum(len(each.instructions) for each in issued) == counted


@pytest.mark.compilers
def test_workers_that_wait_for_orders_in_shared_memory_are_followed():
    """As Triton specialises warps. A warp with no job only keeps the others company."""
    meet = "barrier.sync 1;"
    kernel = subject_of(
        f"""
        mov.f32 %f1, 0f00000000; setp.eq.u32 %p2, %warp, 0; @%p2 bra MAIN;
        ORDERS: {meet} add.u32 %r2, %smem, %warp; ld.shared.u8 %r3, [%r2];
        setp.gt.u32 %p3, %r3, 1; @%p3 bra IDLE;
        JOBS: .branchtargets WORK, DONE; brx.idx %r3, JOBS;
        IDLE: {meet} {meet} bra ORDERS;
        WORK: {meet} ex2.approx.f32 %f1, %f1; st.global.f32 [%rd1], %f1; {meet} bra ORDERS;
        MAIN: st.shared.u32 [smem], 0x020000; {meet} {meet} {meet}
        st.shared.u32 [smem], 0x010101; {meet}
        DONE: ret;""",
        threads=96,
    )
    bare = assembled(kernel.kernel.module.ptx, "sm_100a", kernel.launch, bare=True)
    assert any(each.guard for each in bare.sass.instructions if "bar.sync" in each.classes)
    totals = simulate_subject(bare).summary.totals
    assert (totals.exp, totals.global_sectors) == (1, 1)
    assert "sass_executions" not in totals.bounds


@pytest.mark.compilers
def test_tensor_memory_that_two_blocks_take_together_has_an_address_in_both():
    kernel = subject_of(
        """
        tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [smem], 32; bar.sync 0;
        ld.shared.u32 %r2, [smem]; TCLD %r3 %r2; tcgen05.wait::ld.sync.aligned;
        st.global.u32 [%rd1], %r3; ret;""",
        threads=32,
        grid=2,
        cluster=2,
        directives=".reqnctapercluster 2",
    )
    bare = assembled(kernel.kernel.module.ptx, "sm_100a", kernel.launch, bare=True)
    trace = Tracer(bare.sass_flow, (), bare.launch, cubin=bare.cubin).trace(0)
    loads = [
        x.operation for own in trace.warps for x in own if "tcgen05.ld" in x.instruction.classes
    ]
    assert [type(each) for each in loads] == [events.Async] * 2
