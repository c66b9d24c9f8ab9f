"""Small kernels whose counts can be worked out on paper."""

import random
from dataclasses import replace
from functools import partial
from itertools import count
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmscope.analysis.kernel.executed import executed_summary, simulate_subject
from asmscope.analysis.kernel.executed_results import Sums
from asmscope.analysis.subject import subjects_of
from asmscope.core.launch import Buffer, Launch
from asmscope.core.module import Module
from asmscope.simulate.counting import count_traffic
from asmscope.simulate.launch import STEP_LIMIT, Runner, prepared

TEMPLATE = """.version 8.7
.target sm_90a
.address_size 64
{functions}
.visible .entry k(.param .u64 pointer, .param .u32 number) {{
.reg .pred p, q; .reg .b32 t, n, c, i, j, x, s; .reg .b64 base, own, at; .reg .f32 f;
.shared .align 128 .b8 tile[8192];
ld.param.u64 base, [pointer]; ld.param.u32 n, [number]; mov.u32 s, tile;
mov.u32 t, %tid.x; mov.u32 c, %ctaid.x; mad.wide.u32 own, t, 4, base; mov.u32 i, 0;
{body}
ret; }}"""
EXP = "ex2.approx.f32 f, f;"
DATA = "ld.global.u32 x, [own]; setp.eq.u32 p, x, 0;"
GATHER = "mad.wide.u32 at, x, 4, base; st.global.u32 [at], 0;"


def subject(body, threads=64, grid=(1, 1, 1), n=0, functions="", **launch):
    launch = Launch("k", grid, (threads, 1, 1), **{"args": (Buffer(), n), **launch})
    module = Module("k.ptx", TEMPLATE.format(body=body, functions=functions), launches=(launch,))
    return subjects_of(module, lambda name: name == "k")[0]


def summary(body, **launch):
    return executed_summary(subject(body, **launch))


def totals(body, **launch):
    return summary(body, **launch).totals


def test_lanes_that_part_meet_again():
    got = totals(f"setp.lt.u32 p, t, 40; @p bra A; {EXP} bra B; A: {EXP} B: bar.sync 0;")
    assert (got.exp, got.barrier, got.divergent_branches) == (3, 2, 1)


@given(st.integers(1, 100), st.integers(1, 9))
def test_a_warp_loops_as_long_as_its_slowest_lane(threads, period):
    loop = f"L: {EXP} add.f32 f, f, f; add.u32 i, i, 1; setp.le.u32 p, i, j; @p bra L;"
    got = summary(f"rem.u32 j, t, n; {loop} bar.sync 0;", threads=threads, n=period)
    trips = [thread % period + 1 for thread in range(threads)]
    warps = [trips[first : first + 32] for first in range(0, threads, 32)]
    assert got.totals.exp == got.loops[0].passes == sum(map(max, warps))
    assert got.totals.flops == sum(trips)
    assert got.totals.barrier == got.loops[0].entries == len(warps)


def test_lanes_that_continue_wait_for_the_rest_of_the_pass():
    body = "L: bar.sync 0; add.u32 i, i, 1; setp.gt.u32 q, i, 3; @q bra E;"
    got = totals(f"{body} setp.lt.u32 p, t, 7; @p bra L; {EXP} bra L; E:", threads=32)
    assert (got.barrier, got.exp) == (4, 3)


def test_a_branch_on_data_spoils_only_what_it_guards():
    got = summary(f"{DATA} @p bra A; {EXP} st.global.u32 [own], 0; A: bar.sync 0;")
    assert (got.totals.exp, got.totals.barrier) == (None, 2)
    assert got.totals.bounds["exp"] == (0, 2)
    assert got.totals.bounds["global_sectors"] == (8, 16)
    assert any("data loaded at line" in each.depends_on for each in got.unknowns)


@pytest.mark.parametrize(("other", "sectors"), [(5, 10), (6, None)])
def test_a_value_survives_a_branch_on_data_if_both_ways_agree(other, sectors):
    body = f"{DATA} mov.u32 x, 5; @p bra A; mov.u32 x, {other}; A: {GATHER}"
    assert totals(body).global_sectors == sectors


