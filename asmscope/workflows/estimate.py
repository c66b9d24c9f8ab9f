"""Estimates the time of each variant and case of an input, or of each launch that it holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from asmscope.analysis.estimates.results import Estimate, Estimates, KernelEstimate
from asmscope.analysis.estimates.variants import (
    about_variant,
    estimate_kernels,
    estimate_variant,
    ranked,
)
from asmscope.analysis.subject import Subject
from asmscope.build.workloads import is_workload
from asmscope.core.errors import InputError
from asmscope.core.gpus import Gpu, require_gpu
from asmscope.core.module import Bundle, Variant
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.workflows.apart import each_apart
from asmscope.workflows.inputs import load, subjects_in


def estimate(
    input: str, selection: Selection, gpu_name: str | None = None, progress: Progress = silent
) -> Estimates:
    """Raises InputError if none of its kernels can be put on the clock."""
    gpu = require_gpu(gpu_name) if gpu_name else None
    if gpu and not selection.arch and (is_workload(input) or input.endswith(".cu")):
        selection = replace(selection, arch=gpu.arch)
    bundle = load(input, selection, progress)
    failures = list(bundle.failures)
    found = estimate_variants(bundle.variants, gpu, failures, progress)
    if bundle.modules:
        subjects = subjects_in(Bundle(modules=bundle.modules), selection, input, failures)
        found += _of_launches([each for each in subjects if each.entry], gpu, failures, progress)
    kernels = [(each, kernel) for each in found for kernel in each.kernels]
    if not any(kernel.time_us or kernel.at_least_us for _, kernel in kernels):
        reasons = (f"{each.label}: {kernel.name}: {kernel.reason}" for each, kernel in kernels)
        raise InputError(next(reasons, f"{input}: it holds no kernel to estimate"))
    return Estimates(estimates=tuple(found), failures=tuple(failures))


def estimate_variants(
    variants: Sequence[Variant],
    gpu: Gpu | None,
    failures: list[str],
    progress: Progress = silent,
    in_detail: bool = True,
) -> list[Estimate]:
    """One for each, ranked among those with the same inputs and the same result."""
    jobs = [(partial(estimate_variant, x, gpu, in_detail), about_variant(x)) for x in variants]
    tasks = [
        (
            x.workload,
            x.reference,
            *((t.name, t.shape, t.dtype) for t in x.tensors if t.role != "scratch"),
        )
        for x in (each.problem for each in variants)
    ]
    return ranked(_run(jobs, failures, progress), tasks)


def _of_launches(
    subjects: list[Subject], gpu: Gpu | None, failures: list[str], progress: Progress
) -> list[Estimate]:
    """A captured autotuner's configurations are launches of one kernel on the same arguments."""
    # A module may hold many kernels, and one kernel may have been launched in several ways.
    launched = [
        Subject(replace(each.kernel, launch=launch), each.code, True, each.namesakes_before)
        for each in subjects
        for launch in dict.fromkeys(each.kernel.module.launches)
        if launch.kernel == each.name
    ] or subjects
    abouts = [{"label": x.label, "settings": dict(x.kernel.module.build.options)} for x in launched]
    jobs = [
        (partial(estimate_kernels, [x], gpu, True, **about), about)
        for x, about in zip(launched, abouts, strict=True)
    ]
    tasks = [
        (x.name, x.launch and tuple(each.size for each in x.launch.references)) for x in launched
    ]
    return ranked(_run(jobs, failures, progress), tasks)


def _run(
    jobs: Sequence[tuple[Callable[[], Estimate], dict[str, Any]]],
    failures: list[str],
    progress: Progress,
) -> list[Estimate]:
    """A job that fails still gets its entry."""

    def started(done: int) -> None:
        if len(jobs) > 1:
            progress("estimating", done, len(jobs))

    places, errors = range(len(jobs)), list[str]()
    done = each_apart(
        places, lambda at: jobs[at][0](), lambda at: jobs[at][1]["label"], errors, True, started
    )
    for at, error in zip([each for each in places if each not in done], errors, strict=True):
        unknown = KernelEstimate(name=jobs[at][1]["label"], reason=error)
        done[at] = Estimate(**jobs[at][1], reason=error, kernels=(unknown,))
    failures += errors
    return [done[each] for each in places]
