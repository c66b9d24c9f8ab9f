"""Skipping a loop's steady passes, against running every one of them."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from assembled import assembled

from asmscope.analysis.subject import subjects_of
from asmscope.core.launch import Buffer, Launch
from asmscope.core.module import Module
from asmscope.core.selection import Selection
from asmscope.simulate import steady
from asmscope.simulate.counting import Counter, count_traffic
from asmscope.simulate.launch import STEP_LIMIT, Runner, prepared
from asmscope.simulate.sampling import by_position
from asmscope.simulate.tally import LOW, Metric
from asmscope.workflows.inputs import subjects

DUMPS = Path(__file__).parents[2] / "dumps"
TEMPLATE = """.version 8.7
.target sm_90a
.address_size 64
.func (.reg .b32 out) halved(.reg .b32 in) {{ shr.u32 out, in, 1; ret; }}
.visible .entry k(.param .u64 pointer, .param .u32 number) {{
.reg .pred p; .reg .b32 t, n, c, i, j, a, b, x, y, s, end; .reg .b64 base, at; .reg .f32 f;
.shared .align 128 .b8 tile[8192];
ld.param.u64 base, [pointer]; cvta.to.global.u64 base, base; ld.param.u32 n, [number];
mov.u32 s, tile; mov.u32 t, %tid.x; mov.u32 c, %ctaid.x; mov.u32 i, 0; mov.u32 j, 0;
mov.u32 a, t; mov.u32 b, 0; mov.u32 x, 0; mov.u32 y, 0; mov.f32 f, 0f00000000;
{body}
st.global.f32 [base], f; ret; }}"""
EXP = "ex2.approx.f32 f, f;"
STORE = "mad.wide.u32 at, x, 4, base; st.global.u32 [at], t;"


class EveryPass(Counter):
    reach = 0


def subject(body, n, blocks=3, machine_code=False):
    launch = Launch("k", (blocks, 1, 1), (64, 1, 1), (Buffer(), n))
    text = TEMPLATE.format(body=body)
    if machine_code:
        return assembled(text, "sm_90a", launch)
    return subjects_of(Module("k.ptx", text, launches=(launch,)), lambda name: name == "k")[0]


def runner(subject, isa="ptx"):
    flow, listing = subject.in_isa(isa)
    cubin, launch = subject.cubin, subject.launch
    return Runner(*prepared(flow, listing.functions, launch, count_traffic, cubin), STEP_LIMIT)


def skipped_share(subject, isa="ptx", sample=None):
    """Fails unless every count of every instruction and warp is as if none were skipped."""
    skipping = runner(subject, isa)
    quick, slow = skipping.run(sample), replace(skipping, observer=EveryPass).run(sample)
    assert not (slow.stopped or slow.skipped)
    assert quick.tally.counts.keys() == slow.tally.counts.keys()
    for kind in ("counts", "entries"):
        for key, expected in getattr(slow.tally, kind).items():
            np.testing.assert_array_equal(getattr(quick.tally, kind)[key], expected)
    return 1 - quick.steps / slow.steps


def random_loop(draw, label, counter):
    """Mostly regular, with the things that change a loop's course only late or seldom."""

    def value():
        number = draw.choice([1, 2, 3, 7, 32, 33, 64, 100, 1 << 20, 1 << 26])
        own, other = draw.choice("iiijab"), draw.choice("tcab")
        return draw.choice(
            [
                f"mad.lo.u32 x, {own}, {number}, {other};",
                f"mad.lo.u32 x, {own}, 32, t;",
                f"sub.u32 x, {number}, {own};",
                f"mul.lo.u32 x, {own}, {draw.choice('itc')};",
                f"{draw.choice(['xor', 'and', 'or'])}.b32 x, {own}, {number};",
                f"{draw.choice(['div', 'rem', 'min', 'max'])}.u32 x, {own}, {number};",
                f"shr.u32 x, {own}, {draw.randrange(8)};",
                f"call (x), halved, ({own});",
                f"shfl.sync.bfly.b32 x, {own}, 1, 31, -1;",
            ]
        )

    def statement(place):
        test = f"setp.{draw.choice(['eq', 'ne', 'lt', 'ge'])}.{draw.choice('su')}32"
        bound = draw.choice([f"mov.u32 y, {draw.randrange(150)};", "mad.lo.u32 y, t, 37, c;"])
        test = f"{value()} {bound} {test} p, x, y;"
        return draw.choice(
            [
                f"{value()} {STORE}",
                f"{test} @p {EXP}",
                f"{test} @p bra {label}_{place}; {EXP} {STORE} {label}_{place}:",
                f"add.u32 a, a, {draw.choice([1, 32, 4096, 1 << 25])};",
                f"add.u32 b, b, 1; setp.eq.u32 p, b, {draw.randrange(2, 6)}; @p mov.u32 b, 0;",
                f"{value()} and.b32 x, x, 2047; mad.lo.u32 x, x, 4, s; st.shared.u32 [x], t;",
                "bar.sync 0; st.shared.u32 [s], b; bar.sync 0; ld.shared.u32 x, [s];" + STORE,
                f"mov.u32 j, 0; {random_loop(draw, f'{label}_{place}', 'j')}"
                if counter == "i"
                else EXP,
            ]
        )

    body = " ".join(statement(place) for place in range(draw.randint(1, 4)))
    ends = [
        "mov.u32 end, n;",
        "mad.lo.u32 end, c, 9, n;",
        "shr.u32 end, t, 4; add.u32 end, end, n;",
    ]
    end = draw.choice(ends) + ("shr.u32 end, end, 2;" if counter == "j" else "")
    onward = f"add.u32 {counter}, {counter}, 1; {end} setp.{draw.choice(['lt', 'ne'])}.u32"
    return f"{label}: {EXP} {body} {onward} p, {counter}, end; @p bra {label};"


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(steady, "_FEWEST_STEPS", 1)
    monkeypatch.setattr(steady, "_FIRST_CREDIT", 1 << 60)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("isa", "seeds"), [("ptx", range(24)), ("sass", range(60, 66))])
