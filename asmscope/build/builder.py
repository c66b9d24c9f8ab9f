"""Builds requests into variants."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ParamSpec, TypeVar

from asmscope.build.cases import Evaluated, evaluate
from asmscope.build.jobs import Fresh, Job, compile_all, module_of
from asmscope.build.launches import derive, describe, with_layouts
from asmscope.build.loading import check_loadable
from asmscope.build.plan import Request, plan
from asmscope.build.pool import Message
from asmscope.build.toolchain import Compiler, Toolchain, find_compiler
from asmscope.build.workloads import load_workload
from asmscope.core.cubin import cubin_of
from asmscope.core.errors import AsmscopeError
from asmscope.core.front_ends import compiler_of
from asmscope.core.launch import Launch
from asmscope.core.module import Bundle, Kernel, Module, Variant
from asmscope.core.problem import Tensor
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.core.workload import Call, Torch


@dataclass(frozen=True)
class Built:
    """One variant of a request, or why there is none. `name` is None if the whole case failed."""

    request: Request
    name: str | None
    variant: Variant | None = None
    error: AsmscopeError | None = None


P = ParamSpec("P")
T = TypeVar("T")
_Compiled = tuple[Module, Message] | AsmscopeError
_Linked = list[tuple[Module, Launch, list[Tensor]]]


def build_workload(text: str, selection: Selection, progress: Progress = silent) -> Bundle:
    """The workload that `text` names, at one shape. Raises the first failure."""
    return bundle_of(build(plan(load_workload(text), selection), progress))


def bundle_of(results: Sequence[Built], keep_going: bool = False) -> Bundle:
    """With `keep_going`, a failure is only a line in the bundle, unless no kernel was built."""
    variants = tuple(result.variant for result in results if result.variant)
    failed = [(result.request, result.error) for result in results if result.error]
    if failed and not (keep_going and any(variant.kernels for variant in variants)):
        raise failed[0][1]
    return Bundle(variants, failures=tuple(f"{request.label}: {why}" for request, why in failed))


def build(
    requests: Sequence[Request], progress: Progress = silent, fresh: Fresh | None = None
) -> list[Built]:
    """Every variant of every request, in order. A failure costs only its own entry."""
    cases = [_attempt(evaluate, request) for request in requests]
    find = functools.cache(lambda name, toolchain: _attempt(find_compiler, name, toolchain))
    jobs = [
        job
        for request, case in zip(requests, cases, strict=True)
        if isinstance(case, Evaluated)
        for job in _jobs(request, case, find)
    ]
    compiled = _compile(jobs, progress, fresh)
    results = []
    for request, case in zip(requests, cases, strict=True):
        if isinstance(case, Evaluated):
            results += _assemble(request, case, compiled)
        else:
            results.append(Built(request, None, error=case))
    return results


def _attempt(step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | AsmscopeError:
    try:
        return step(*args, **kwargs)
    except AsmscopeError as error:
        return error


def _jobs(
    request: Request, case: Evaluated, find: Callable[[str, Toolchain], Compiler | AsmscopeError]
) -> Iterator[Job | AsmscopeError]:
    for name, calls in case.variants.items():
        for call in () if isinstance(calls, Torch) else calls:
            compiler = find(compiler_of(call), request.toolchain)
            if isinstance(compiler, AsmscopeError):
                yield compiler
                continue
            message = describe(call, request.arch, request.specialise)
            yield Job(
                compiler, request.file.folder, message, f"{request.file.name}:{name}", call._place
            )


def _compile(
    jobs: Sequence[Job | AsmscopeError], progress: Progress, fresh: Fresh | None
) -> Iterator[_Compiled]:
    """In the order of `jobs`. Shapes that share a build share its Module."""
    replies = iter(compile_all([job for job in jobs if isinstance(job, Job)], progress, fresh))
    modules: dict[tuple[int, str], Module] = {}
    for job in jobs:
        reply = next(replies) if isinstance(job, Job) else job
        if isinstance(reply, AsmscopeError):
            yield reply
            continue
        assert isinstance(job, Job)
        key = (id(reply), job.label)
        if key not in modules:
            modules[key] = module_of(job, reply)
        yield modules[key], reply


def _assemble(request: Request, case: Evaluated, compiled: Iterator[_Compiled]) -> list[Built]:
    linked = {
        name: _attempt(_link, request, name, [(call, next(compiled)) for call in calls])
        for name, calls in case.variants.items()
        if not isinstance(calls, Torch)
    }
    succeeded = [step for steps in linked.values() if isinstance(steps, list) for step in steps]
    scratch = [tensor for _, _, tensors in succeeded for tensor in tensors]
    problem = replace(case.problem, tensors=(*case.problem.tensors, *scratch))
    results = []
    for name, calls in case.variants.items():
        if isinstance(calls, Torch):
            variant = Variant(name, problem, formula=calls.formula, arch=request.arch)
        elif isinstance(steps := linked[name], AsmscopeError):
            results.append(Built(request, name, error=steps))
            continue
        else:
            whole = [(module, with_layouts(at, problem.tensors)) for module, at, _ in steps]
            kernels = [Kernel(module, at.kernel, at, name, problem) for module, at in whole]
            located = [replace(c, source=str(request.file.folder / c.source)) for c in calls]
            variant = Variant(
                name, problem, tuple(kernels), arch=request.arch, calls=tuple(located)
            )
        results.append(Built(request, name, variant))
    return results


def _link(request: Request, variant: str, steps: Sequence[tuple[Call, _Compiled]]) -> _Linked:
    linked = []
    for number, (call, compiled) in enumerate(steps):
        if isinstance(compiled, AsmscopeError):
            raise compiled
        module, reply = compiled
        cubin = cubin_of(module)
        assert cubin
        if not request.keep_unloadable:
            check_loadable(call, module, reply["name"])
        scratch = re.sub(r"\W", "_", f"scratch_{variant}_{number}")
        linked.append((module, *derive(call, reply, cubin, scratch)))
    return linked
