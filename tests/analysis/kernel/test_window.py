import tracemalloc
from pathlib import Path

import pytest
from small_kernels import marks, ptx_flow, ptx_text, sass_flow

from asmscope.analysis.kernel.window import find_window, window_in
from asmscope.analysis.subject import subjects_of
from asmscope.core.errors import InputError
from asmscope.core.module import Module
from asmscope.core.selection import Selection
from asmscope.flow.structure import Flow
from asmscope.workflows.inputs import subjects

DUMPS = Path(__file__).resolve().parents[3] / "dumps"


def path(body, *classes):
    """The comments of the window's start, its operations and its end."""
    flow = ptx_flow(body)
    window = window_in(flow, *classes)
    assert window.status == "found", window.reason
    steps = (window.flow_start, *window.flow, window.flow_end)
    return " ".join(marks(flow, [each.line for each in steps]))


def lines(operations):
    return [each.line for each in operations]


def test_what_is_absent():
    assert window_in(ptx_flow("EXP %f1;")).status == "no-mma"
    window = window_in(ptx_flow("MMA %f1;"))
    assert (window.status, window.text, window.flow) == ("no-exp", None, None)


def test_an_unrelated_exp_is_passed_over():
    body = """
        MMA %f1; // mma
        bar.sync 0; // a
        EXP %f2;
        bar.sync 0; // b
        mul.f32 %f3, %f1, %f2;
        EXP %f3; // exp
    """
    assert path(body) == "mma a b exp"
    assert len(window_in(ptx_flow(body)).text) == 1


@pytest.mark.parametrize("between", ["", "mov.f32 %f2, %f1; mov.f32 %f2, 0f00000000;"])
def test_no_exp_uses_the_result(between):
    window = window_in(ptx_flow(f"MMA %f1; {between} bar.sync 0; EXP %f2;"))
    assert (window.status, window.flow, len(window.text)) == ("unresolved", None, 1)
    assert window.reason == "no EXP uses the result of any MMA"


def test_the_first_exp_may_use_an_earlier_mma_of_the_run():
    body = """
        MMA %f1;
        bar.sync 0;
        MMA %f2; // mma
        bar.sync 0; // a
        EXP %f1; // exp
        bar.sync 0;
        EXP %f2;
    """
    assert path(body) == "mma a exp"


def test_a_rotated_loop_is_followed_backward_and_left_once():
    body = """
        bra TOP;
        REST: bar.sync 0; // a
        AGAIN TOP; bra OUT;
        TOP: cp.async.wait_group 1;
        setp.eq.u32 %p1, %n, 7; @%p1 bra REST;
        WGMMA %f1; // mma
        wgmma.commit_group.sync.aligned; cp.async.commit_group;
        bra REST;
        OUT: wgmma.wait_group.sync.aligned 0; // b
        EXP %f1; // exp
    """
    assert path(body) == "mma a b exp"


def test_a_loop_that_tests_at_its_top():
    body = """
        TOP: bar.sync 0; // b
        add.s32 %r1, %r1, 1; setp.ge.s32 %p1, %r1, %n; @%p1 bra OUT;
        cp.async.wait_group 0;
        MMA %f1; // mma
        bar.sync 0; // a
        bra TOP;
        OUT: EXP %f1; // exp
    """
    assert path(body) == "mma a b exp"


def test_a_loop_on_the_way_counts_once_and_in_its_place():
    body = """
        MMA %f1; // mma
        bra TOP;
        OUT: bar.sync 0; // b
        EXP %f1; // exp
        ret;
        TOP: add.s32 %r1, %r1, 1; setp.ge.s32 %p1, %r1, %n; @%p1 bra OUT;
        bar.sync 0; // a
        bra TOP;
    """
    assert path(body) == "mma a b exp"


def test_the_window_starts_in_a_peeled_tail_and_not_in_a_prologue():
    body = """
        MMA %f1; bar.sync 0;
        TOP: MMA %f1; bar.sync 0; AGAIN TOP;
        MMA %f1; // mma
        bar.sync 0; // a
        EXP %f1; // exp
    """
    assert path(body) == "mma a exp"