def test_a_loop_on_data_has_no_upper_bound_and_hides_its_counter():
    got = totals(f"L: {EXP} add.u32 i, i, 1; {DATA} @p bra L; bar.sync 0;")
    assert (got.bounds["exp"], got.barrier) == ((2, None), 2)
    after = "setp.lt.u32 q, i, 50; @q bra E; bar.sync 0; E:"
    assert totals(f"L: {EXP} add.u32 i, i, 1; {DATA} @p bra L; {after}").barrier is None


def test_a_search_is_bounded_by_its_counter():
    body = (
        f"L: {EXP} {DATA} @p bra E; add.u32 i, i, 1; setp.lt.u32 q, i, n; @q bra L; E: bar.sync 0;"
    )
    got = totals(body, n=20)
    assert (got.bounds["exp"], got.barrier) == ((2, 40), 2)


@pytest.mark.parametrize(
    "wait",
    [
        "mbarrier.try_wait.parity.shared.b64 p, [s], 0;",
        "ld.acquire.gpu.global.u32 x, [base]; setp.eq.u32 p, x, 1;",
    ],
)
def test_a_spin_wait_is_one_pass(wait):
    once = totals(f"{wait} @!p bra E; E: {EXP}").executions
    assert totals(f"W: {wait} @!p bra W; {EXP}").executions == once == 2 * wait.count(";") + 20


def test_an_opcode_with_no_row_is_named():
    got = summary(f"novel.b32 x, t; {GATHER}")
    assert got.totals.bounds["global_sectors"] == (2, 64)
    assert "novel.b32" in got.unknowns[0].depends_on


def test_an_endless_loop_meets_the_step_limit():
    got = simulate_subject(subject(f"L: {EXP} bra L; bar.sync 0;"), step_limit=1000).summary
    assert not got.finished
    assert got.totals.barrier is None
    assert got.totals.bounds["exp"][0] > 900


@pytest.mark.parametrize(
    "loop",
    [
        "L: EXP bra L;",
        "L: EXP add.u32 i, i, 1; mad.wide.u32 at, i, 4, own; st.global.u32 [at], 0; bra L;",
        "L: EXP setp.lt.u32 p, t, n; @p bra L;",
        "L: EXP add.u32 i, i, 2; setp.ne.u32 p, i, n; @p bra L;",
        "L: EXP add.u32 i, i, 2; mad.lo.u32 x, t, 2, n; setp.ne.u32 p, i, x; @p bra L;",
        "L: EXP add.u32 i, i, 1; mad.wide.u32 at, i, i, own; st.global.u32 [at], 0; bra L;",
        "L: EXP sub.u32 i, i, 1; setp.eq.u32 p, i, n; @p ret; bra L;",
        "L: mov.u32 j, 0; M: EXP add.u32 j, j, 1; setp.lt.u32 p, j, n; @p bra M; bra L;",
    ],
)
def test_a_loop_that_cannot_end_in_time_is_given_up_early(loop):
    kernel = subject(loop.replace("EXP", EXP), n=7)
    done = Runner(*prepared(kernel.ptx_flow, (), kernel.launch, count_traffic), STEP_LIMIT).run(
        None
    )
    assert done.stopped
    assert 0 < done.steps < 30_000


@pytest.mark.parametrize(
    "test",
    [
        "setp.ne.u32 p, i, 3000;",
        "shr.u32 x, i, 3; setp.ne.u32 p, x, 375;",
        "add.u32 c, c, i; setp.lt.u32 p, c, 4501500;",
        "setp.lt.u32 q, i, 3000; @q bra A; mov.u32 c, 1; A: setp.eq.u32 p, c, 0;",
    ],
)
def test_a_long_loop_that_ends_in_time_is_run_to_its_end(test):
    got = summary(f"L: {EXP} add.u32 i, i, 1; {test} @p bra L;", threads=32)
    assert (got.finished, got.totals.exp) == (True, 3000)


RECURSIVE = f""".func (.param .b32 out) twice(.param .b32 in) {{
.reg .b32 v; .reg .pred p; .reg .f32 f; ld.param.u32 v, [in]; setp.eq.u32 p, v, 0; @p bra E;
{EXP} sub.u32 v, v, 1;
{{ .param .b32 a, b; st.param.b32 [a], v; call (b), twice, (a); ld.param.b32 v, [b]; }}
add.u32 v, v, 2; E: st.param.b32 [out], v; ret; }}"""
CALL = "{ .param .b32 a, b; st.param.b32 [a], x; call (b), twice, (a); ld.param.b32 x, [b]; }"


