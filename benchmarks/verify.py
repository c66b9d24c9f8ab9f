"""The speed targets of `verify`. Prints each figure; exits 1 on a miss.

Times are CPU seconds, from the parsed code to the result. Needs Linux, for the compilers.
"""

import os
import resource
import sys
import tempfile
import time

from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.correctness import Checked
from asmscope.analysis.sync.replayed import Replayed
from asmscope.core.selection import Selection
from asmscope.verify.verifier import MOST_KINDS
from asmscope.workflows.inputs import load

CASES = [
    ("gemm_exp:triton", "sm_90", "1024x1024x1024"),
    ("gemm_exp:triton", "sm_100", "8192x8192x1024"),
    ("gemm_exp:cutile", "sm_100", "8192x8192x1024"),
    ("gemm_exp:triton_tuned", "sm_90", "2048x2048x2048"),
    ("attention:triton", "sm_90", "2x8x1024x64"),
    ("matmul:cuda", "sm_90", "1024x1024x1024"),
]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(job):
    before = cpu_seconds()
    result = job()
    return result, cpu_seconds() - before


def checked(kernel) -> tuple[Checked, float]:
    subject = Subject.of(kernel)
    assert subject.ptx and subject.sass  # reading and disassembly are apart
    return timed(lambda: Checked(Replayed(subject), MOST_KINDS))


def built(name: str, arch: str, shape: str):
    return load(name, Selection(arch, shape)).variants[0].kernels[-1]


def main() -> int:
    figures = []
    for name, arch, shape in CASES:
        kernel, compile_time = timed(lambda case=(name, arch, shape): built(*case))
        check, verdict_time = checked(kernel)
        _, needs_time = timed(check.needs)
        allowed, case = max(3 * compile_time, 2), f"{name} {arch} {shape}"
        print(
            f"{case}: build {compile_time:.1f}, verdict {verdict_time:.1f}, needs {needs_time:.1f}"
        )
        figures.append((f"{case}: verdict over its allowance", verdict_time / allowed, 1))
        figures.append((f"{case}: needs over that allowance", needs_time / allowed, 5))
    short, long = (
        checked(built("gemm_exp:triton", "sm_90", f"64x{k}x64"))[1] for k in (4096, 16384)
    )
    figures.append(("four times the passes", long / short, 4))
    for name, figure, most in figures:
        print(f"{name:70} {figure:6.2f}  at most {most} {'ok' if figure <= most else 'MISSED'}")
    return int(any(figure > most for _, figure, most in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ASMSCOPE_CACHE"] = cache
        sys.exit(main())
