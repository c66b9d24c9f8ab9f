from itertools import pairwise
from pathlib import Path

import pytest
from assembled import assembled
from hypothesis import given
from hypothesis import strategies as st
from small_kernels import ptx_flow, ptx_text

from asmscope.analysis.subject import Subject
from asmscope.core.launch import Buffer, Launch
from asmscope.core.module import Kernel, Module
from asmscope.core.selection import Selection
from asmscope.flow.structure import Flow
from asmscope.isa.line_map import LineMap
from asmscope.workflows.inputs import subjects

DUMPS = Path(__file__).resolve().parents[3] / "dumps"


def two_groups(split):
    """`split` sets %p1 in the consumers."""
    return f"""
        {split} @%p1 bra CONSUME;
        setmaxnreg.dec.sync.aligned.u32 24;
        setp.ne.u32 %p2, %warp, 0; @%p2 ret;
        PRODUCE: WAIT smem+8; TMA smem; AGAIN PRODUCE; ret;
        CONSUME: setmaxnreg.inc.sync.aligned.u32 240;
        USE: WAIT smem; WGMMA %f1; ARRIVE smem+8; AGAIN USE; ret;
    """


BY_GROUP = two_groups(
    "shr.u32 %r1, %t, 7; shfl.sync.idx.b32 %r2, %r1, 0, 31, -1; setp.ne.u32 %p1, %r2, 0;"
)


def roles(flow):
    return {role.name: role.warps for role in flow.roles}


def handoffs(flow):
    return {(each.producer, each.consumer, str(each.barrier)) for each in flow.handoffs}


def test_a_branch_on_the_warp_group():
    flow = ptx_flow(BY_GROUP)
    assert roles(flow) == {"load": (0,), "idle": (1, 2, 3), "mma": (4, 5, 6, 7)}
    assert handoffs(flow) == {("load", "mma", "smem+0"), ("mma", "load", "smem+8")}
    assert len(flow.roles_of(0)) == 3


@pytest.mark.parametrize(
    ("directives", "threads", "consumers"),
    [(".maxntid 384", None, 8), (".maxntid 384", 256, 4), ("", (160, 1, 1), 1)],
)
def test_where_the_block_size_comes_from(directives, threads, consumers):
    assert len(roles(ptx_flow(BY_GROUP, directives, threads))["mma"]) == consumers


def test_with_no_block_size_the_warps_are_unknown():
    assert roles(ptx_flow(BY_GROUP, "")) == {"load": None, "mma": None}


def test_a_split_on_an_argument_is_unknown():
    flow = ptx_flow(two_groups("setp.ge.u32 %p1, %warp, %n;"))
    assert (flow.roles, flow.specialised) == ((), None)
    assert "not known before a launch" in flow.roles_unknown


def test_a_split_on_the_second_dimension_needs_the_shape():
    body = two_groups("mov.u32 %r1, %tid.y; setp.ne.u32 %p1, %r1, 0;")
    assert "%tid.y" in ptx_flow(body, "").roles_unknown
    assert roles(ptx_flow(body, "", (32, 3, 1))) == {"load": (0,), "mma": (1, 2)}


def test_one_warp_acting_for_the_rest_is_no_role():
    flow = ptx_flow("""
        setp.ne.u32 %p1, %warp, 0; setp.ne.u32 %p2, %warp, 1;
        @%p2 bra A; mbarrier.init.shared.b64 [smem], 1;
        A: bar.sync 0;
        @%p1 bra B; TCMMA %r1; COMMIT smem;
        B: @%p2 bra C; TMA smem+8;
        C: WAIT smem; AGAIN A; ret;
    """)
    assert roles(flow) == {"all": tuple(range(8))}
    assert flow.handoffs == ()


def test_roles_may_rejoin_for_a_common_epilogue():
    flow = ptx_flow("""
        setp.ne.u32 %p1, %warp, 0; @%p1 bra OTHER;
        LOAD: TMA smem; AGAIN LOAD; bra END;
        OTHER: setp.ne.u32 %p2, %warp, 1; @%p2 bra END;
        ISSUE: WAIT smem; TCMMA %r1; AGAIN ISSUE; COMMIT smem+8;
        END: WAIT smem+8; TCLD %f1 %r1; ret;
    """)
    assert roles(flow) == {"load": (0,), "mma": (1,), "epilogue": (2, 3, 4, 5, 6, 7)}


