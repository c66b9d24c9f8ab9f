"""The entry point with the real client: in this process, and then as `modal run`."""

import importlib
import json
import os
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import pytest
import scripted_gpu

from asmscope.store.dump import read_dump
from asmscope.store.timings import TimingStore
from asmscope.workflows import remote

modal = pytest.importorskip("modal")
serialization = importlib.import_module("modal._serialization")

stand_in = importlib.import_module("modal_stand_in")

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = Path(str(resources.files("asmscope.dumps")))

pytestmark = pytest.mark.filterwarnings("ignore:.*executing locally")


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    """No test can reach Modal itself, or the account of whoever runs it."""
    with stand_in.serving(service := stand_in.StandIn(tmp_path / "containers")) as address:
        for name in [name for name in os.environ if name.startswith("MODAL_")]:
            monkeypatch.delenv(name)
        settings = {"SERVER_URL": address, "CONFIG_PATH": str(tmp_path / "no-config.toml")}
        settings |= {"TOKEN_ID": "ak-test", "TOKEN_SECRET": "as-test", "DISABLE_API_PROXY": "1"}
        for name, value in settings.items():
            monkeypatch.setenv(f"MODAL_{name}", value)
        yield service


def sent(value):
    return serialization.deserialize(serialization.serialize(value), None)


