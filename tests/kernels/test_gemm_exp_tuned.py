"""The tuned variants: their code, and what the shipped records say of it."""

from pathlib import Path
from statistics import geometric_mean

import pytest

from asmscope.analysis.sync.correctness import thorough_correctness
from asmscope.analysis.timing.samples import median_us
from asmscope.core.selection import Selection
from asmscope.store.timings import TimingStore
from asmscope.workflows.inputs import subjects

TUNED = Path(__file__).parents[2] / "dumps" / "gemm_exp-tuned"


def built(variant="triton_tuned", shape="2048x2048x2048", arch="sm_90", **settings):
    found, _ = subjects([f"gemm_exp:{variant}"], Selection(arch, shape, settings))
    return found


def registers_overwritten_in_flight(subject):
    """Writes, in three passes of the K loop, to a register that an unfinished wgmma reads."""
    flow = subject.sass_flow
    loop = [subject.sass.instructions[i] for i in flow.work_loops[0].indices(flow.graph)]
    in_flight, group, writes = [], set(), 0
    for instruction in loop * 3:
        if "wgmma" in instruction.classes:
            group |= {key for key in instruction.reads if key[0] == "R"} - set(instruction.writes)
            if "gsb0" in instruction.text:
                in_flight, group = [*in_flight, group], set()
        elif "wgmma.wait" in instruction.classes:
            in_flight = in_flight[max(len(in_flight) - instruction.operands[-1].value, 0) :]
        else:
            writes += len(group.union(*in_flight).intersection(instruction.writes))
    return writes


@pytest.mark.compilers
@pytest.mark.parametrize("shape", ["1024x1024x1024", "2048x2048x2048"])
def test_b_goes_through_registers_with_no_race(shape):
    (subject,) = built(shape=shape, swap=True, transpose=False)
    mma = next(each for each in subject.sass.instructions if "wgmma" in each.classes)
    assert any(key[0] == "R" for key in set(mma.reads) - set(mma.writes))
    assert registers_overwritten_in_flight(subject) == 0


@pytest.mark.compilers
@pytest.mark.parametrize(
    ("plan", "shape", "dtype", "b_layout"),
    [
        ("112x256/a", "1800x200x2312", "float32", "row"),
        ("144x192/b", "1800x400x2312", "bfloat16", "row"),
        ("16x64", "200x456x712", "float32", "column"),
        ("48x128/3", "200x456x712", "float16", "column"),
    ],
)
def test_the_persistent_kernel_has_no_hazard_and_keeps_its_mmas_in_flight(
    plan, shape, dtype, b_layout
):
    """Unsplit, some blocks take a second tile. No tile divides its side."""
    (subject,) = built("tuned", shape, plan=plan, dtype=dtype, b_layout=b_layout)
    assert thorough_correctness(subject).status == "clean"
    assert "serialized" not in subject.kernel.module.build.log


@pytest.mark.compilers
def test_cuda_gets_each_descriptor_as_a_tensor_map():
    (subject,) = built("tuned", "256x512x384", plan="96x128", b_layout="column")
    maps = [(x.tensor, x.shape, x.box, x.swizzle_bytes) for x in subject.launch.args[:3]]
    assert maps == [
        ("a", (256, 512), (48, 32), 128),
        ("b", (384, 512), (64, 32), 128),
        ("c", (256, 384), (8, 32), 128),
    ]


@pytest.mark.compilers
def test_the_transposition_is_part_of_the_variant():
    shape = "8192x8192x1024"
    assert [each.name for each in built(shape=shape)] == ["transpose", "gemm_exp"]
    assert [each.name for each in built(shape=shape, b_layout="column")] == ["gemm_exp"]


@pytest.mark.compilers
def test_rows_that_tma_cannot_copy_take_the_studys_kernel():
    shape = "100x77x33"
    assert len({each.code_hash for each in built("tuned,triton_tuned,triton", shape)}) == 1


@pytest.mark.compilers
def test_both_build_for_sm_100():
    found = built("tuned,cutile_tuned", arch="sm_100", b_layout="column")
    assert [each.sass.count("tcgen05.mma") > 0 for each in found] == [True, True]


@pytest.mark.compilers
@pytest.mark.parametrize("b_layout", ["column", "row"])
def test_the_shipped_records_are_of_todays_code(b_layout):
    found = built("tuned,triton_tuned,cutile_tuned", b_layout=b_layout)
    records = TimingStore([TUNED]).records()
    pinned = {code.compiler for record in records for code in record.code}
    if {
        f"{s.kernel.module.build.compiler} {s.kernel.module.build.version}" for s in found
    } != pinned:
        pytest.skip("needs the compilers of constraints.txt")
    assert {each.code_hash for each in found} <= {h for r in records for h in r.code_hashes}


@pytest.mark.parametrize("b_layout", ["column", "row"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_shipped_records_meet_the_goal(dtype, b_layout):
    records = TimingStore([TUNED]).records()
    assert {record.status for record in records} == {"ok"}
    wanted = {"b_layout": b_layout, "dtype": dtype}
    times = {"tuned": [], "torch": []}
    for record in records:
        if wanted.items() <= record.settings.items() and record.variant in times:
            times[record.variant].append(median_us(record.samples_ns).value)
    gains = [theirs / ours for ours, theirs in zip(*times.values(), strict=True)]
    assert len(gains) == 6
    assert geometric_mean(gains) >= 1.15
    assert min(gains) >= 0.95
