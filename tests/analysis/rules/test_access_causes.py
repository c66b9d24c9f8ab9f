"""In CUDA C++, the addresses of a launch choose the fix, and the fix removes the finding."""

from pathlib import Path

import pytest

from asmscope.analysis.findings.ranking import findings_of
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import subjects

pytestmark = pytest.mark.compilers

WORKLOAD = """
from asmscope import Case, Cuda, Tensor, Workload
x, y = Tensor("x", "float32", (1 << 22,)), Tensor("y", "float32", (1 << 22,), role="output")
launch = dict(source="patterns.cu", function="{}", grid=(2, 2), block=(32, 32), args=[x, y, 64])
variants = {{name: Cuda(**launch, constants={{"MENDED": n}}) for n, name in enumerate("ab")}}
only = Case(tensors=[x, y], variants=variants)
workload = Workload(name="patterns", case=lambda n: only, shapes=[(1,)])
"""


def both_forms(kernel, folder):
    (folder / "patterns.cu").write_bytes(Path(__file__).with_name("patterns.cu").read_bytes())
    (folder / "w.py").write_text(WORKLOAD.format(kernel), encoding="utf-8")
    built, _ = subjects([str(folder / "w.py")], Selection("sm_90"))
    return [findings_of(each).findings for each in built if each.name == kernel]


def test_a_kernel_that_fetches_ahead_is_not_told_to(tmp_path):
    ahead, plain = ({x.rule: x for x in found} for found in both_forms("two_buffers", tmp_path))
    assert "already fetches a tile ahead" in ahead["loads-not-pipelined"].fix
    assert plain["loads-not-pipelined"].fix.startswith("Copy tiles ahead")
    assert "generic-access" not in ahead  # ptxas gives wmma's loads generic addresses
    assert "give wmma that leading dimension" in ahead["bank-conflict"].fix


def test_a_pipeline_that_starts_anew_on_each_pass(tmp_path):
    slow, mended = ({x.rule: x for x in found} for found in both_forms("restarted", tmp_path))
    assert "near the end of the pass before" in slow["loads-not-pipelined"].fix
    assert "loads-not-pipelined" not in mended


def test_vectors_are_offered_only_for_rows_that_start_aligned(tmp_path):
    shifted, aligned = (str([x.summary for x in each]) for each in both_forms("stencil", tmp_path))
    assert "narrow loads" in aligned
    assert "narrow loads" not in shifted


def test_code_that_belongs_to_no_line_is_not_given_its_neighbours(tmp_path):
    found = [x for x in both_forms("split_index", tmp_path)[0] if x.rule == "division-64"]
    lines = (tmp_path / "patterns.cu").read_text(encoding="utf-8").split("\n")
    assert {lines[each.place.source_line - 1].strip() for each in found} == {
        "long long row = at / n;"
    }


@pytest.mark.parametrize(
    ("kernel", "rule", "cause", "fix"),
    [
        ("pairs", "uncoalesced-access", "in several accesses", "Move 8 bytes"),
        ("long_runs", "uncoalesced-access", "32 adjacent bytes", "neighbouring pieces"),
        ("swapped", "uncoalesced-access", "threadIdx.y along them", "Swap"),
        ("row_sums", "uncoalesced-access", "its own, 256 bytes", "each row to a warp"),
        ("transposed", "uncoalesced-access", "256 bytes apart", "through shared memory"),
        ("sampled", "uncoalesced-access", "never those in between", "None in this kernel"),
        ("chained", "aliased-loads", "cannot prove", "before the first store"),
        ("colours", "uncoalesced-access", "record of 12 bytes", "array for each field"),
        ("few_lanes", "divergence", "Only some lanes", "to neighbouring threads"),
        ("one_thread_sums", "divergence", "Only some lanes", "share them among all"),
        ("copied_across", "uncoalesced-access", "apart in shared memory", "into registers"),
        ("fragments", "uncoalesced-access", "wmma decides", "through shared memory"),
        ("fragments", "bank-conflict", "rows of a wmma fragment", "Pad the tile"),
        ("tile_column", "bank-conflict", "128 bytes apart", "padding"),
        ("tile_runs", "bank-conflict", "32 adjacent bytes", "neighbouring pieces"),
    ],
)
def test_the_fix_is_the_one_that_works(kernel, rule, cause, fix, tmp_path):
    slow, mended = ([x for x in found if x.rule == rule] for found in both_forms(kernel, tmp_path))
    assert slow
    assert all(cause in each.cause and fix in each.fix for each in slow)
    assert mended == []