def test_a_zero_trip_path_adds_nothing():
    body = """
        setp.lt.s32 %p1, %n, 1; @%p1 bra SKIPPED;
        TOP: WGMMA %f1; // mma
        AGAIN TOP; bra JOIN;
        SKIPPED: bar.sync 0;
        JOIN: setp.gt.s32 %p2, %n, 0; @%p2 bra RAN;
        bar.sync 0; bra END;
        RAN: wgmma.wait_group.sync.aligned 0; // a
        END: @%p1 bar.sync 0;
        EXP %f1; // exp
    """
    assert path(body) == "mma a exp"


def test_attention_has_its_window_in_the_loop():
    body = """
        TOP: bar.sync 0; mov.f32 %f1, 0f00000000;
        WGMMA %f1; // qk
        wgmma.wait_group.sync.aligned 0; // a
        EXP %f1; // exp
        WGMMA %f2; wgmma.wait_group.sync.aligned 0; AGAIN TOP;
        WGMMA %f3; bar.sync 0; EXP %f3;
    """
    assert path(body) == "qk a exp"
    assert window_in(ptx_flow(body)).text is None


def test_a_later_mma_is_not_led_back_to_an_earlier_loop_through_a_barrier():
    body = """
        FIRST: bar.sync 0; ld.shared.f32 %f2, [%r1]; EXP %f2; AGAIN FIRST;
        SECOND: MMA %f1; // qk
        EXP %f1; // exp
        MMA %f3; st.shared.f32 [%r1], %f3; bar.sync 0; AGAIN SECOND;
    """
    assert path(body.replace("EXP %f1;", "mov.f32 %f4, %f1; EXP %f4;")) == "qk exp"


def test_a_pipelined_exp_uses_the_result_on_the_next_pass():
    body = """
        TOP: bar.sync 0; // c
        mov.f32 %f2, %f1;
        EXP %f2; // exp
        WGMMA %f1; // qk
        WAIT smem; // a
        WGMMA %f5;
        wgmma.wait_group.sync.aligned 0; // b
        AGAIN TOP;
        fence.sc.cta; EXP %f1;
    """
    assert path(body) == "qk a b c exp"


def test_a_result_is_followed_through_shared_memory_by_address():
    body = """
        shl.b32 %r1, %t, 2; add.s32 %r1, %r1, %smem;
        MMA %f1; // mma
        st.shared.f32 [%r1], %f1;
        bar.sync 0; // a
        ld.shared.f32 %f2, [%r1+1024]; EXP %f2;
        bar.sync 0; // b
        ld.shared.f32 %f3, [smem+4];
        EXP %f3; // exp
    """
    assert path(body) == "mma a b exp"


def test_a_result_outlives_the_many_values_made_from_it():
    copies = "{ .reg .f32 x; mov.f32 x, %f1; add.f32 %f3, x, x; }" * 400 + "mov.f32 %f3, 0.0;"
    body = f"""
        MMA %f1; // mma
        {copies} mov.f32 %f2, %f1;
        TOP: bar.sync 0; // a
        @%p1 bra NEXT; mov.f32 %f3, %f2;
        NEXT: AGAIN TOP;
        EXP %f3; // exp
    """
    assert path(body) == "mma a exp"


def test_a_search_that_costs_too_much_says_so(monkeypatch):
    monkeypatch.setattr("asmscope.flow.window.query._MOST_EFFORT", 3)
    window = window_in(ptx_flow("MMA %f1; bar.sync 0; EXP %f1;"))
    assert (window.status, window.reason) == ("unresolved", "there are too many values to follow")


ROLES = """
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [smem+64], 128;
    bar.sync 0; ld.shared.b32 %r1, [smem+64]; ld.global.u32 %r2, [%rd1];
    setp.eq.u32 %p1, %warp, 4; @%p1 bra ISSUE;
    WAIT smem+24; TCLD %f2 %r1+64; EXP %f2;
    WAIT {awaited}; // wait
    TCLD %f1 %r1+63;
    tcgen05.wait::ld.sync.aligned; // ld
    EXP %f1; // exp
    ret;
    ISSUE: WAIT smem;
    TCMMA %r1; // mma
    COMMIT smem+8; // free
    AGAIN ISSUE;
    COMMIT {signalled}; // done
    ret;
"""