@pytest.fixture
def app(monkeypatch, tmp_path):
    """The module, with `calls` listing the shapes that each GPU call was sent."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)
    scripted_gpu.install(monkeypatch)
    module = importlib.import_module("modal_app")
    timer, builder = module.time_on_card, module.build
    seen = SimpleNamespace(main=module.main, calls=[], gpus=[], failing=None)

    def fan_out(cards, kwargs, return_exceptions):
        for card in cards:
            seen.calls.append({variant.problem.shape_label for variant in card})
            lost = return_exceptions and seen.failing in seen.calls[-1]
            yield (
                TimeoutError("timed out") if lost else sent(timer.local(sent(card), **sent(kwargs)))
            )

    def with_options(**options):
        timer.with_options(**options)  # the real client must accept them
        seen.gpus.append(options["gpu"])
        return SimpleNamespace(map=fan_out)

    monkeypatch.setattr(module, "time_on_card", SimpleNamespace(with_options=with_options))
    building = SimpleNamespace(remote=lambda *arguments: sent(builder.local(*sent(arguments))))
    monkeypatch.setattr(module, "build", building)
    return seen


def test_a_dump_fans_out_and_a_lost_call_loses_no_other(app, capsys):
    app.failing = "1024x1024x1024"
    options = {"shapes": "512x512x512 1024x1024x1024,32x8192x1024", "end_to_end": False}
    with pytest.raises(SystemExit, match="1"):
        app.main(str(SHIPPED / "gemm_exp-sm_90"), "H100", output="dumps", json=True, **options)
    result = json.loads(capsys.readouterr().out)
    assert (app.gpus, len(app.calls), len(result["runs"])) == (["H100"], 3, 2)
    assert result["failures"] == ["1024x1024x1024: timed out"]
    assert len(TimingStore([Path("dumps")]).records()) == 6


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"gpu": "H10O"}, "did you mean H100?"),
        ({"gpu": "B200+"}, "a B200 or a B300"),
        ({"gpu": "B200:8"}, "has no 'B200:8'"),
        ({"shapes": "512x512"}, "needs M x K x N"),
        ({"vary": "epx=off"}, "did you mean exp?"),
        ({"workload": str(SHIPPED / "gemm_exp-sm_90")}, "but the GPU is sm_100"),
        (
            {"workload": "gemm_exp:torch", "shapes": " ".join(f"{n}x{n}x1" for n in range(1, 26))},
            "25",
        ),
    ],
)
def test_a_mistake_is_caught_before_any_gpu_is_rented(app, capsys, options, complaint):
    with pytest.raises(SystemExit, match="2"):
        app.main(**options)
    assert complaint in capsys.readouterr().err
    assert app.calls == []


@pytest.mark.compilers
def test_a_grid_is_screened_in_one_call_and_confirmed_in_another(app, capsys):
    options = {"shapes": "256x256x256", "vary": "stages=2,4", "output": "grid", "json": True}
    app.failing = "256x256x256"
    with pytest.raises(SystemExit, match="2"):
        app.main("gemm_exp:triton", "H200", tune=True, **options)
    assert "run it again to resume" in capsys.readouterr().err
    app.failing = None
    app.main("gemm_exp:triton", "H200", tune=True, **options)
    (search,) = json.loads(capsys.readouterr().out)["searches"]
    assert (search["state"], len(search["candidates"]), len(app.calls)) == ("finished", 3, 3)


def test_experiments_stay_on_the_card_of_their_base_case():
    variants = read_dump(SHIPPED / "gemm_exp-experiments-sm_90").variants
    cards = remote.split_among_cards(variants)
    assert [{variant.problem.shape["M"] for variant in card} for card in cards] == [{8192}, {32}]


def test_modals_own_command_line_takes_the_options():
    command = [sys.executable, "-m", "modal", "run", "modal_app.py", "--help"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    described, _, listed = said.partition("Usage:")
    options = set(re.findall(r"^  --([\w-]+)", listed, re.MULTILINE)) - {"profile"}
    assert {"workload", "gpu", "shapes", "vary"} <= options
    assert options == set(re.findall(r"^  --(?:no-)?([\w-]+)  +\w", described, re.MULTILINE))


def test_the_gpus_image_has_the_pinned_launchers_and_others_get_a_warning(app, monkeypatch, capsys):
    launchers = sys.modules["modal_app"].LAUNCHERS
    assert set(launchers) <= set((ROOT / "constraints.txt").read_text().split())
    monkeypatch.setattr(remote, "builds_here", lambda: True)
    monkeypatch.setattr(remote, "installed_version", {"triton": "3.9.0", "cuda-tile": "1.9.0"}.get)
    app.main("gemm_exp:torch", "H100", "512x512x512")
    assert "triton is 3.9.0 here and 3.6.0 there, so" in capsys.readouterr().err


# As on a Mac, no compiler can be imported and nothing can be built.
ON_A_MAC = """
import runpy, sys
from asmscope.workflows import remote
sys.modules["triton"] = None
remote.builds_here = lambda: False
runpy.run_module("modal", run_name="__main__")
"""
ONE_FILE = """
import triton, triton.language as tl
from asmscope import *
from parts.sizes import BLOCK
@triton.jit
def copy(x, y, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(y + at, tl.load(x + at))
def case(N):
    x, y = Tensor("x", "float32", (N,)), Tensor("y", "float32", (N,), role="output")
    call = Triton(source="w.py", function="copy", grid=(1,), args=[x, y], constants={"N": BLOCK})
    return Case(tensors=[x, y], reference="y = x", tolerance=Tolerance(0), variants={"v": call})
workload = Workload(name="copy", case=case, shapes=[(128,)])
"""


def modal_run(folder, *options, start=("-m", "modal")):
    command = [sys.executable, *start, "run", ROOT / "modal_app.py", *options]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=300, check=False
    )


@pytest.mark.compilers
@pytest.mark.parametrize(
    ("gpu", "variants"),
    [("B200", "triton cutile torch"), ("B300", "triton cutile torch"), ("T4", "triton torch")],
)
def test_modal_run_times_the_default_workload_and_prints_only_json(
    service, tmp_path, gpu, variants
):
    chosen = [] if gpu == "B200" else ["--gpu", gpu]
    done = modal_run(tmp_path, *chosen, "--shapes", "512x512x512 1024x1024x1024", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [each["variant"] for each in json.loads(done.stdout)["timings"]] == variants.split() * 2
    assert "a library that talks on standard output" in done.stderr
    assert ("left out cutile" in done.stderr) == (gpu == "T4")
    assert service.ran == [("time_on_card", gpu)] * 2
    assert len(TimingStore([tmp_path / "dumps"]).records()) == 2 * len(variants.split())
    assert {*re.findall(r"FROM python:(\d+\.\d+)", "\n".join(service.images))} == {"3.12"}


@pytest.mark.compilers
def test_on_a_mac_a_workload_that_imports_triton_runs_only_in_the_container(service, tmp_path):
    (tmp_path / "mine/parts").mkdir(parents=True)
    (tmp_path / "mine/parts/sizes.py").write_text("BLOCK = 128")
    (tmp_path / "mine/w.py").write_text(ONE_FILE)
    options = ("--workload", "mine/w.py:v", "--gpu", "H100")
    done = modal_run(tmp_path, *options, start=("-c", ON_A_MAC))
    assert done.returncode == 0, done.stdout + done.stderr
    assert service.ran == [("build", ""), ("time_on_card", "H100")]
    (dump,) = (tmp_path / "dumps").iterdir()
    assert "STG" in read_dump(dump).variants[0].kernels[0].module.sass
    assert [record.variant for record in TimingStore([dump]).records()] == ["v"]

    (tmp_path / "mine/parts/sizes.py").write_text("BLOCK = 100")
    done = modal_run(tmp_path, *options, start=("-c", ON_A_MAC))
    assert done.returncode == 2
    assert "asmscope: w.py:7: cannot build copy:v: arange's range" in done.stderr
    assert service.ran[2:] == [("build", "")]
