"""The tuned GEMM+EXP against cuBLAS followed by exp, and the steps that led to it.

python benchmarks/tuned.py build FOLDER    # no GPU: writes two dumps for sm_90
asmscope bench FOLDER/gemm_exp-tuned FOLDER/gemm_exp-steps --no-end-to-end
python benchmarks/tuned.py report FOLDER   # of the latest run; `dumps` has the shipped one
"""

import sys
from pathlib import Path
from statistics import geometric_mean

from asmscope.analysis.timing.samples import median_us
from asmscope.build.builder import build, bundle_of
from asmscope.build.plan import Request
from asmscope.build.workloads import load_workload
from asmscope.core.problem import settings_text, shape_text
from asmscope.store.timings import Record, TimingStore
from asmscope.workflows.build import save_dump

LEAST_MEAN, LEAST_ANYWHERE = 1.15, 0.95
CASES = [
    {"b_layout": layout, "dtype": dtype}
    for layout in ("column", "row")
    for dtype in ("float32", "bfloat16")
]
COLUMN = {"b_layout": "column"}
THIN_TILES = {**COLUMN, "tile": "32x32x64", "stages": 4, "warps": 4}
SMALL_TILES = {**COLUMN, "tile": "64x64x32", "stages": 3, "warps": 4}
STEPS = {
    (8192, 8192, 1024): [
        (("triton", "torch"), COLUMN),
        (("triton_tuned",), {**SMALL_TILES, "known_k": False}),
        (("triton_tuned",), {**COLUMN, "known_k": False}),
        (("triton_tuned",), COLUMN),
    ],
    (32, 8192, 1024): [
        (("triton", "torch"), COLUMN),
        (("triton_tuned",), THIN_TILES),
        (("triton_tuned",), {**THIN_TILES, "split": 8}),
    ],
}


def write_dumps(folder: Path) -> None:
    file, rivals = load_workload("gemm_exp"), ("tuned", "triton_tuned", "cutile_tuned", "torch")
    dumps = {
        "tuned": [(shape, rivals, case) for shape in file.shapes for case in CASES],
        "steps": [(shape, *step) for shape, steps in STEPS.items() for step in steps],
    }
    for name, cases in dumps.items():
        requests = [Request(file, s, given, "sm_90", variants=names) for s, names, given in cases]
        save_dump(bundle_of(build(requests)), folder / f"gemm_exp-{name}", compress=True)


def latest_run(dump: Path) -> list[Record]:
    records = TimingStore([dump]).records()
    return [record for record in records if record.run.id == records[-1].run.id]


def report(folder: Path) -> int:
    for record in latest_run(folder / "gemm_exp-steps"):
        time = f"{median_us(record.samples_ns).value:8.1f} µs" if record.timed else record.status
        print(shape_text(record.shape), time, record.variant, settings_text(record.changed))
    records, missed = latest_run(folder / "gemm_exp-tuned"), False
    print(f"\nTimes as fast as cuBLAS then exp, on {records[0].run.gpu}")
    for case in CASES:
        times: dict[str, list[float]] = {}
        for record in records:
            if case.items() <= record.settings.items():
                time = median_us(record.samples_ns).value if record.timed else float("inf")
                times.setdefault(record.variant, []).append(time)
        print(settings_text(case), "torch µs", *(f"{time:.1f}" for time in times["torch"]))
        for variant in ("tuned", "triton_tuned", "cutile_tuned"):
            gains = [a / b for a, b in zip(times["torch"], times[variant], strict=True)]
            mean = geometric_mean(gains) if all(gains) else 0
            print(f"  {variant:13}", *(f"{gain:.2f}" for gain in gains), f"mean {mean:.3f}")
            missed |= variant == "tuned" and (mean < LEAST_MEAN or min(gains) < LEAST_ANYWHERE)
    return int(missed)


if __name__ == "__main__":
    action, folder = sys.argv[1:]
    sys.exit({"build": write_dumps, "report": report}[action](Path(folder)))
