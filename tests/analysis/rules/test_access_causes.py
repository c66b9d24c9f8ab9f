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


@pytest.mark.parametrize(
    ("kernel", "rule", "cause", "fix"),
    [
        ("pairs", "uncoalesced-access", "in several accesses", "Move 8 bytes"),
        ("long_runs", "uncoalesced-access", "32 adjacent bytes", "neighbouring pieces"),
        ("swapped", "uncoalesced-access", "threadIdx.y along them", "Swap"),
        ("row_sums", "uncoalesced-access", "its own, 256 bytes", "each row to a warp"),
        ("transposed", "uncoalesced-access", "256 bytes apart", "through shared memory"),
        ("tile_column", "bank-conflict", "128 bytes apart", "padding"),
        ("tile_runs", "bank-conflict", "32 adjacent bytes", "neighbouring pieces"),
    ],
)
def test_the_fix_is_the_one_that_works(kernel, rule, cause, fix, tmp_path):
    (tmp_path / "patterns.cu").write_bytes(Path(__file__).with_name("patterns.cu").read_bytes())
    (tmp_path / "w.py").write_text(WORKLOAD.format(kernel), encoding="utf-8")
    built, _ = subjects([str(tmp_path / "w.py")], Selection("sm_90"))
    slow, mended = (
        [each for each in findings_of(subject).findings if each.rule == rule]
        for subject in built
        if subject.name == kernel
    )
    assert slow
    assert all(cause in each.cause and fix in each.fix for each in slow)
    assert mended == []
