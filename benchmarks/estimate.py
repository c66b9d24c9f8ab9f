"""The speed of `estimate`. Prints each figure; exits 1 on a miss.

Times are CPU seconds, from the parsed machine code to the finished summary. The target is three
times the kernel's compile time, or 2 seconds if that is more. Each kernel is held to the 2 seconds.
"""

import gc
import sys
import time
from pathlib import Path

from asmscope.analysis.estimates.kernel import Estimated
from asmscope.analysis.subject import Subject
from asmscope.core.gpus import require_gpu
from asmscope.core.selection import Selection
from asmscope.workflows.inputs import load

DUMPS = Path(__file__).resolve().parents[1] / "dumps"
TARGET = 2.0
CASES = [
    (f"{DUMPS}/gemm_exp-sm_90:{variant}", shape)
    for variant in ("triton", "cutile")
    for shape in ("1024x1024x1024", "8192x8192x1024")
] + [
    ("gemm_exp:triton", "65536x1024x65536"),
    ("gemm_exp:triton", "4096x65536x4096"),
    ("gemm_exp:cutile", "4096x65536x4096"),
    ("gemm_exp:triton", "128x4194304x128"),
    ("gemm_exp:cutile", "128x4194304x128"),
]


def main() -> int:
    gc.set_threshold(20_000)  # as the command does
    missed = False
    for input, shape in CASES:
        kernel = load(input, Selection("sm_90", shape)).variants[0].kernels[0]
        subject = Subject.of(kernel)
        assert subject.sass and subject.ptx
        before = time.process_time()
        Estimated(subject, require_gpu("H100")).summary()
        taken = time.process_time() - before
        missed |= taken > TARGET
        print(f"gemm_exp:{kernel.variant} at {shape}: {taken:.2f} s", "MISSED" * (taken > TARGET))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