def test_calls_pass_values_and_may_recurse():
    got = totals(f"and.b32 x, t, 7; {CALL} {GATHER}", functions=RECURSIVE)
    assert (got.exp, got.global_sectors) == (14, 4)


def test_recursion_on_data_and_missing_functions_give_lower_bounds():
    assert totals(f"{DATA} {CALL}", functions=RECURSIVE).bounds["exp"] == (0, None)
    missing = ".extern .func (.param .b32 out) twice(.param .b32 in);"
    got = summary(f"{EXP} {CALL}", functions=missing)
    assert got.totals.bounds["exp"] == (2, None)
    assert "twice" in got.unknowns[0].depends_on


def test_generic_addresses_go_to_their_own_space():
    body = "mad.lo.u32 x, t, 8, s; cvt.u64.u32 at, x; cvta.shared.u64 at, at;"
    got = totals(f"{body} setp.lt.u32 p, t, 32; selp.b64 at, at, own, p; ld.u32 x, [at];")
    assert (got.shared_wavefronts, got.global_sectors) == (2, 4)


def test_cluster_ranks():
    body = f"mov.u32 x, %cluster_ctarank; setp.ne.u32 p, x, 3; @p bra E; {EXP} E:"
    assert totals(body, grid=(4, 6, 1), cluster=(2, 2, 1)).exp == 2 * 6


STORE = "mad.lo.u32 j, t, 4, s; mul.lo.u32 x, t, 8; st.shared.u32 [j], x;"
LOAD_OTHER = "xor.b32 j, t, 32; mad.lo.u32 j, j, 4, s; ld.shared.u32 x, [j];"


@pytest.mark.parametrize(
    ("body", "sectors"),
    [
        (f"{STORE} bar.sync 0; {LOAD_OTHER}", 64),
        (f"{STORE} ld.shared.u32 x, [j];", 64),
        (f"{STORE} {LOAD_OTHER}", None),
        (f"{STORE} bar.sync 0; {LOAD_OTHER} mad.lo.u32 j, t, 4, s; st.shared.u32 [j], 0;", None),
        (f"{STORE} mov.u32 j, %smid; st.shared.u32 [j], 0; bar.sync 0; {LOAD_OTHER}", None),
    ],
    ids=["after a barrier", "own warp", "no barrier", "raced", "overwritten"],
)
def test_shared_values_are_trusted_only_where_order_cannot_matter(body, sectors):
    assert totals(f"{body} {GATHER}").global_sectors == sectors


def test_workers_follow_orders_left_in_shared_memory():
    workers = f"""W: barrier.sync 1; ld.shared.b8 x, [tile]; T: .branchtargets J, E; brx.idx x, T;
        J: {EXP} barrier.sync 1; bra W;"""
    orders = """L: st.shared.b8 [tile], 0; barrier.sync 1; barrier.sync 1; add.u32 i, i, 1;
        setp.lt.u32 p, i, n; @p bra L; st.shared.b8 [tile], 1; barrier.sync 1; bra E;"""
    assert (
        totals(f"setp.ge.u32 p, t, 32; @p bra W; {orders} {workers} E:", threads=96, n=5).exp == 10
    )


@pytest.mark.parametrize(
    ("access", "index", "wavefronts", "ideal"),
    [
        ("ld.shared.u32 x, [j];", "mul.lo.u32 j, t, 128;", 32, 1),
        ("ld.shared.u32 x, [j];", "mov.u32 j, 0;", 1, 1),
        ("red.shared.max.u32 [j], t;", "mov.u32 j, 0;", 32, 1),
        ("red.shared.add.u32 [j], 1;", "mov.u32 j, 0;", 1, 1),
        ("red.shared.add.f32 [j], f;", "mov.u32 j, 0;", None, None),
        ("ld.shared.u64 at, [j];", "mov.u32 j, 0;", 1, 1),
        ("st.shared.u64 [j], at;", "mov.u32 j, 0;", 2, 2),
        ("ld.shared.u64 at, [j];", "mul.lo.u32 j, t, 16;", 4, 2),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {x, i}, [j];", "mul.lo.u32 j, t, 64;", 8, 2),
        ("cp.async.ca.shared.global [j], [own], 4;", "mul.lo.u32 j, t, 4;", 1, 1),
        ("cp.async.ca.shared.global [j], [base], 4;", "mul.lo.u32 j, t, 4;", 32, 1),
    ],
)
def test_wavefronts(access, index, wavefronts, ideal):
    got = totals(f"{index} add.u32 j, j, s; {access}", threads=32)
    assert (got.shared_wavefronts, got.shared_wavefronts_ideal) == (wavefronts, ideal)


