"""A fix for a cuTile kernel follows from the evidence, and removes the finding."""

import pytest

from asmscope.analysis.findings.ranking import findings_of
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import subjects

pytestmark = pytest.mark.compilers

KERNEL = """
import cuda.tile as ct

@ct.kernel
def copy_rows(x, y, TILE: ct.Constant[int]):
    for part in range(1024 // TILE):
        tile = ct.load(x, index=(ct.bid(0), part), shape=(1, TILE), allow_tma=False)
        ct.store(y, index=(ct.bid(0), part), tile=tile + tile, allow_tma=False)

@ct.kernel
def gather_rows(x, y, TILE: ct.Constant[int]):
    for part in range(1024 // TILE):
        at = ct.bid(0), ct.arange(TILE, dtype=ct.int32) + part * TILE
        ct.scatter(y, at, ct.gather(x, at) * 2)
"""
WORKLOAD = """
from asmscope import Case, CuTile, Tensor, Workload
x, y = Tensor("x", "float16", (512, 1024)), Tensor("y", "float16", (512, 1024), role="output")
launch = dict(source="rows.py", function="KERNEL", grid=(512,), args=[x, y])
variants = {f"t{tile}": CuTile(**launch, constants={"TILE": tile}) for tile in (128, 1024)}
only = Case(tensors=[x, y], variants=variants)
workload = Workload(name="rows", case=lambda n: only, shapes=[(1,)])
"""


@pytest.mark.parametrize("kernel", ["copy_rows", "gather_rows"])
def test_small_tiles_in_an_unrolled_loop_are_called_small(kernel, tmp_path):
    (tmp_path / "rows.py").write_text(KERNEL, encoding="utf-8")
    (tmp_path / "w.py").write_text(WORKLOAD.replace("KERNEL", kernel), encoding="utf-8")
    built, _ = subjects([str(tmp_path / "w.py")], Selection("sm_90"))
    small, large = (
        [x for x in findings_of(k).findings if x.rule == "narrow-access"] for k in built
    )
    assert small
    assert all("tile has less" in x.cause and "larger tile" in x.fix for x in small)
    assert large == []