def test_a_result_crosses_to_the_role_that_waits_for_the_commit():
    body = ROLES.format(awaited="smem+16", signalled="%smem+16")
    assert path(body) == "mma free done wait ld exp"
    window = window_in(ptx_flow(body))
    assert [each.role for each in window.flow] == ["mma", "mma", "epilogue", "epilogue"]
    assert [each.effect for each in window.flow] == ["signals", "signals", "blocks", "blocks"]


@pytest.mark.parametrize(
    ("awaited", "signalled", "why"),
    [
        ("smem+16", "%r2", "barrier of tcgen05.commit at line 24 could not be worked out"),
        ("%r2", "smem+16", "barrier of mbarrier.try_wait at line 15 could not be worked out"),
        ("smem+32", "smem+16", "nothing waits on smem+16, which tcgen05.commit at line 24"),
    ],
)
def test_a_pair_that_cannot_be_proved(awaited, signalled, why):
    window = window_in(ptx_flow(ROLES.format(awaited=awaited, signalled=signalled)))
    assert (window.status, window.flow) == ("unresolved", None)
    assert why in window.reason


def test_a_third_role_may_pass_the_signal_on():
    relay = """
        setp.ne.u32 %p2, %warp, 5; @%p2 bra OTHERS;
        WAIT smem+16; // heard
        mbarrier.arrive.shared.b64 _, [smem+32]; // passed
        ret;
        OTHERS: WAIT smem+24;"""
    body = ROLES.format(awaited="smem+32", signalled="smem+16").replace("WAIT smem+24;", relay)
    assert path(body) == "mma free done heard passed wait ld exp"


def test_the_window_of_attention_in_two_stages_lies_within_one():
    """The second stage's scores take the columns in which the first stage's output was summed."""
    body = """
        tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [smem+64], 128;
        bar.sync 0; ld.shared.b32 %r1, [smem+64];
        setp.eq.u32 %p1, %warp, 4; @%p1 bra ISSUE;
        FIRST: WAIT smem+16; // wait
        TCLD %f1 %r1;
        EXP %f1; // exp
        WAIT smem+24; AGAIN FIRST;
        SECOND: WAIT smem+32; TCLD %f2 %r1+64; EXP %f2; AGAIN SECOND;
        ret;
        ISSUE: TCMMA %r1; // qk
        COMMIT smem+16; // done
        add.s32 %r2, %r1, 64; TCMMA %r2; COMMIT smem+24; AGAIN ISSUE;
        ret;
    """
    assert path(body) == "qk done wait exp"


def test_a_call_on_the_way_is_owned_up_to():
    window = window_in(ptx_flow("MMA %f1; call f; EXP %f1;"))
    assert (window.status, window.flow) == ("found", ())
    assert "inside the call at line" in window.reason
    passed = "MMA %f1; st.param.f32 [a], %f1; call (b), f, (a); ld.param.f32 %f2, [b]; EXP %f2;"
    assert window_in(ptx_flow(passed)).reason.endswith("unless through a call")


def test_a_result_crosses_through_shared_memory_and_a_named_barrier():
    body = """
        setp.lt.u32 %p1, %warp, 4; @%p1 bra ISSUE;
        bar.sync 2, 128;
        bar.sync 1, 256; // wait
        ld.shared.f32 %f2, [smem];
        EXP %f2; // exp
        ret;
        ISSUE: WGMMA %f1; // mma
        AGAIN ISSUE;
        wgmma.wait_group.sync.aligned 0; // a
        st.shared.f32 [smem], %f1;
        bar.arrive 1, 256; // signal
    """
    assert path(body) == "mma a signal wait exp"


def test_any_two_classes_or_opcodes():
    body = """
        cp.async.ca.shared.global [smem], [%rd1], 4; // copy
        cp.async.wait_all; // a
        ld.shared.f32 %f1, [smem];
        EXP %f1; // exp
        fence.sc.cta; // b
        st.global.f32 [%rd1], %f3; // other
        bar.sync 0; // c
        st.global.f32 [%rd1], %f98; // store
    """
    assert path(body, "async-copy", "ex2.approx") == "copy a exp"
    assert path(body, "exp", "global-store") == "exp b c store"
    assert path(body, "fence", "st.global") == "b other"
    assert "control flow alone" in window_in(ptx_flow(body), "fence", "st.global").reason
    assert window_in(ptx_flow(body), "bar.sync", "exp").status == "unresolved"