def test_tensor_flops_and_bulk_bytes():
    descriptor = 128 // 16 << 24 | 64 // 8 << 17
    got = totals(
        f"""setp.eq.u32 p, t, 0;
        @p tcgen05.mma.cta_group::1.kind::tf32 [x], at, at, {descriptor}, p;
        @p mbarrier.arrive.expect_tx.shared.b64 _, [s], 4096;
        @p cp.async.bulk.global.shared::cta.bulk_group [base], [s], 1024;"""
    )
    assert (got.flops, got.tma_bytes) == (2 * 128 * 64 * 8, 5120)
    assert got.intensity == got.flops / 5120


def test_the_flops_of_sm_107s_descriptors_are_unknown():
    built = subject(f"tcgen05.mma.cta_group::1.kind::f16 [x], at, at, {8 << 24 | 8 << 17}, 1;")
    module = built.kernel.module
    (newer,) = subjects_of(replace(module, ptx=module.ptx.replace("sm_90a", "sm_107a")))
    got = executed_summary(newer)
    assert (got.totals.flops, got.totals.mma) == (None, 2)
    assert "sm_107a" in got.unknowns[0].depends_on


ROW = "mad.lo.u32 x, c, n, t; mad.wide.u32 at, x, 4, base; st.global.u32 [at], 0;"
LARGE = {
    "misaligned rows": (ROW, (70_001, 1, 1), 781),
    "ragged tiles on one axis": (
        f"rem.u32 j, c, n; mad.lo.u32 j, j, 128, t; setp.ge.u32 p, j, 2190; @p bra E; {ROW} E:",
        (18 * 2500, 1, 1),
        18,
    ),
    "triangle": (
        f"mov.u32 j, %ctaid.y; setp.gt.u32 p, c, j; @p bra E; {EXP} {ROW} E:",
        (301, 301, 1),
        3,
    ),
    "causal": (f"L: {EXP} add.u32 i, i, 16; setp.le.u32 p, i, c; @p bra L; {ROW}", (1100, 8, 1), 1),
    "rare blocks": (
        f"rem.u32 j, c, n; setp.ne.u32 p, j, 5; @p bra E; {EXP} E: {ROW}",
        (40_000, 1, 1),
        997,
    ),
}


@pytest.mark.parametrize("case", LARGE)
def test_a_sample_is_marked_and_within_one_percent(case):
    body, grid, n = LARGE[case]
    sampled = summary(body, threads=128, grid=grid, n=n)
    full = simulate_subject(subject(body, 128, grid, n), every_block=True).summary
    assert (sampled.basis, full.basis) == ("estimated", "counted")
    for name in Sums.model_fields.keys() - {"bounds", "sass_executions", "spill_bytes"}:
        assert getattr(sampled.totals, name) == pytest.approx(getattr(full.totals, name), rel=0.01)


@pytest.mark.parametrize("working", [777, 5000, 31_415_926])
def test_the_place_where_a_grids_work_ends_is_found(working):
    body = f"setp.ge.u32 p, c, n; @p bra DONE; {EXP} DONE:"
    assert totals(body, grid=(100_000_000, 1, 1), n=working).exp == 2 * working


def test_the_largest_grid():
    assert totals(EXP, grid=(2**31 - 1, 1, 1)).exp == pytest.approx(2 * (2**31 - 1), rel=1e-9)


