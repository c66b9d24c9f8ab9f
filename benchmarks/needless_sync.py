"""Tries on a GPU the sync that `verify` calls needless.

    python benchmarks/needless_sync.py build FOLDER   # needs no GPU
    python benchmarks/needless_sync.py run FOLDER     # on an H100, with compute-sanitizer

Each kernel is assembled as it is, without the lines that can go together, and without them but with
one warp put to sleep wherever it synchronised. A control also lacks a barrier that is needed: its
results should be wrong. Exits 1 if a trimmed kernel is wrong, or has a race that it lacked before.
"""

import json
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from asmscope.core.module import Bundle
from asmscope.store.dump import read_dump, write_dump

CASES = [
    ("gemm_exp:triton", "1024x1024x1024"),
    ("gemm_exp:triton_tuned", "1024x1024x1024"),
    ("matmul:triton", "2048x2048x2048"),
    ("int8_gemm:triton", "2048x2048x2048"),
    ("attention:triton", "2x8x1024x64"),
]
SLEEP = (
    "{{ .reg .pred late; .reg .u32 warp; mov.u32 warp, %tid.x; shr.u32 warp, warp, 5;"
    " setp.eq.u32 late, warp, {}; @late nanosleep.u32 3000; }}"
)


def edited(variant, name, deleted, places=(), warp=0):
    from asmscope.build.standalone import assemble

    (kernel,) = variant.kernels  # a line may hold more than its sync
    lines = [
        (line.partition(";")[2] if number in deleted else line)
        + SLEEP.format(warp) * (number in places)
        for number, line in enumerate(kernel.module.ptx.split("\n"), 1)
    ]
    module = assemble(replace(kernel.module, ptx="\n".join(lines), cubin=None, sass=None))
    return replace(
        variant, name=name, kernels=(replace(kernel, module=module, variant=name),), calls=()
    )


def build(folder):
    from asmscope.analysis.subject import Subject
    from asmscope.analysis.sync.correctness import Checked
    from asmscope.analysis.sync.replayed import Replayed
    from asmscope.core.selection import Selection
    from asmscope.workflows.inputs import load

    for name, shape in CASES:
        (variant,) = load(name, Selection("sm_90", shape)).variants
        kernel = variant.kernels[0]
        sync, removable = Checked(Replayed(Subject.of(kernel)), None).needs()
        barriers = [each for each in sync if each.opcode == "bar.sync"]
        places, needed = {each.line for each in barriers}, [x.line for x in barriers if x.needed]
        forms = [edited(variant, "whole", ()), edited(variant, "trimmed", removable)]
        for warp in (0, 1, kernel.launch.warps - 1):
            forms.append(edited(variant, f"trimmed_late_{warp}", removable, places, warp))
        forms.append(edited(variant, "control", {*removable, needed[-1]}, places, 1))
        write_dump(Bundle(tuple(forms)), folder / name.replace(":", "-"), compress=True)
        print(f"{name} at {shape}: {len(removable)} of {len(sync)} can go: lines {removable}")


def races(dump, variant):
    job = dump.parent / f"{dump.name}-{variant.name}.pickle"
    job.write_bytes(pickle.dumps(variant.kernels))
    launch = "import sys; from asmscope.measure.nsight import launch_job; launch_job(sys.argv[1])"
    command = ["compute-sanitizer", "--tool", "racecheck", sys.executable, "-c", launch, str(job)]
    done = subprocess.run(command, capture_output=True, text=True)
    found = re.search(r"RACECHECK SUMMARY: (\d+) hazard", done.stdout)
    if found is None or done.returncode:
        sys.exit(f"racecheck did not finish: {(done.stdout + done.stderr)[-500:]}")
    return int(found[1])


def run(folder):
    dumps, failed = sorted(each for each in folder.iterdir() if each.is_dir()), False
    command = [
        sys.executable,
        "-m",
        "asmscope",
        "bench",
        *map(str, dumps),
        "--no-end-to-end",
        "--json",
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    for each in json.loads(done.stdout)["timings"]:
        print(each["workload"], each["shape"], each["variant"], each["status"], each["median_us"])
        failed |= each["variant"] != "control" and each["status"] != "ok"
    jobs = [(dump, x) for dump in dumps for x in read_dump(dump).variants if "late" not in x.name]
    with ThreadPoolExecutor(8) as pool:
        counts = dict(
            zip(
                [(d.name, x.name) for d, x in jobs],
                pool.map(lambda job: races(*job), jobs),
                strict=True,
            )
        )
    for (name, variant), count in counts.items():
        print(name, variant, f"racecheck: {count} hazards")
        failed |= variant == "trimmed" and count > counts[name, "whole"]
    return int(failed)


if __name__ == "__main__":
    sys.exit({"build": build, "run": run}[sys.argv[1]](Path(sys.argv[2])))