@pytest.mark.parametrize("name", ["mmma", "", "bar.snyc", "ex2.aprox", "MUFU.EXX", "st.global "])
def test_a_misspelt_class_lists_the_classes(name):
    (subject,) = subjects_of(Module("k.ptx", ptx=ptx_text("MMA %f1; EXP %f1;")))
    with pytest.raises(InputError, match=r"the classes are .*tcgen05\.commit"):
        find_window(subject, "mma", name)
    assert find_window(subject, "mma", "ld.shared").status == "no-exp"


def test_sass_alone_is_followed_through_registers():
    flow = sass_flow(
        *("HMMA.16816.F32 R4, R8, R12, R4", "MUFU.EX2 R0, R1", "BAR.SYNC.DEFER_BLOCKING 0x0"),
        *("MUFU.EX2 R0, R7", "EXIT"),
    )
    window = window_in(flow)
    assert (window.isa, window.text, [each.index for each in window.flow]) == ("sass", (), [2])


def saved(arch, variant):
    found, _ = subjects([str(DUMPS / f"gemm_exp-{arch}")], Selection())
    return next(each for each in found if each.kernel.variant == variant)


@pytest.mark.parametrize(
    ("arch", "variant", "expected"),
    [
        (
            "sm_100",
            "triton",
            "tcgen05.commit mbarrier.try_wait bar.sync mbarrier.try_wait cp.async bar.sync"
            " mbarrier.inval bar.sync mbarrier.inval tcgen05.wait::ld",
        ),
        ("sm_100", "cutile", "tcgen05.commit tcgen05.commit mbarrier.try_wait tcgen05.wait::ld"),
        ("sm_90", "triton", "wgmma.wait_group bar.sync wgmma.wait_group cp.async bar.sync"),
        ("sm_90", "cutile", "wgmma.wait_group mbarrier.arrive mbarrier.arrive"),
    ],
)
def test_saved_builds(arch, variant, expected):
    window = find_window(saved(arch, variant))
    assert [".".join(each.opcode.split(".")[:2]) for each in window.flow] == expected.split()
    assert window.flow[0].source_file.endswith(f"{variant}_kernel.py")


def test_sass_alone_follows_tensor_memory_to_the_warps_that_read_it():
    window = window_in(Flow(saved("sm_100", "cutile").sass))
    assert (window.flow_start.role, window.flow_end.role) == ("mma", "epilogue")
    assert [each.opcode.partition(".")[0] for each in window.flow] == ["UTCBAR", "UTCBAR", "SYNCS"]
    window = window_in(Flow(saved("sm_100", "triton").sass))
    assert sum("PHASECHK" in each.opcode for each in window.flow) == 2


def study(shared, name):
    (subject,), _ = subjects([str(shared / "study" / f"{name}.cubin")], Selection())
    return find_window(subject)


@pytest.mark.parametrize("name", ["triton-as-launched", "triton-unspecialised"])
def test_the_study_s_five_operations(shared, name):
    opcodes = [".".join(each.opcode.split(".")[:2]) for each in study(shared, name).text]
    assert opcodes == ["mbarrier.try_wait", *["bar.sync", "mbarrier.inval"] * 2]


def test_the_study_s_flow_windows(shared):
    triton = study(shared, "triton-as-launched")
    assert lines(triton.flow) == [953, 716, 753, 969, 985, 986, 989, 991, 993, 1046]
    assert lines([triton.flow_start, triton.flow_end]) == [949, 1050]
    cutile = study(shared, "cutile-gemm-exp")
    assert (cutile.text, lines(cutile.flow)) == (None, [560, 574, 189, 199])
    assert study(shared, "cutile-plain-fp16-gemm").status == "no-exp"


@pytest.mark.parametrize("wait", ["bar.sync 0;", "ARRIVE smem+8; WAIT smem+8;"])
def test_memory_grows_in_step_with_the_barriers_on_the_way(wait):
    def peak(count):
        step = f"st.shared.f32 [smem], %f1; {wait} ld.shared.f32 %f1, [smem];\n"
        flow = ptx_flow(f"MMA %f1; {step * count} EXP %f1; ret;")
        tracemalloc.start()
        try:
            assert len(window_in(flow).flow) >= count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # pays for the imports
    assert peak(400) < 6 * peak(100)
