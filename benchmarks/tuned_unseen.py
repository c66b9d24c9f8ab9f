"""`gemm_exp:tuned` on shapes that played no part in making it.

python benchmarks/tuned_unseen.py speed     # GPU: through torch_function, against cuBLAS then exp
python benchmarks/tuned_unseen.py choice    # GPU: the formula's pick, and `asmscope estimate`'s
python benchmarks/tuned_unseen.py hazards   # no GPU: `asmscope verify` on a draw of plans

After `speed` or `hazards`, `triton_tuned` picks that variant instead.
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import nan, prod
from multiprocessing import get_context
from statistics import geometric_mean, mean, median
from typing import Any

from asmscope import torch_function
from asmscope.analysis.estimates.variants import estimate_variant
from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.correctness import thorough_correctness
from asmscope.build.builder import build, bundle_of
from asmscope.build.plan import Request
from asmscope.build.workloads import load_workload
from asmscope.core.gpus import require_gpu
from asmscope.core.module import Variant
from asmscope.kernels.gemm_exp import persistent
from asmscope.kernels.gemm_exp.plans import Plan, Product, candidates
from asmscope.measure.launch import scratch_of
from asmscope.measure.method import Method
from asmscope.workflows.bench import time_variants

LEAST_MEAN, LEAST_ANYWHERE = 1.10, 0.90
# Nothing may be tuned on these. The formulas were fitted on seeds 1, 2, 11 and 12.
SEED, LARGE_SEED, CHOICE_SEED = 2028, 2029, 2030
HAZARD_SEED = 2026
CASES = [
    {"dtype": dtype, "b_layout": layout}
    for dtype in ("float32", "bfloat16")
    for layout in ("row", "column")
]
Shape = tuple[int, int, int]
Job = tuple[Shape, dict[str, Any], int]


def shapes(seed: int, count: int, by_octave: bool = True) -> list[Shape]:
    """Sides are multiples of 16 from 64 to 16384: each octave as likely, or else each side."""
    draw = random.Random(seed)

    def side() -> int:
        return 16 * (round(2 ** draw.uniform(2, 10)) if by_octave else draw.randint(4, 1024))

    return [(side(), side(), side()) for _ in range(count)]


def built(jobs: list[Job], variant: str = "tuned") -> tuple[Variant, ...]:
    file = load_workload(f"gemm_exp:{variant}")
    requests = [Request(file, shape, given, f"sm_{arch}") for shape, given, arch in jobs]
    return bundle_of(build(requests)).variants


def product_of(shape: Shape, case: dict[str, str], arch: int = 90) -> Product:
    return Product(*shape, 4 if case["dtype"] == "float32" else 2, case["b_layout"] == "row", arch)


def settings_of(plan: Plan) -> dict[str, Any]:
    return {"tile": plan.tile, **{name: getattr(plan, name) for name in Plan._fields[3:]}}


def gains_at(shape: Shape, timer: Any, variant: str) -> list[list[float]]:
    """Times as fast as PyTorch, or NaN if wrong: on the device, then by the CPU's clock."""
    import torch

    from asmscope.measure.timer import Timed

    (M, K, N), calls, right = shape, [], []
    for case in CASES:
        draw = partial(torch.randn, device="cuda", dtype=getattr(torch, case["dtype"]))
        a, b = draw(M, K) / 10, (draw(K, N) if case["b_layout"] == "row" else draw(N, K).T) / 10
        ours = partial(torch_function(f"gemm_exp:{variant}", shape, case), a, b)
        allowed = load_workload("gemm_exp").workload.case(*shape, arch=90, **case).tolerance
        error = ours() / torch.exp(a.double() @ b.double()) - 1
        right.append(bool(allowed and error.abs().max() <= allowed.relative))
        calls += [partial(lambda a, b: torch.exp(a @ b), a, b), ours]
    on_device, whole = [Timed(call) for call in calls], [Timed(call) for call in calls]
    list(timer.interleave(on_device, lambda: None))
    for each in whole:
        list(timer.whole_calls(each))
    gains = []
    for timed in (on_device, whole):
        times = [median(each.samples_ns) for each in timed]
        gains.append(
            [times[2 * at] / times[2 * at + 1] if ok else nan for at, ok in enumerate(right)]
        )
    return gains