def test_workers_dispatched_on_a_byte_in_shared_memory():
    flow = ptx_flow("""
        setp.ge.u32 %p1, %warp, 4; @%p1 bra WORKERS;
        st.shared.b32 [smem+64], 0x02000101; barrier.sync 1;
        WAIT smem+8; TCLD %f1 %r1;
        st.shared.b32 [smem+64], 0x03030303; barrier.sync 1; ret;
        WORKERS: add.s32 %r2, %smem, %warp;
        NEXT: barrier.sync 1; ld.shared.b8 %r3, [%r2+60];
        TABLE: .branchtargets ISSUE, LOAD, NEXT, END;
        brx.idx %r3, TABLE;
        ISSUE: WAIT smem; TCMMA %r1; AGAIN ISSUE; COMMIT smem+8; bra NEXT;
        LOAD: TMA smem; AGAIN LOAD; bra NEXT;
        END: ret;
    """)
    assert roles(flow) == {"epilogue": (0, 1, 2, 3), "load": (4, 5), "mma": (6,), "idle": (7,)}
    assert handoffs(flow) == {("load", "mma", "smem+0"), ("mma", "epilogue", "smem+8")}
    last = len(flow.function.instructions) - 1
    assert [role.name for role in flow.roles_of(last)] == ["load", "mma", "idle"]


@pytest.mark.parametrize(
    ("advance", "ring"),
    [
        ("add.s32 %r2, %r1, 1; setp.eq.s32 %p1, %r2, 3; selp.b32 %r1, 0, %r2, %p1;", "16..32 by 8"),
        ("add.s32 %r1, %r1, 1; setp.eq.s32 %p1, %r1, 3; @%p1 mov.u32 %r1, 0;", "16..32 by 8"),
        ("add.s32 %r3, %r3, 1; and.b32 %r1, %r3, 3;", "16..40 by 8"),
        ("add.s32 %r3, %r3, 1; rem.u32 %r1, %r3, 5;", "16..48 by 8"),
        (
            "add.s32 %r1, %r1, 1; setp.lt.s32 %p1, %r1, 2; @%p1 bra B; mov.u32 %r1, 0; B:",
            "16..24 by 8",
        ),
        ("xor.b32 %r1, %r1, 1;", "16..24 by 8"),
        ("setp.eq.s32 %p1, %n, 12345; selp.b32 %r1, 7, 0, %p1;", "16..72 by 56"),
        ("add.s32 %r1, %r1, 1;", None),
        ("mov.u32 %r1, %n;", None),
        ("ld.global.u32 %r1, [%rd1];", None),
    ],
)
def test_a_barrier_that_a_loop_steps_through(advance, ring):
    flow = ptx_flow(f"""
        mov.u32 %r1, 0; mov.u32 %r3, 0;
        A: mad.lo.s32 %r4, %r1, 8, %smem; ARRIVE %r4+16; {advance} AGAIN A; ret;
    """)
    (use,) = flow.barrier_uses
    assert (use.barrier and str(use.barrier)) == (ring and f"smem+{ring}")


TESTS = st.tuples(st.sampled_from(["lt", "ge", "eq", "ne"]), st.integers(0, 7), st.integers(0, 7))
HOLDS = {"lt": int.__lt__, "ge": int.__ge__, "eq": int.__eq__, "ne": int.__ne__}


@given(st.lists(TESTS, min_size=8, max_size=8))
def test_every_block_that_a_thread_runs_is_open_to_its_warp(tests):
    """Random branches, backward too, on a value that each block changes."""
    blocks = [
        f"B{n}: bar.sync {n}; xor.b32 %r1, %r1, {n}; setp.{name}.u32 %p1, %r1, {bound};"
        f" @%p1 bra B{to};"
        for n, (name, bound, to) in enumerate(tests)
    ]
    sides = "setp.eq.u32 %p2, %warp, 0; @%p2 bra E; bar.sync 9; ret; E: bar.sync 9; ret;"
    flow = ptx_flow("\n".join(["mov.u32 %r1, %warp;", *blocks, sides]))
    places = [i for i, each in enumerate(flow.function.instructions) if each.mnemonic == "bar"]
    for warp in range(8):
        visited, at, value = set(), 0, warp
        while at < 8 and (at, value) not in visited:
            visited.add((at, value))
            value ^= at
            name, bound, to = tests[at]
            at = to if HOLDS[name](value, bound) else at + 1
        ran = {block for block, _ in visited}
        allowed = {n for n in range(8) if flow.warps_of(places[n]) >> warp & 1}
        assert ran <= allowed
        if all(to > n for n, (_, _, to) in enumerate(tests)):
            assert ran == allowed