def test_random_loops_count_as_if_every_pass_were_run(isa, seeds):
    loops = (random_loop(random.Random(seed), "L", "i") for seed in seeds)
    shares = [skipped_share(subject(each, 70, machine_code=isa == "sass"), isa) for each in loops]
    assert sum(each > 0.3 for each in shares) > len(shares) / 4


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    "work",
    [
        pytest.param("setp.eq.u32 p, i, 217; @p EXP", id="in one pass"),
        pytest.param("mad.lo.u32 y, t, 5, 40; setp.eq.u32 p, i, y; @p EXP", id="in each lane's"),
        pytest.param("sub.u32 x, i, 100; setp.lt.u32 p, x, 50; @p EXP", id="in a range"),
        pytest.param("shl.b32 x, i, 24; setp.lt.s32 p, x, 0; @p EXP", id="as a sign turns"),
        pytest.param("and.b32 x, i, 64; setp.ne.u32 p, x, 0; @p EXP", id="as a bit turns"),
        pytest.param("rem.u32 x, i, 97; setp.gt.u32 p, x, 90; @p EXP", id="now and then"),
        pytest.param(f"mad.lo.u32 x, i, 3, t; {STORE}", id="as alignment shifts"),
        pytest.param(f"min.u32 x, i, 150; mad.lo.u32 x, x, 32, t; {STORE}", id="until a clamp"),
    ],
)
def test_what_happens_only_in_some_passes_is_not_skipped_over(work):
    body = f"L: {work.replace('EXP', EXP)} add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra L;"
    assert skipped_share(subject(body, 600)) > 0.1


def test_each_block_skips_to_its_own_end():
    loop = f"L: {EXP} mad.lo.u32 x, i, 64, t; {STORE} add.u32 i, i, 1; setp.lt.u32 p, i, end;"
    done = runner(subject(f"mad.lo.u32 end, c, n, n; {loop} @p bra L;", 10_000, 500)).run(None)
    (counts,) = done.tally.counts.values()
    passes = 10_000 * 500 * 501 // 2
    assert counts[:, Metric.GLOBAL_SECTORS, LOW].sum() == 8 * passes + 2 * 500
    assert done.steps < 1000


def test_a_loop_is_skipped_together_with_the_loops_inside_it():
    inner = f"mov.u32 j, 0; M: {EXP} add.u32 j, j, 1; setp.ne.u32 p, j, n; @p bra M;"
    body = f"L: {inner} add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra L;"
    done = runner(subject(body, 3000, 1)).run(None)
    (counts,) = done.tally.counts.values()
    assert counts[:, Metric.EXECUTIONS, LOW].max() == 3000 * 3000
    assert done.steps < 1000


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("variant", ["triton", "cutile"])
def test_the_compilers_pipelines_are_skipped(variant, arch):
    selection = Selection(shape="8192x8192x1024")
    kernel = subjects([f"{DUMPS}/gemm_exp-{arch}:{variant}"], selection)[0][0]
    corners = by_position(kernel.launch.grid, 1)
    for isa in ("ptx", "sass"):
        assert skipped_share(kernel, isa, corners) > 0.5