def speed(variant: str = "tuned") -> int:
    import torch

    from asmscope.measure.timer import Timer

    torch.set_float32_matmul_precision("high")
    missed = False
    for seed, by_octave, runs in ((SEED, True, 50), (LARGE_SEED, False, 10)):
        drawn = shapes(seed, 20, by_octave)
        built([(shape, case, 90) for shape in drawn for case in CASES], variant)  # to the cache
        timer, rows = Timer(Method(warmup=3, runs=runs)), []
        print(torch.cuda.get_device_name(), *("/".join(case.values()) for case in CASES))
        for shape in drawn:
            rows.append(gains_at(shape, timer, variant))
            of_clocks = (" ".join(f"{gain:.2f}" for gain in gains) for gains in rows[-1])
            print(f"{'x'.join(map(str, shape)):18}", *of_clocks, sep="   ")
        for clock, table in zip(("device", "CPU"), zip(*rows, strict=True), strict=True):
            for case, gains in zip(CASES, zip(*table, strict=True), strict=True):
                average, least = prod(gains) ** (1 / len(gains)), min(gains)
                print(f"{clock} clock:", *case.values(), f"mean {average:.3f}, least {least:.3f}")
                missed |= not (average >= LEAST_MEAN and least >= LEAST_ANYWHERE)
    return int(missed)


def estimated_us(job: Job) -> float | None:
    return estimate_variant(built([job])[0], require_gpu("H100"), in_detail=False).time_us


def choice() -> int:
    """Of the formula's twelve best plans at each shape, how good is each model's first?"""
    tasks = [(shape, CASES[at % 4]) for at, shape in enumerate(shapes(CHOICE_SEED, 12))]
    jobs, by_formula = [], []
    for shape, case in tasks:
        product = product_of(shape, case)
        times = {plan: persistent.time_us(plan, product) for plan in persistent.candidates(product)}
        for plan in sorted(times, key=times.__getitem__)[:12]:
            jobs.append((shape, case | {"plan": str(plan)}, 90))
            by_formula.append(times[plan])
    variants = built(jobs)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        by_estimate = list(pool.map(estimated_us, jobs))
    records = dict(time_variants(variants, Method(warmup=3, runs=20, end_to_end=False)))
    assert {record.status for record in records.values()} == {"ok"}
    measured = [median(records[at].samples_ns) / 1e3 for at in range(len(jobs))]
    for name, model in (("formula", by_formula), ("asmscope estimate", by_estimate)):
        known = {at: time for at, time in enumerate(model) if time}
        picks = []
        for first in range(0, len(jobs), 12):
            rivals = range(first, first + 12)
            pick = min(rivals, key=lambda at: known.get(at, float("inf")))
            picks.append(min(measured[at] for at in rivals) / measured[pick])
        error = mean(abs(time / measured[at] - 1) for at, time in known.items())
        print(
            f"{name}: {len(known)} of {len(jobs)} builds, mean error {error:.1%};",
            f"its pick has {geometric_mean(picks):.3f} of the best's speed, least {min(picks):.3f}",
        )
    return 0


def verdict(job: Job, variant: str) -> str:
    """Triton's split branches on a counter in memory, so `verify` cannot follow it."""
    (made,) = built([job], variant)
    counts = any(each.nbytes > 4 for each in scratch_of(made) if each.name == "partials")
    found = thorough_correctness(Subject.of(made.kernels[-1]))
    if found.hazards:
        return "hazard"
    return "split by a counter" if counts and found.status == "incomplete" else found.status


def persistent_jobs() -> list[Job]:
    """Forty plans for each case. The stages go round, and an unsplit block takes several tiles."""
    draw, jobs = random.Random(HAZARD_SEED), []
    for case in CASES:
        product = product_of((4096, 4096, 4096), case)
        for plan in draw.sample(persistent.candidates(product), 40):
            depth = (plan.stages + 2) * plan.split * 128 // product.size
            shape = 13 * plan.m - 8, depth - 8, (21 if plan.split == 1 else 2) * plan.n - 8
            jobs.append((shape, case | {"plan": str(plan)}, 90))
    return jobs


def triton_jobs() -> list[Job]:
    """What is chosen at twenty shapes; and each tile, unsplit and split in two."""
    targets = [(case, arch) for arch in (90, 100) for case in CASES]
    jobs: list[Job] = [(shape, *target) for target in targets for shape in shapes(HAZARD_SEED, 20)]
    for case, arch in targets:
        listed = {
            plan: shape
            for shape in ((400, 2064, 528), (1552, 2064, 3088))
            for plan in candidates(product_of(shape, case, arch))
            if plan.split <= 2 and not plan.transpose
        }
        jobs += [(shape, case | settings_of(plan), arch) for plan, shape in listed.items()]
    return jobs


def hazards(variant: str = "tuned") -> int:
    jobs = persistent_jobs() if variant == "tuned" else triton_jobs()
    built(jobs, variant)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = list(zip(jobs, pool.map(partial(verdict, variant=variant), jobs), strict=True))
    print(Counter((job[2], said) for job, said in found))
    faulty = [(job, said) for job, said in found if said not in ("clean", "split by a counter")]
    print(*faulty, sep="\n")
    return int(bool(faulty))


if __name__ == "__main__":
    actions: dict[str, Callable[..., int]] = {"speed": speed, "choice": choice, "hazards": hazards}
    sys.exit(actions[sys.argv[1]](*sys.argv[2:]))
