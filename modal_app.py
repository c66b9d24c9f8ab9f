"""`asmscope bench` on Modal's GPUs: `modal run modal_app.py --help`. See docs/modal.md.

Only the workload's own folder is uploaded if it and those below hold over 200 source files, and
data files never are. Each call records the GPU that answered, since Modal may serve H100 with an
H200. Launch overhead is measured for PyTorch, CUDA C++ and the Triton variants of built-in
workloads, if the user's compiler is the image's release; for cuTile, also only if its compiler
works beside PyTorch's CUDA packages.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TextIO

import modal

from asmscope import AsmscopeError, ToolError
from asmscope.build.workloads import is_workload
from asmscope.cli.output import emit, progress_bar
from asmscope.core.module import Bundle, Variant
from asmscope.core.selection import Selection, parse_assignments
from asmscope.core.text import printable
from asmscope.measure.method import Method
from asmscope.report.views.bench import bench_document
from asmscope.report.views.tune import document as tuning_document
from asmscope.store.timings import Record
from asmscope.workflows import remote
from asmscope.workflows import tune as tuning
from asmscope.workflows.bench import Cases

ROOT = Path(__file__).parent
# By default an image has the local Python, for which the pinned packages may have no wheels.
PYTHON = "3.12"
# As in constraints.txt, so that each launcher builds the code that is timed. Its pins of NVIDIA's
# wheels would clash with torch's. This torch asks for this Triton.
LAUNCHERS = ("triton==3.6.0", "cuda-tile==1.9.0")
TORCH = "torch==2.11.0"
FOLDERS = {"asmscope": "", "kernels": "/kernels", "grammars": "/grammars"}
# Modal makes a bare list of `main`'s parameters, and has no place for what they mean.
OPTIONS = """Time a workload or a dump on a rented GPU, as `asmscope bench` does on a local one.
Part several shapes, settings or experiments with spaces, inside quotes.

  --workload       A workload, a dump or a capture; WORKLOAD:VARIANT picks. Default: gemm_exp.
  --gpu            One of Modal's names, such as H100 or H200. Default: B200.
  --shapes         Such as "512x512x512 1024x1024x1024". Default: the workload's own.
  --settings       NAME=VALUE, for every build.
  --vary           NAME=V1,V2: experiments, one change at a time. With --tune, the grid.
  --warmup         Runs before the timed ones. Default: 10.
  --runs           Timed runs. Default: 100.
  --warm           Leave the L2 cache warm. By default it is flushed before each run.
  --no-end-to-end  Leave out the time of a call from Python, and so the launch overhead.
  --output         Save dumps and records here, not in ./dumps.
  --json           Print the result as JSON. All else goes to standard error.
  --tune           Search the grid for the fastest settings, as `asmscope tune` does.
"""


def with_asmscope(image: modal.Image) -> modal.Image:
    """Local files must come last. `add_local_python_source` would drop grammars and CUDA C++."""
    image = image.pip_install_from_pyproject(str(ROOT / "pyproject.toml"))
    for folder, inside in FOLDERS.items():
        image = image.add_local_dir(ROOT / folder, f"/root/asmscope{inside}", ignore=["**/*.pyc"])
    return image


def keep_stdout_for_json() -> TextIO | None:
    """Modal prints to standard output before and after `main`, and relays containers' logs there.

    So with --json, all that goes to standard error from the moment that this file is imported.
    """
    if not (modal.is_local() and {"run", "--json"} <= set(sys.argv)) or "--help" in sys.argv:
        return None
    sys.stdout.flush()
    kept = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)
    return kept


if modal.is_local() and "run" in sys.argv and not {"-h", "--help"}.isdisjoint(sys.argv):
    print(OPTIONS)
json_output = keep_stdout_for_json()
app = modal.App("asmscope")
base = modal.Image.debian_slim(python_version=PYTHON)
gpu_image = with_asmscope(base.pip_install(TORCH, *LAUNCHERS))
build_image = with_asmscope(base.pip_install_from_requirements(str(ROOT / "constraints.txt")))


@app.function(image=build_image, cpu=4, timeout=1200, max_containers=1)
def build(text: str, files: Mapping[str, bytes], cases: Cases, arch: str) -> Bundle:
    return remote.build_uploaded(text, files, cases, arch)


@app.function(image=gpu_image, gpu="B200", timeout=600, max_containers=3, scaledown_window=2)
def time_on_card(variants: Sequence[Variant], method: Method) -> list[Record]:
    return remote.time_on_card(variants, method)


@app.local_entrypoint()
def main(
    workload: str = "gemm_exp",
    gpu: str = "B200",
    shapes: str = "",
    settings: str = "",
    vary: str = "",
    warmup: int = 10,
    runs: int = 100,
    warm: bool = False,
    end_to_end: bool = True,
    output: str = "",
    json: bool = False,
    tune: bool = False,
) -> None:
    """See OPTIONS."""

    def time_there(cards: Sequence[Sequence[Variant]], method: Method) -> remote.Answers:
        on_gpu = time_on_card.with_options(gpu=gpu)
        return on_gpu.map(cards, kwargs={"method": method}, return_exceptions=True)

    form, folder = "json" if json else "terminal", Path(output) if output else None
    try:
        arch = remote.arch_of(gpu)
        method = Method(warmup, runs, "warm" if warm else "flushed", end_to_end=end_to_end)
        selection = Selection(settings=parse_assignments(settings.split(), "--settings"))
        cases = Cases(remote.shapes_in(shapes), selection, vary.split())
        if tune and is_workload(workload) and not remote.builds_here():
            raise ToolError("--tune builds its grid here, which needs Linux; or name a grid's dump")
        if tune:
            card = remote.rented_card(arch, time_there)
            with progress_bar() as progress:
                tuned = tuning.tune(workload, cases, method, folder, True, card, progress)
            with redirect_stdout(json_output or sys.stdout):
                emit(form, tuned, lambda: tuning_document(tuned))
            passed = tuned.passed
        else:
            if end_to_end and (warning := remote.other_compilers(workload, LAUNCHERS)):
                print(f"asmscope: {warning}", file=sys.stderr)
            with progress_bar() as progress:
                timed = remote.bench_remotely(
                    workload, cases, arch, method, build.remote, time_there, folder, progress
                )
            with redirect_stdout(json_output or sys.stdout):
                emit(form, timed, lambda: bench_document(timed))
            passed = timed.passed
    except (AsmscopeError, OSError, modal.Error) as error:
        print(f"asmscope: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    if not passed:
        sys.exit(1)
