"""A fix for a Triton kernel follows from the evidence, and removes the finding."""

from pathlib import Path

import pytest

from asmscope.analysis.findings.ranking import findings_of
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import subjects

pytestmark = pytest.mark.compilers

SOURCE = Path(__file__).with_name("own_kernels.py")
WORKLOAD = """
from asmscope import Case, Tensor, Triton, Workload
x, y = Tensor("x", "{0}", (1 << 20,)), Tensor("y", "{1}", (1 << 20,), role="output")
call = Triton(
    source="own.py", function="{2}", grid=({5},), args=[x, y, {3}],
    constants={{"N": {3}, "MENDED": {4}}},
)
only = Case(tensors=[x, y], variants={{"k": call}})
workload = Workload(name="w", case=lambda n: only, shapes=[(1,)])
"""
HALVES, PRODUCT = ("float16", "float16"), ("float16", "float32")


@pytest.fixture
def found(tmp_path):
    def find(kernel, rule, n=1024, types=HALVES, mended=False, blocks=4):
        (tmp_path / "own.py").write_bytes(SOURCE.read_bytes())
        workload = tmp_path / f"w{mended}.py"
        workload.write_text(WORKLOAD.format(*types, kernel, n, mended, blocks), encoding="utf-8")
        (subject,), _ = subjects([str(workload)], Selection("sm_90"))
        return [each for each in findings_of(subject).findings if each.rule == rule]

    return find


@pytest.mark.parametrize(
    ("kernel", "n", "rule", "words"),
    [
        ("untold", 8192, "narrow-access", "divides by 16, but Triton was not told"),
        ("strided", 1, "narrow-access", "stride of the contiguous axis, make it a tl.constexpr"),
        ("rows", 1000, "narrow-access", "Pass 1,000 as a tl.constexpr"),
        ("short_groups", 8, "narrow-access", "Pass 8 as a tl.constexpr"),
        ("ragged", 1024, "narrow-access", "round the bound up"),
        ("middle_axis", 1024, "narrow-access", "index along y is always 0"),
        ("listed_tensor", 1024, "narrow-access", "tl.multiple_of(pointer, 16)"),
        ("diagonal", 1024, "uncoalesced-access", "None in this kernel"),
        ("rows", 1001, "narrow-access", "so that 1,001 becomes a multiple of 16"),
        ("sliced", 1024, "uncoalesced-access", "offset is that of a slice"),
        ("small_tile", 1024, "narrow-access", "fewer warps or a larger block"),
        ("while_dot", 1024, "loads-not-pipelined", "write it as a for loop"),
    ],
)
def test_the_fix_is_the_one_that_works(kernel, n, rule, words, found):
    (finding,) = found(kernel, rule, n)
    assert words in finding.fix
    assert found(kernel, rule, n, mended=True) == []


@pytest.mark.parametrize(
    ("kernel", "types", "words"),
    [
        ("integer_dot", ("int8", "int32"), "however tl.dot is written"),
        ("scaled_dot", PRODUCT, "If it cannot, the wait is needed"),
    ],
)
def test_a_wait_that_the_source_may_need(kernel, types, words, found):
    (finding,) = found(kernel, "mma-drained", types=types)
    assert words in finding.fix


@pytest.mark.parametrize(
    ("kernel", "types", "rule"),
    [
        ("reflected", HALVES, "uncoalesced-access"),
        ("reflected", HALVES, "narrow-access"),
        ("reversing", HALVES, "narrow-access"),
        ("columns", HALVES, "narrow-access"),
        ("sliding", HALVES, "narrow-access"),
        ("swizzled", HALVES, "narrow-access"),
        ("packed_rows", HALVES, "narrow-access"),
        ("chosen_column", HALVES, "narrow-access"),
        ("narrowing", ("float16", "int8"), "uncoalesced-access"),
        ("low_halves", ("int64", "int32"), "uncoalesced-access"),
        ("decayed_dot", PRODUCT, "narrow-access"),
        ("publishing", PRODUCT, "atomic-ordering"),
        ("state_update", ("float32", "float32"), "matmul-on-fma"),
    ],
)
def test_what_the_source_cannot_change_gets_no_advice(kernel, types, rule, found):
    assert found(kernel, rule, types=types) == []


@pytest.mark.parametrize(
    ("kernel", "n", "words"),
    [("odd_length", 1001 * 1024 - 3, "with no mask"), ("lower_triangle", 1024, "round the bound")],
)
def test_a_bound_that_padding_the_rows_would_not_mend(kernel, n, words, found):
    (finding,) = found(kernel, "narrow-access", n, blocks=1001)
    assert words in finding.fix
    assert "Pad" not in finding.fix
    assert found(kernel, "narrow-access", n, mended=True, blocks=1001) == []


@pytest.mark.parametrize("blocks", [4, 1024])
def test_a_second_axis_is_offered_only_if_other_blocks_take_the_columns_between(blocks, found):
    assert "second axis" in found("columns", "uncoalesced-access", blocks=blocks)[0].fix
    assert "None in this kernel" in found("columns", "uncoalesced-access", blocks=1)[0].fix
    assert found("columns", "uncoalesced-access", mended=True, blocks=32) == []


def test_a_stride_is_not_blamed_where_the_data_says_where_rows_start(found):
    assert found("packed_and_strided", "narrow-access", 1) == []


def test_fewer_warps_come_with_a_caution_where_there_are_few(found):
    few, many = (found("small_tile", "narrow-access", blocks=n)[0].fix for n in (128, 1024))
    assert "Time it" in few
    assert "Time it" not in many


def test_an_offset_is_not_told_to_be_padded(found):
    assert "Pass 1,000 as" in found("past_length", "narrow-access", 1000)[0].fix
    assert found("past_length", "narrow-access", 1001) == []


def test_operands_that_were_16_bits_wide_lose_nothing_to_tf32(found):
    assert found("running_sums", "tf32-truncation", types=("float32", "float32"))
    assert found("running_sums", "tf32-truncation", types=("bfloat16", "float32")) == []


def test_a_short_kernel_that_was_written_for_one_block(found):
    assert found("serial", "small-grid", types=("int32", "int32"), blocks=2)
    assert found("serial", "small-grid", types=("int32", "int32"), blocks=1) == []


def test_a_row_that_is_reduced_cannot_just_shrink(found):
    (finding,) = found("hungry", "register-spill")
    assert finding.fix.endswith("loop over it.")


def test_tma_is_offered_for_the_tiles_and_not_their_scales(found):
    (finding,) = found("scaled_dot", "tma-not-used", types=PRODUCT)
    lines = SOURCE.read_text(encoding="utf-8").split("\n")
    assert lines[finding.place.source_line - 1].endswith("# the tiles")
    assert "move 128 bytes a thread" in finding.evidence  # two tiles of 64 x 64 halves


@pytest.mark.parametrize("n", [1001, 64], ids=["rows that are not aligned", "one pass"])
def test_tma_is_not_offered_where_it_cannot_help(n, found):
    assert found("while_dot", "tma-not-used", n, mended=True) == []