def saved(arch, variant):
    found, _ = subjects([str(DUMPS / f"gemm_exp-{arch}")], Selection())
    return next(each for each in found if each.kernel.variant == variant)


@pytest.mark.parametrize(
    ("arch", "chain"),
    [("sm_100", ["load", "mma", "epilogue", "store"]), ("sm_90", ["load", "mma", "store"])],
)
def test_cutile_hands_its_tiles_down_a_chain(arch, chain):
    subject = saved(arch, "cutile")
    assert set(roles(subject.ptx_flow)) == {*chain, "idle"}
    links = {(producer, consumer) for producer, consumer, _ in handoffs(subject.ptx_flow)}
    assert links >= set(pairwise(chain))
    assert all(use.barrier for use in subject.ptx_flow.barrier_uses)
    for flow in (subject.ptx_flow, subject.sass_flow):
        for name, role in (("mma", "mma"), ("exp", chain[-2])):
            places = [
                i for i, each in enumerate(flow.function.instructions) if name in each.classes
            ]
            assert {each.name for i in places for each in flow.roles_of(i)} == {role}


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_triton_is_not_specialised(arch):
    subject = saved(arch, "triton")
    for flow in (subject.ptx_flow, subject.sass_flow):
        assert roles(flow) == {"all": (0, 1, 2, 3)}
        assert len(flow.work_loops) == 1


def test_sass_takes_no_roles_from_other_ptx():
    own, other = saved("sm_100", "cutile"), saved("sm_90", "cutile")
    flow = Flow(own.sass, 256, other.ptx_flow, LineMap(own.sass, other.ptx), own.cubin)
    assert roles(flow) == roles(own.ptx_flow) != roles(other.ptx_flow)


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_sass_alone_has_the_roles_and_the_hand_offs_of_its_ptx(arch):
    def handoffs(flow):
        return sorted((x.producer, x.consumer, len(x.barrier.places)) for x in flow.handoffs)

    subject = saved(arch, "cutile")
    flow = Flow(subject.sass, 256, cubin=subject.cubin)
    assert roles(flow) == roles(subject.ptx_flow)
    assert handoffs(flow) == handoffs(subject.ptx_flow)
    assert [flow.registers_of(each) for each in flow.roles[:2]] == [None, 32]


@pytest.mark.parametrize("isa", ["ptx", pytest.param("sass", marks=pytest.mark.compilers)])
def test_a_ring_whose_size_is_an_argument_ends_where_the_next_begins(isa):
    """Five full barriers, five empty ones, and one that is used alone."""
    starts = "".join(f"mbarrier.init.shared.b64 [smem+{8 * at}], 1;" for at in range(11))
    step = "add.s32 %r1, %r1, 1; setp.ge.s32 %p3, %r1, %n; selp.b32 %r1, 0, %r1, %p3;"
    stage = "mad.lo.s32 %r4, %r1, 8, %smem;"
    text = ptx_text(f"""
        {starts} bar.sync 0; mov.u32 %r1, 0; mov.u32 %r98, 0; mov.f32 %f1, 0f00000000;
        setp.ge.u32 %p1, %t, 32; @%p1 bra USE;
        LOAD: {stage} WAIT %r4+40; TMA %r4; {step} AGAIN LOAD; WAIT smem+80; ret;
        USE: {stage} WAIT %r4; ex2.approx.f32 %f1, %f1; ARRIVE %r4+40; {step} AGAIN USE;
        ARRIVE smem+80; st.global.f32 [%rd1], %f1; ret;
    """)
    launch = Launch("k", (1, 1, 1), (256, 1, 1), (5, Buffer()))
    subject = Subject.of(Kernel(Module("k.ptx", text), "k", launch))
    subject = assembled(text, "sm_100a", launch, bare=True) if isa == "sass" else subject
    name, first = ("shared", 1024) if isa == "sass" else ("smem", 0)
    assert handoffs(subject.in_isa(isa)[0]) == {
        ("load", "epilogue", f"{name}+{first}..{first + 32} by 8"),
        ("epilogue", "load", f"{name}+{first + 40}..{first + 72} by 8"),
        ("epilogue", "load", f"{name}+{first + 80}"),
    }
