import json
import subprocess
import sys
from pathlib import Path

import pytest

from asmscope.build import jobs
from asmscope.build.builder import build, build_workload, bundle_of
from asmscope.build.plan import plan
from asmscope.build.workloads import load_workload
from asmscope.core.cubin import Cubin, code_hash
from asmscope.core.errors import CompileError, InputError
from asmscope.core.launch import NULL, Buffer
from asmscope.core.selection import Selection
from asmscope.core.tensor_map import TensorMap
from asmscope.store.dump import read_dump

pytestmark = pytest.mark.compilers

FORMS = str(Path(__file__).with_name("launch_forms") / "workload.py")
HOPPER = Selection(arch="sm_90")

# Triton's public compiler, told by hand what a launch with these arguments tells it.
BY_HAND = """
import sys, triton
from triton.backends.compiler import GPUTarget
from kernel import scale
signature = dict(x="*fp32", y="*fp32", n="i32", factor="fp32", BLOCK="constexpr")
for name, aligned in (("specialised", (0, 1, 2)), ("plain", ())):
    facts = {(index,): [["tt.divisibility", 16]] for index in aligned}
    source = triton.compiler.ASTSource(scale, signature, {"BLOCK": 512}, facts)
    open(name, "wb").write(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"])
"""


def named(args):
    return tuple(getattr(each, "tensor", each) for each in args)


def kernel_of(text, selection=HOPPER):
    return build_workload(text, selection).variants[0].kernels[0]


@pytest.fixture
def compiled(monkeypatch, empty_cache):
    """Gathers the request of every compilation."""
    requests, run_all = [], jobs.run_all

    def watched(work, *rest):
        requests.extend(request for _, request in work.values())
        return run_all(work, *rest)

    monkeypatch.setattr(jobs, "run_all", watched)
    return requests


def test_the_code_is_what_tritons_own_compiler_makes(project, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(project.folder / "triton-cache"))
    requests = plan(
        load_workload(project.workload),
        Selection("sm_90", settings={"block": 512}),
        vary=["specialise=0"],
    )
    ours = [code_hash(built.variant.kernels[0]) for built in build(requests)]
    assert not (project.folder / "triton-cache").exists()
    subprocess.run([sys.executable, "-c", BY_HAND], cwd=project.folder, check=True)
    cubins = [(project.folder / name).read_bytes() for name in ("specialised", "plain")]
    assert ours == [Cubin(cubin, "by hand").code_hash("scale") for cubin in cubins]
    assert ours[0] != ours[1]


def test_shapes_that_specialise_alike_share_a_build(project, compiled):
    shapes = [(1024,), (4096,), (1000,), (1001,), (1,), (2**31,)]
    kernels = [
        b.variant.kernels[0] for b in build(plan(load_workload(project.workload), HOPPER, shapes))
    ]
    assert len(compiled) == 4
    assert kernels[0].module is kernels[1].module
    facts = [kernel.module.build.assumptions.get("n") for kernel in kernels]
    assert facts == ["multiple of 16", "multiple of 16", None, None, "= 1", "multiple of 16"]
    x, y = (Buffer(name, 0, 4004, "float32", (1001,), (1,)) for name in "xy")
    assert kernels[3].launch.args == (x, y, 1001, 2.0, NULL, NULL)
    assert named(kernels[4].launch.args[:3]) == ("x", "y", 2.0)
    assert kernels[3].launch.grid == (8, 1, 1)


def test_nothing_stale_is_served(project, compiled, monkeypatch):
    (project.folder / "shift.txt").write_text("2.5")
    by = "float(open('shift.txt').read()) + float(os.getenv('EXTRA_SHIFT', 0))"
    head = f"import os, triton.language as tl\nBY = tl.constexpr({by})\n"
    changes = [
        lambda: project.edit("helper.py", "@", f"{head}@"),
        lambda: project.edit("kernel.py", "value * factor", "value / factor"),
        lambda: project.edit("helper.py", "1.5", "BY"),
        lambda: project.edit("shift.txt", "2.5", "3.5"),
        lambda: monkeypatch.setenv("EXTRA_SHIFT", "4"),
        lambda: monkeypatch.setenv("DISABLE_PTXAS_OPT", "1"),
    ]
    hashes = set()
    for count, change in enumerate(changes, 1):
        change()
        hashes |= {code_hash(kernel_of(project.workload)) for _ in ("cold", "repeat")}
        assert len(hashes) == len(compiled) == count


