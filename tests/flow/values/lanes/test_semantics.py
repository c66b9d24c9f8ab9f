import random

import numpy as np
import pytest
from exact_lanes import CASES, EDGES, number, width
from hypothesis import given
from hypothesis import strategies as st

from asmscope.flow.values.lanes.semantics import look_up
from asmscope.flow.values.lanes.values import constant, lanes, unknown

WORD = st.sampled_from(EDGES) | st.integers(0, 2**64 - 1)
WARP = st.lists(st.integers(0, 5) | st.integers(0, 2**32 - 1), min_size=32, max_size=32)
PRESENT = st.lists(st.booleans(), min_size=32, max_size=32).filter(any)
EVERY = constant(-1)


def compute(opcode, *sources):
    row, op = look_up(opcode)
    return row.compute(op, *sources)


def of(values, known=True):
    return lanes(np.array(values, np.uint64), np.atleast_1d(known))


def listed(value, size=32):
    bits, known = (np.broadcast_to(each, size).tolist() for each in (value.bits, value.known))
    return [each if sure else None for each, sure in zip(bits, known, strict=True)]


def draws(rng, kind, size):
    if kind == "pred":
        return [rng.getrandbits(1) for _ in range(size)]
    picks = (lambda: rng.choice(EDGES), lambda: rng.getrandbits(64), lambda: rng.randrange(70))
    return [rng.choice(picks)() for _ in range(size)]


@pytest.mark.parametrize(("opcode", "kinds", "exact"), CASES, ids=[case[0] for case in CASES])
def test_matches_exact_integers_and_never_claims_a_lane_that_could_differ(opcode, kinds, exact):
    rng, size, (result, *sources) = random.Random(opcode), 400, kinds
    columns = [draws(rng, kind, size) for kind in sources]
    wanted = [exact(*map(number, sources, row)) for row in zip(*columns, strict=True)]
    wanted = [None if each is None else each % 2 ** width(result) for each in wanted]

    def run(arguments):
        got = listed(compute(opcode, *arguments)[0], size)
        return [None if each is None else each % 2 ** width(result) for each in got]

    assert run(map(of, columns)) == wanted
    masks = [np.array([rng.random() < 0.7 for _ in range(size)]) for _ in sources]
    hidden = [
        of(np.where(mask, np.array(column, "u8"), np.array(draws(rng, kind, size), "u8")), mask)
        for kind, column, mask in zip(sources, columns, masks, strict=True)
    ]
    for got, truth, complete in zip(run(hidden), wanted, np.all(masks, axis=0), strict=True):
        assert got == truth or (got is None and not complete)


@given(WORD, WORD, WORD, WORD)
def test_carries_chain_into_128_bit_sums_and_differences(a, b, c, d):
    for name, sign in (("add", 1), ("sub", -1)):
        low, carry = compute(f"{name}.cc.u64", constant(a), constant(c), constant(0))
        high, _ = compute(f"{name}c.u64", constant(b), constant(d), carry)
        assert high.uniform << 64 | low.uniform == ((b << 64 | a) + sign * (d << 64 | c)) % 2**128


@given(WORD, WORD, WORD)
def test_lop3_follows_its_table(a, b, c):
    table = (0xF0 & 0xCC ^ ~0xAA) & 0xFF
    (got,) = compute("lop3.b32", *map(constant, (a, b, c, table)))
    assert got.uniform == (a & b ^ ~c) % 2**32


@given(st.floats(width=32), st.floats(width=32))
def test_floats_compare_with_care_for_nan(a, b):
    x, y = (constant(int(np.float32(each).view("u4"))) for each in (a, b))
    assert compute("setp.lt.f32", x, y)[0].uniform == (a < b)
    assert compute("setp.geu.f32", x, y)[0].uniform == (not a < b)
    assert compute("setp.ne.f32", x, y)[0].uniform == (a < b or a > b)


def test_a_known_source_can_decide_the_result():
    data = unknown("data")
    assert compute("and.pred", data, constant(0))[0].uniform == 0
    assert compute("or.pred", constant(1), data)[0].uniform == 1
    assert compute("selp.b32", constant(4), constant(4), data)[0].uniform == 4
    assert compute("selp.b32", constant(4), data, constant(1))[0].uniform == 4
    assert compute("add.s32", constant(4), data)[0].cause == "data"


@pytest.mark.parametrize(
    "opcode", ["add.f32", "cvt.rzi.s32.f32", "prmt.b32.f4e", "add.f16x2", "novel.u32", "ld.u32"]
)
def test_what_the_table_does_not_cover_has_no_row(opcode):
    assert look_up(opcode) is None


def test_generic_addresses_remember_their_space():
    (generic,) = compute("cvta.shared.u64", constant(1040))
    assert compute("isspacep.shared", generic)[0].uniform == 1
    assert compute("isspacep.global", generic)[0].uniform == 0
    assert compute("cvta.to.shared.u64", generic)[0].uniform == 1040


@given(WARP, st.integers(0, 31), st.sampled_from([2, 8, 32]))
def test_shuffles_stay_within_their_segment(values, step, size):
    def moved(mode, clamp):
        c = constant(32 - size << 8 | clamp)
        return listed(compute(f"shfl.sync.{mode}.b32", EVERY, of(values), constant(step), c)[0])

    ids = range(32)
    assert moved("idx", 31) == [values[i - i % size + step % size] for i in ids]
    assert moved("up", 0) == [values[i - step if i % size >= step else i] for i in ids]
    assert moved("down", 31) == [values[i + step if i % size + step < size else i] for i in ids]
    assert moved("bfly", 31) == [
        values[i ^ step if i ^ step < i - i % size + size else i] for i in ids
    ]


@given(WARP, PRESENT)
def test_collectives_see_only_the_lanes_that_run(values, present):
    here, running = of(present), [i for i in range(32) if present[i]]
    signed = [number("s32", values[i]) for i in running]
    odd = of([each % 2 for each in values])

    def first(opcode, *sources):
        return listed(compute(opcode, here, *sources, EVERY)[0])[running[0]]

    assert first("vote.sync.ballot.b32", odd) == sum(values[i] % 2 << i for i in running)
    assert first("vote.sync.all.pred", odd) == all(each % 2 for each in signed)
    assert first("elect.sync") == running[0]
    assert first("redux.sync.add.s32", of(values)) == sum(signed) % 2**32
    assert first("redux.sync.min.s32", of(values)) == min(signed) % 2**32
    assert first("redux.sync.max.u32", of(values)) == max(values[i] for i in running)
    peers = sum(1 << i for i in running if values[i] == values[running[0]])
    assert first("match.any.sync.b32", of(values)) == peers


def test_one_unknown_lane_spoils_a_vote_but_only_its_readers_in_a_shuffle():
    value = of([1] * 32, np.arange(32) != 3)
    assert listed(compute("vote.sync.any.pred", EVERY, value, EVERY)[0]) == [None] * 32
    moved, _ = compute("shfl.sync.bfly.b32", EVERY, value, constant(1), constant(31), EVERY)
    assert listed(moved) == [None if lane == 2 else 1 for lane in range(32)]
