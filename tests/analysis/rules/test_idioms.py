"""The rules on machine code alone, from kernels other than their examples."""

import json
from pathlib import Path

import pytest

from asmscope.analysis.findings.ranking import findings_of
from asmscope.analysis.subject import subjects_of
from asmscope.core.module import Module
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import load, subjects

pytestmark = pytest.mark.compilers

WORKLOAD = """
from asmscope import Case, Cuda, Tensor, Tolerance, Workload
x, y = Tensor("x", "float32", (32,)), Tensor("y", "float32", (32,), role="output")
call = Cuda(source="idioms.cu", function="strided", grid=(1,), block=(32,), args=[x, y])
only = Case(tensors=[x, y], reference="y = x", tolerance=Tolerance(), variants={"k": call})
workload = Workload(name="idioms", case=lambda n: only, shapes=[(1,)])
"""
# A word a thread is advice for most of them, and is left aside.
EXPECTED = {
    "sines": set(),
    "sine_times_double": {"fp64-in-fp32"},
    "double_result": set(),
    "double_in_vector": {"fp64-in-fp32", "uncoalesced-access"},
    "prints": set(),
    "constant_divisor": set(),
    "reciprocal": {"ieee-division"},
    "half_atomic": {"atomic-retry-loop"},
    "float_maximum": {"atomic-retry-loop"},
    "lock": set(),
    "probe": set(),
    "naive_product": {"matmul-on-fma"},
    "dot": set(),
    "gather": set(),
    "strided": {"uncoalesced-access"},
    "one_bank": {"bank-conflict"},
    "column_of_tile": {"bank-conflict"},
    "column_of_padded_tile": set(),
    "odd_and_even_lanes": {"divergence"},
    "odd_and_even_warps": set(),
    "first_lane_sums": set(),
    "plain_transpose": {"uncoalesced-access"},
    "copy_of_rows": set(),
    "at_a_quotient": {"division-64"},
    "hands_on_one_value": set(),
    "idle_barrier": {"barriers-in-loop"},
}


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_idioms(arch, tmp_path):
    (tmp_path / "idioms.cu").write_bytes(Path(__file__).with_name("idioms.cu").read_bytes())
    (tmp_path / "workload.py").write_text(WORKLOAD, encoding="utf-8")
    built = load(str(tmp_path / "workload.py"), Selection(arch)).variants[0].kernels[0].module
    found = {x.name: findings_of(x).findings for x in subjects_of(Module("k", cubin=built.cubin))}
    rules = {name: {each.rule for each in found[name]} - {"narrow-access"} for name in EXPECTED}
    assert rules == EXPECTED
    for name in ("sines", "long_grid_stride", "gather", "dot"):
        assert not [each for each in found[name] if each.severity == "warning"]
    assert not found["gather"]


def test_a_stencils_halo_is_no_warning():
    (stencil,), _ = subjects(["laplacian:cuda"], Selection("sm_90"))
    found = [(each.rule, each.severity) for each in findings_of(stencil).findings]
    assert found == [("uncoalesced-access", "advice")]


HUNGRY = """
extern "C" __global__ void __maxnreg__(MOST) k(float* x, int n) {
  float a[128];
  _Pragma("unroll") for (int j = 0; j < 128; ++j) a[j] = x[threadIdx.x + j * 512];
  _Pragma("unroll 1") for (int k = 0; k < n; ++k)
    _Pragma("unroll") for (int j = 0; j < 128; ++j) a[j] += a[(j + 7) % 128];
  _Pragma("unroll") for (int j = 0; j < 128; ++j) x[threadIdx.x + j * 512] = a[j];
}
"""


@pytest.mark.parametrize(
    ("registers", "expected"), [(64, []), (72, ["warning"]), (80, ["advice"]), (128, [])]
)
def test_a_cliff_that_halves_the_blocks_is_seen_from_further_off(
    registers, expected, cli, tmp_path
):
    source, launch = tmp_path / "k.cu", tmp_path / "launch.json"
    source.write_text(HUNGRY.replace("MOST", str(registers)), encoding="utf-8")
    facts = {"kernel": "k", "grid": [4096, 1, 1], "block": [512, 1, 1], "dynamic_shared": 0}
    launch.write_text(json.dumps({**facts, "args": ["ptr", 2]}), encoding="utf-8")
    run = cli("analyze", source, "--arch", "sm_90", "--launch", launch, "--json")
    (kernel,) = json.loads(run.out)["kernels"]
    assert kernel["resources"]["registers"] == registers
    assert [x["severity"] for x in kernel["findings"] if x["rule"] == "occupancy-cliff"] == expected
