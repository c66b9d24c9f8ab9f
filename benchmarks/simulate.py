"""The simulator's speed, memory and sampling targets. Prints each figure; exits 1 on a miss.

Times are CPU seconds, the least of a few runs. A simulation is timed from the texts of the PTX and
of the SASS to the finished summary, so disassembly is apart. Needs Linux, for Triton.
"""

import os
import resource
import runpy
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget

from asmscope.analysis.kernel.executed import simulate_subject
from asmscope.analysis.kernel.executed_results import Sums
from asmscope.analysis.subject import subjects_of
from asmscope.core.launch import Buffer, Launch
from asmscope.core.module import Kernel, Module
from asmscope.core.selection import Selection
from asmscope.sources.disassemble import disassemble
from asmscope.workflows.inputs import load

ROOT = Path(__file__).resolve().parents[1]
RUNS = 3
POINTER = Buffer()
ALWAYS_ALLOWED = 2  # seconds, where twice the compile is less
SHAPES = ("256x1024x256", "8192x8192x1024", "16384x16384x16384", "16384x131072x16384")


def cpu_seconds() -> float:
    """Children count too: Triton runs ptxas as one."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least_time(job) -> float:
    times = []
    for _ in range(RUNS):
        before = cpu_seconds()
        job()
        times.append(cpu_seconds() - before)
    return min(times)


def disassembled(kernel: Kernel) -> Kernel:
    return replace(kernel, module=replace(kernel.module, sass=disassemble(kernel.module)))


def built(variant: str, shape: str) -> Kernel:
    return disassembled(
        load(f"gemm_exp:{variant}", Selection("sm_90", shape)).variants[0].kernels[0]
    )


def summary(kernel: Kernel, every_block: bool = False):
    return simulate_subject(subjects_of(kernel)[0], every_block=every_block).summary


def compile_with_triton(function, pointers: str, constants: dict):
    """As a launch would whose pointers and sizes are all multiples of 16."""
    names = function.arg_names
    types = {
        name: "constexpr"
        if name in constants
        else pointers
        if place < 3 or name == "out"
        else "i32"
        for place, name in enumerate(names)
    }
    facts = {
        (i,): [["tt.divisibility", 16]] for i, name in enumerate(names) if name not in constants
    }
    source = triton.compiler.ASTSource(function, types, constants, facts)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def triton_seconds(kernel: Kernel) -> float:
    function = runpy.run_path(str(ROOT / "kernels/gemm_exp/triton_kernel.py"))["gemm_exp"]
    build = kernel.module.build
    constants = {name: build.options[name] for name in function.arg_names if name in build.options}
    constants |= {name: 1 for name, fact in build.assumptions.items() if fact == "= 1"}
    return least_time(lambda: compile_with_triton(function, "*fp32", constants))


def compile_attention():
    function = runpy.run_path(str(ROOT / "tests/simulate/profiled/kernels.py"))["attention"]
    return compile_with_triton(function, "*fp16", {"TQ": 64, "TK": 32, "D": 64})


def causal_attention(compiled, length: int, heads: int) -> Kernel:
    """Each block along x loops longer than the last."""
    arguments, grid = (*[POINTER] * 4, length, POINTER, POINTER), (-(-length // 64), heads, 1)
    launch = Launch("attention", grid, (128, 1, 1), arguments, compiled.metadata.shared)
    module = Module("attention", compiled.asm["ptx"], compiled.asm["cubin"])
    return disassembled(Kernel(module, "attention", launch))


def sampling_error(kernel: Kernel) -> float:
    """The worst of all totals, in percent."""
    sampled, full = summary(kernel), summary(kernel, every_block=True)
    assert sampled.basis == "estimated", "the launch is too small to be sampled"
    names = [name for name in Sums.model_fields if isinstance(getattr(full.totals, name), int)]
    pairs = [(getattr(sampled.totals, name), getattr(full.totals, name)) for name in names]
    return max(100 * abs(estimate - truth) / max(truth, 1) for estimate, truth in pairs)


def main() -> int:
    gemms = {f"gemm_exp at {shape}": built("triton", shape) for shape in SHAPES}
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TRITON_ALWAYS_COMPILE="1")
        gemm_time = triton_seconds(next(iter(gemms.values())))
        attention_time, attention = least_time(compile_attention), compile_attention()
    print(f"compiles: gemm_exp {gemm_time:.2f} s, attention {attention_time:.2f} s")
    timed = [(name, kernel, gemm_time) for name, kernel in gemms.items()]
    timed += [(f"cuTile's at {shape}", built("cutile", shape), 0) for shape in SHAPES]
    timed += [
        (
            f"causal attention, {length:,} by 32 heads",
            causal_attention(attention, length, 32),
            attention_time,
        )
        for length in (1024, 4096, 16384, 131072)
    ]
    figures = [
        (
            f"{name}, s",
            least_time(lambda k=kernel: summary(k)),
            round(max(2 * compile, ALWAYS_ALLOWED), 2),
        )
        for name, kernel, compile in timed
    ]
    figures.append(
        ("peak memory, MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1000)
    )
    ragged = {
        "ragged 2-D grid": built("triton", "2512x208x3088"),
        "ragged unaligned 2-D grid": built("triton", "2001x77x3011"),
        "ragged 1-D grid": built("cutile", "2001x77x3011"),
        "causal loop": causal_attention(attention, 3984, 24),
    }
    figures += [(f"sampling error, %: {name}", sampling_error(x), 1) for name, x in ragged.items()]
    for name, figure, most in figures:
        print(f"{name:46} {figure:8.2f}  at most {most:<5} {'ok' if figure <= most else 'MISSED'}")
    return int(any(figure > most for _, figure, most in figures))


if __name__ == "__main__":
    sys.exit(main())