@pytest.mark.parametrize(
    ("launch", "complaint"),
    [
        ({"args": (Buffer(),)}, "takes 2 arguments, and the launch has 1"),
        ({"args": (Buffer(), Buffer())}, "argument 2 is a pointer"),
        ({"n": 2**40}, "does not fit number"),
        ({"n": 0.5}, "does not fit number"),
        ({"grid": (3, 1, 1), "cluster": (2, 1, 1)}, "do not divide"),
    ],
)
def test_a_launch_that_does_not_fit_is_explained(launch, complaint):
    got = summary(EXP, **launch)
    assert got.basis == "unknown"
    assert complaint in got.reason


@pytest.mark.parametrize(
    "odd",
    [
        "add.u32 x, t;",
        "ld.global x, [own];",
        "st.shared.u32 [j];",
        "cp.async.cg.shared.global [s];",
        "shfl.sync.b32 x, t, 1, 31, -1;",
        "mov.b32 {x, i, j}, t;",
        "setp.u32 p, t, 1; @p bra E; E:",
        "bra nowhere;",
        "brx.idx x;",
        "call at, (x);",
        "ld.param.u32 x, [at];",
        "tcgen05.mma [x];",
        "setp.lt.u32 p, t, 9; @p bra B; A: add.u32 i, i, 1; B: setp.lt.u32 p, i, 3; @p bra A;",
    ],
)
def test_odd_code_never_raises(odd):
    got = summary(f"{EXP} {odd} {GATHER}")
    assert got.reason or got.totals.exp == 2 or got.totals.bounds["exp"][0] == 2


def random_code(rng, depth, labels, leave=None):
    """Branches and loops, on thread numbers and on whatever DRAW puts in x."""
    code = []
    for _ in range(rng.randint(1, 3)):
        a, b = next(labels), next(labels)
        test = rng.choice(["DRAW", "shr.u32 x, t, 2;", "mov.u32 x, j;"])
        test += " and.b32 x, x, 3; setp.eq.u32 p, x, 0;"
        kind = rng.choice(["work", "work", "if", "loop", "retry", "leave"] if depth else ["work"])
        inner = partial(random_code, rng, depth - 1, labels)
        if kind == "if":
            code.append(f"{test} @p bra {a}; {inner(leave)} bra {b}; {a}: {inner(leave)} {b}:")
        elif kind == "loop":
            again = f"add.u32 k{depth}, k{depth}, 1; setp.lt.u32 q, k{depth}, 3; @q bra {a};"
            code.append(f"mov.u32 k{depth}, 0; {a}: {inner(b)} {again} {b}:")
        elif kind == "retry":
            code.append(f"{a}: {EXP} {inner(b)} DRAW and.b32 x, x, 7; setp.eq.u32 p, x, 0;")
            code.append(f"@p bra {a}; {b}:")
        elif kind == "leave":
            code.append(f"{test} @p bra {leave};" if leave else f"{test} @p ret;")
        else:
            use = "mad.wide.u32 at, j, 4, own; st.global.u32 [at], 0;"
            code.append(rng.choice([EXP, "add.u32 j, j, 1;", "mov.u32 j, 4;", use]))
    return " ".join(code)


@pytest.mark.parametrize("seed", range(25))
def test_bounds_hold_whatever_the_data(seed):
    """The same code is run again with pseudo-random numbers in place of its loads."""
    code = random_code(random.Random(seed), 3, (f"B{number}" for number in count()))
    code = f".reg .b32 k<4>; mov.u32 j, 0; mad.lo.u32 i, t, 7919, {seed}; {code} {EXP}"
    blind = totals(code.replace("DRAW", "ld.global.u32 x, [base];"))
    draw = "ld.global.u32 x, [base]; mad.lo.u32 i, i, 1664525, 1013904223; shr.u32 x, i, 20;"
    real = totals(code.replace("DRAW", draw))
    for name in ("exp", "global_sectors", "global_bytes", "divergent_branches"):
        low, high = blind.bounds.get(name, [getattr(blind, name)] * 2)
        assert low <= getattr(real, name) <= (inf if high is None else high), name


def test_a_descriptor_made_on_the_device_costs_its_128_bytes_and_gets_a_note():
    made = summary(
        "tensormap.replace.tile.rank.shared::cta.b1024.b32 [s], 1;"
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
        " [base], [s], 128;"
    )
    assert (made.totals.global_sectors, made.totals.global_bytes) == (2 * 4, 2 * 128)
    assert "TMA descriptor" in made.notes[0]