def test_a_file_outside_the_folder_counts_and_so_does_its_absence(project, compiled):
    head = (
        "import pathlib, triton.language as tl\n"
        "FILE = pathlib.Path(__file__).resolve().parents[1] / 'shift.txt'\n"
        "BY = tl.constexpr(float(FILE.read_text()) if FILE.exists() else 0.5)\n"
    )
    project.edit("helper.py", "@", f"{head}@")
    project.edit("helper.py", "1.5", "BY")
    hashes = {code_hash(kernel_of(project.workload))}
    for shift in ("2.5", "3.5"):
        (project.folder.parent / "shift.txt").write_text(shift)
        hashes |= {code_hash(kernel_of(project.workload)) for _ in ("cold", "repeat")}
    assert len(hashes) == len(compiled) == 3


def test_a_repeat_neither_imports_nor_starts_a_compiler():
    build_workload("gemm_exp", HOPPER)
    script = """if True:
        import subprocess, sys
        from asmscope.build.builder import Selection, build_workload
        subprocess.Popen = None
        build_workload("gemm_exp", Selection("sm_90"))
        assert not {"triton", "cuda.tile"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_another_folder_gives_the_same_bytes(new_project, monkeypatch):
    modules = []
    for project in map(new_project, ("short", "a much longer name")):
        monkeypatch.setenv("ASMSCOPE_CACHE", str(project.folder / "cache"))
        modules.append(kernel_of(project.workload).module)
    assert vars(modules[0]) == vars(modules[1])
    assert sorted(modules[0].sources) == ["helper.py", "kernel.py"]
    assert '"triton/language/standard.py"' in modules[0].ptx
    assert b"site-packages" not in modules[0].cubin
    assert "registers" in modules[0].build.log


def test_each_mistake_has_its_place_and_costs_only_its_own_request(new_project):
    mistakes = [
        ("work.py", "N, scale]", "N]", InputError, "work.py:4: scale takes 4 run-time arguments"),
        ("work.py", '"BLOCK"', '"TILE"', InputError, "work.py:4: scale has no parameter TILE"),
        ("work.py", '{"BLOCK": block}', "{}", InputError, "scale needs BLOCK in `constants`"),
        ("work.py", "block})", 'block, "n": 1})', InputError, "n is a run-time parameter"),
        ("work.py", "block})", 'block}, options={"warps": 1})', InputError, "argument warps"),
        ("work.py", 'function="scale"', 'function="s"', InputError, "has no function s"),
        ("kernel.py", "@triton.jit\n", "", InputError, "not a @triton.jit function"),
        ("kernel.py", "def scale(", "def scale((", CompileError, "kernel.py:5: "),
        ("kernel.py", "tl.sum(", "tl.summ(", CompileError, "kernel.py:8: "),
        ("helper.py", "+ 1.5", "+ missing", CompileError, "helper.py:4: "),
        ("helper.py", "import triton", "import absent", CompileError, "helper.py:1: "),
        ("helper.py", "import triton", "import os; os.abort()", CompileError, "crashed"),
        ("helper.py", "1.5", "9.5", type(None), "None"),
    ]
    requests = []
    for number, (name, old, new, _, _) in enumerate(mistakes):
        project = new_project(str(number))
        project.edit(name, old, new)
        requests += plan(load_workload(project.workload), HOPPER)
    results = build(requests)
    for built, (*_, kind, message) in zip(results, mistakes, strict=True):
        assert type(built.error) is kind
        assert message in str(built.error)
        assert "\n" not in str(built.error)
    assert len(bundle_of(results, keep_going=True).failures) == len(mistakes) - 1


@pytest.fixture(scope="module")
def forms():
    file = load_workload(FORMS)
    variants = bundle_of(build(plan(file, HOPPER, file.shapes))).variants
    return {(v.name, v.problem.shape_label): v for v in variants}


def test_a_host_descriptor_is_a_map_then_its_shape_and_strides(forms):
    args = forms["host_descriptors", "128x256"].kernels[0].launch.args
    assert args[0] == TensorMap("a", (64, 64), 128, "float16", (128, 64), (128,), size=16384)
    assert args[5] == TensorMap("b", (64, 64), 128, "float16", (256, 64), (128,), size=32768)
    assert named(args[:12]) == ("a", 128, 64, 64, 1, "b", 256, 64, 64, 1, "c", 256)


def test_with_no_tma_a_descriptor_is_taken_apart():
    args = kernel_of(f"{FORMS}:host_descriptors", Selection("sm_80")).launch.args
    assert named(args[:5]) == ("a", 128, 64, 64, 1)


def test_descriptors_made_on_the_device_get_scratch_for_each_block(forms):
    variant = forms["device_descriptors", "128x256"]
    (scratch,) = (tensor for tensor in variant.problem.tensors if tensor.role == "scratch")
    assert scratch.nbytes == 8 * 2 * 128
    assert Buffer(scratch.name, 0, 2048, "uint8", (2048,), (1,)) in variant.kernels[0].launch.args
    assert variant.problem == forms["cuda", "128x256"].problem


def test_a_triton_cluster_widens_the_grid_and_scalars_follow_the_signature(forms):
    launch = forms["cluster", "128x256"].kernels[0].launch
    assert (launch.grid, launch.cluster) == ((4, 4, 1), (2, 1, 1))
    assert repr(launch.args[3:6]) == "(256, 1.0, 0.0)"


def test_a_size_that_cutile_builds_in_is_not_shared_with_another(forms):
    for shape, width in (("128x256", 256), ("256x512", 512)):
        (kernel,) = forms["static_shape", shape].kernels
        assert f"sizes (16n, {width})" in kernel.module.build.assumptions["C"]
        assert kernel.launch.self_sizing
        assert named(kernel.launch.args[5:10]) == ("b", 64, width, 1, 64)


def test_a_cuda_template_is_launched_under_its_symbol(forms):
    variant = forms["cuda", "128x256"]
    launch = variant.kernels[0].launch
    assert launch.kernel.startswith("_ZN4demo7productI6__half")
    assert (launch.block, repr(launch.args[3:])) == ((64, 1, 1), "(256, 1.0)")
    assert Path(variant.calls[0].source).is_file()


def test_an_experiment_keeps_what_built_and_exits_1(cli, project, tmp_path):
    arguments = ("build", project.workload, "-o", tmp_path / "dump", "--json")
    run = cli(*arguments, "--vary", "block=256,100")
    result = json.loads(run.out)
    assert (run.status, len(result["kernels"]), len(result["failures"])) == (1, 4, 2)
    assert all("EXIT" in v.kernels[0].module.sass for v in read_dump(tmp_path / "dump").variants)
    run = cli(*arguments, "--set", "block=100")
    assert run.status == 2
    assert "kernel.py:6: cannot build scale:one: arange's range" in run.err
    assert len(read_dump(tmp_path / "dump").variants) == 4


def test_a_launch_has_tritons_flags_and_the_whole_size_of_a_viewed_tensor(project):
    assert not kernel_of(project.workload).launch.cooperative
    project.edit("work.py", "args=[x,", 'args=[Tensor("x", "float32", (16,)),')
    flags = 'options={"launch_cooperative_grid": True, "launch_pdl": True}, constants='
    project.edit("work.py", "constants=", flags)
    launch = kernel_of(project.workload).launch
    assert (launch.cooperative, launch.programmatic, launch.args[0].size) == (True, True, 4096)
