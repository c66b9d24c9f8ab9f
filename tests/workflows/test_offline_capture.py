import json
import struct
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import scripted_gpu
from zoo import DATA

from asmscope.core.launch import NULL, Buffer, Member, Struct
from asmscope.core.tensor_map import TensorMap
from asmscope.measure.method import Method
from asmscope.store.dump import read_dump
from asmscope.workflows.bench import Cases
from asmscope.workflows.capture import read_summary
from asmscope.workflows.remote import bench_remotely, time_on_card

PROGRAMS = DATA.parent / "programs"
UNCHANGED = PROGRAMS / "unchanged"


@pytest.fixture
def capture(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("CUDA_TILE_CACHE_DIR", str(tmp_path / "cutile"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, options=("--offline", "--gpu", "H100"), status=0, out="out"):
        done = cli("capture", "-o", out, *options, "--", sys.executable, *arguments)
        assert done.status == status, done.err
        run.report = " ".join(done.err.split())
        return read_summary(tmp_path / out)

    return run


def launches(kernel, out="out"):
    (module,) = read_dump(Path(out, kernel.dump)).modules
    return module.launches


def lines_of(result, program, use):
    lines = program.read_text().splitlines()
    places = (each.place for each in result.offline.made_up if each.use == use)
    return [lines[int(place.rpartition(":")[2]) - 1].strip() for place in places]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--offline"], "such as --gpu H100"),
        (["--gpu", "H100"], "go with --offline"),
        (["--offline", "--gpu", "H1000"], "unknown GPU"),
        (["--offline", "--arch", "sm_9"], "unknown architecture"),
        (["--offline", "--gpu", "H100", "--arch", "sm_100"], "is sm_90, not sm_100"),
        (["--offline", "--gpu", "H100", "--timeline"], "needs a real GPU"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(cli, tmp_path, options, message):
    done = cli("capture", "-o", tmp_path / "out", *options, "--", sys.executable, "-c", "")
    assert (done.status, message in done.err) == (2, True)
    assert not (tmp_path / "out").exists()


NO_TORCH = """
import triton, triton.language as tl
class Array:
    dtype = "torch.float32"
    def data_ptr(self):
        return 4096
@triton.autotune([triton.Config({"N": n}) for n in (64, 128)], key=["n"], cache_results=True)
@triton.jit
def fill(x, n, N: tl.constexpr):
    tl.store(x + tl.program_id(0) * N + tl.arange(0, N), n)
fill[lambda meta: (256 // meta["N"],)](Array(), 256)
raise ValueError("the end")
"""


@pytest.mark.compilers
def test_no_configuration_wins_and_a_failure_keeps_what_was_launched(capture, tmp_path):
    (tmp_path / "p.py").write_text(NO_TORCH)
    result = capture("p.py", options=("--offline", "--arch", "sm_100"), status=1)
    assert {
        (k.arch, k.autotuning, k.launch_count, k.settings["N"], k.launches[0].grid)
        for k in result.kernels
    } == {("sm_100a", "candidate", 0, 64, (4, 1, 1)), ("sm_100a", "candidate", 0, 128, (2, 1, 1))}
    assert "stopped at p.py:12, with ValueError: the end" in capture.report
    assert "mean nothing" in capture.report
    assert not list(tmp_path.glob("triton/*/*.autotune.json"))


@pytest.mark.torch
def test_views_are_honest_and_made_up_values_are_reported(capture):
    program = UNCHANGED / "pointwise.py"
    result = capture(program)
    (kernel,) = result.kernels
    first, second = launches(kernel)
    view = {"size": 512 * 256 * 4, "dtype": "float32", "shape": (512, 100), "strides": (256, 1)}
    floor = Struct((Member(0, struct.pack("<f", float("-inf"))),))
    views = Buffer("source", 4, **view), Buffer("source", 512, **view)
    assert first.args == (*views, 512, 100, 256, floor, NULL, NULL)
    assert (first.grid, second.grid) == ((132, 1, 1), (kernel.registers, 1, 1))
    assert lines_of(result, program, "branch") == ["if right.sum() > 1e9:"]
    assert len(lines_of(result, program, "check")) >= 2
    assert not any("lengths" in line for line in lines_of(result, program, "read"))


@pytest.mark.torch
def test_a_huge_product_costs_no_memory_and_can_be_timed(capture, cli, monkeypatch, tmp_path):
    peak = "import resource; assert resource.getrusage(0).ru_maxrss < 1 << 20"  # KiB
    run = f"import runpy; runpy.run_path({str(UNCHANGED / 'tuned_matmul.py')!r}); {peak}"
    kernels = capture("-c", run).kernels
    tuned = {k.settings["num_stages"]: k for k in kernels if k.name == "on_the_host"}
    assert "shared memory" in tuned[9].refusal
    size, shape = 2 << 30, (32768, 32768)
    a, *sizes, b = launches(tuned[3])[0].args[:6]
    assert a == TensorMap("a", (128, 64), 128, "bfloat16", shape, (65536,), size=size)
    assert (sizes, b.tensor, b.box) == ([*shape, 32768, 1], "b", (64, 64))
    (on_device,) = (k for k in kernels if k.name == "on_the_device")
    assert launches(on_device)[0].args[3] == Buffer("global_scratch", size=64 * 3 * 128)

    scripted_gpu.install(monkeypatch)
    timings = json.loads(cli("bench", "out", "--json").out)["timings"]
    assert {(each["variant"], each["status"]) for each in timings} == {
        (name, "unchecked")
        for name in (on_device.dump, "TILE=128 num_stages=3", "TILE=64 num_stages=2")
    }
    assert "Scripted" in cli("analyze", f"out/{on_device.dump}", "--json").out

    calls = []

    def time_there(cards, method):
        calls.extend(cards)
        return [time_on_card(card, method) for card in cards]

    rented = bench_remotely("out", Cases(), "sm_90", Method(), None, time_there)
    assert (len(calls), [each.status for each in rented.timings]) == (1, ["unchecked"] * 3)


@pytest.mark.torch
def test_gluon_under_pytest(capture):
    (kernel,) = capture("-m", "pytest", "-pno:cacheprovider", UNCHANGED / "gluon_copy.py").kernels
    source, target = (each for each in launches(kernel)[0].args if isinstance(each, TensorMap))
    assert (source.tensor, source.offset, source.box) == ("source", 0, (64, 32))
    assert (target.tensor, target.offset) == ("source", 256 * 32 * 4)


@pytest.mark.torch
def test_training_reaches_the_backward_pass_in_autocasts_type(capture):
    (kernel,) = capture(UNCHANGED / "training.py").kernels
    buffers = {tuple(each.tensor for each in launch.args[:3]) for launch in launches(kernel)}
    assert (kernel.launch_count, buffers) == (6, {("x", "x", "out"), ("x", "y", "out")})
    assert launches(kernel)[0].args[0].dtype == "bfloat16"


@pytest.mark.torch
def test_torch_compile_and_the_code_that_it_saved(capture, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_COMPILE_DEBUG", "1")
    whole = capture(UNCHANGED / "compiled.py").kernels
    assert any("backward" in kernel.name for kernel in whole)
    assert not (tmp_path / "inductor").exists()  # where a real run would find made-up choices
    (saved,) = tmp_path.glob("torch_compile_debug/*/*/*forward*/output_code.py")
    alone = capture(saved, out="alone").kernels
    assert set() < {k.code_hash for k in alone} < {k.code_hash for k in whole}


@pytest.mark.torch
def test_operators_agree_with_the_cpu(capture):
    assert capture(PROGRAMS / "operators_offline.py").notes == []


@pytest.mark.compilers
def test_cutile_needs_no_driver(capture, tmp_path):
    text = (PROGRAMS / "cutile_without_a_gpu.py").read_text()
    (tmp_path / "p.py").write_text("import sys\n" + text[text.index("import cuda.tile") :])
    kernels = capture("p.py", "tune").kernels
    assert sorted((k.autotuning or "", k.launches[0].grid[0]) for k in kernels) == [
        ("", 8),
        ("candidate", 2),
        ("candidate", 4),
    ]


@pytest.mark.torch
@pytest.mark.skipif(not find_spec("cutlass"), reason="needs CuTe DSL")
def test_cute_dsl_runs_its_host_code(capture):
    (kernel,) = capture(UNCHANGED / "cute_scale.py").kernels
    (launch,) = launches(kernel)
    assert (kernel.compiler, launch.grid, launch.block) == ("cute", (8, 1, 1), (128, 1, 1))
    assert (launch.args[0].size, launch.args[0].offset, launch.args[1]) == (8192, 4096, 0.5)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["pointwise", "tuned_matmul", "gluon_copy", "training", "compiled"]
)
def test_it_equals_a_capture_on_the_real_gpu(capture, name):
    code = "import torch; print(torch.cuda.get_device_name())"
    gpu = subprocess.check_output([sys.executable, "-c", code], text=True).strip()

    def seen(out, *options):
        kernels = capture(UNCHANGED / f"{name}.py", options=options, out=out).kernels
        return {kernel.code_hash: set(launches(kernel, out)) for kernel in kernels}

    assert seen("offline", "--offline", "--gpu", gpu) == seen("real") != {}


PHILOX = """
import torch
torch.manual_seed(7)
own = torch.cuda.default_generators[0]
state = own.get_state()
seed, offset = state.view(torch.int64)
assert (seed, offset) == (7, 0)
offset += 4
own.set_state(state)
with torch.random.fork_rng():
    assert torch.rand(4, device="cuda").shape == (4,)
"""


@pytest.mark.torch
def test_the_gpus_generator_has_a_seed_and_an_offset(capture):
    assert capture("-c", PHILOX).exit_status == 0


def test_a_program_that_crashed_is_said_to(capture):
    result = capture("-c", "import os; os.kill(os.getpid(), 9)", status=137)
    assert "status 137 (Killed" in result.notes[0]


UNLOADING = """
import ctypes, sys
import cuda.tile
pointer = sys.modules["cuda.tile._load_libcuda"].cuGetProcAddress_v2_ptrptr
Find = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p))
found, events = ctypes.c_void_p(), []
Find(ctypes.c_void_p.from_address(pointer).value)(b"cuLibraryUnload", found)
unload = ctypes.CFUNCTYPE(ctypes.c_int)(found.value)
sys.setprofile(lambda frame, event, argument: events.append(event))
status = unload()
sys.setprofile(None)
assert status == 0 and "call" not in events
"""


@pytest.mark.compilers
def test_unloading_a_cutile_kernel_runs_no_python_which_may_have_ended(capture):
    assert capture("-c", UNLOADING).exit_status == 0
