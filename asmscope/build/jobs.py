"""Compiles calls, each distinct one once, and caches the results."""

import base64
import json
import os
import site
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from pathlib import Path

from asmscope.build.pool import Message, run_all
from asmscope.build.toolchain import Compiler
from asmscope.build.workers.dependencies import EVERY_VARIABLE, files_unchanged
from asmscope.core.arch import arch_number
from asmscope.core.cubin import Cubin
from asmscope.core.errors import (
    AsmscopeError,
    CompileError,
    CompileTimeoutError,
    InputError,
    NoTargetError,
    ToolError,
)
from asmscope.core.front_ends import front_end_named
from asmscope.core.module import Build, Module
from asmscope.core.progress import Progress
from asmscope.store import cache

# Is handed each module as it comes from its compiler, with the number of its architecture.
Fresh = Callable[[int, Module], object]

_KIND = "builds"


@dataclass(frozen=True)
class Job:
    """One compilation. `request` is the worker's message, less the folder and the tools."""

    compiler: Compiler
    folder: Path
    request: Message
    label: str
    place: str  # where the user asked for it

    @cached_property
    def exact_key(self) -> str:
        return self._key(self.request)

    @cached_property
    def key(self) -> str:
        """Shared by all calls whose arguments lead to the same specialised code."""
        return self._key({**self.request, "args": [_traits(a) for a in self.request["args"]]})

    def _key(self, request: Message) -> str:
        source = (self.folder / request["source"]).read_bytes()
        # JSON tells 1, 1.0 and true apart, as the compilers do, and keeps the macros' order.
        return cache.make_key(
            self.compiler.name,
            self.compiler.identity,
            str(self.folder),
            source,
            json.dumps(request),
        )

    def message(self) -> Message:
        tools = {"ptxas": self.compiler.ptxas, "tileiras": self.compiler.tileiras}
        paths = {name: tool and str(tool) for name, tool in tools.items()}
        host = {sys.implementation.cache_tag: [*site.getsitepackages(), site.getusersitepackages()]}
        return {**self.request, **paths, "folder": str(self.folder), "host": host}


def _traits(argument: object) -> object:
    """The traits of an argument that a compiler may specialise on, annotations aside."""
    if isinstance(argument, bool | float):
        return type(argument).__name__
    if isinstance(argument, int):
        width = sum(not -(2**bits) <= argument < 2**bits for bits in (31, 63))
        return [argument == 1, argument % 16 == 0, width]
    assert isinstance(argument, dict)
    traits = dict(argument)
    if "shape" in argument:
        shape, strides, size = argument["shape"], argument["strides"], argument["itemsize"]
        ordered = sorted(zip(strides, shape, strict=True))
        ends = [1, *(stride * length for stride, length in ordered)]
        traits["disjoint"] = all(s >= end for (s, _), end in zip(ordered, ends, strict=False))
        traits["shape"] = [_traits(length) for length in shape]
        traits["strides"] = [[_traits(stride), stride * size % 16 == 0] for stride in strides]
    return traits


def compile_all(
    jobs: Sequence[Job], progress: Progress, fresh: Fresh | None = None
) -> list[Message | AsmscopeError]:
    """Each job's reply or error. Jobs that share a build share one reply object."""
    known: dict[str, Message] = {}
    while True:
        wanted = [(job, _key_for(job, known)) for job in jobs]
        missing: dict[str, Job] = {}
        for job, key in wanted:
            if key not in known:
                missing.setdefault(key, job)
        if not missing:
            return [_outcome(job, known[key]) for job, key in wanted]
        work = {key: (job.compiler, job.message()) for key, job in missing.items()}
        with closing(run_all(work, partial(progress, "compiling", 0, len(work)))) as replies:
            for done, (key, reply) in enumerate(replies, 1):
                job = missing[key]
                known[key] = reply = {**reply, "for": job.exact_key}
                if "error" not in reply and not reply["uncached"]:
                    reply["environment"] = _environment(reply)
                    cache.save(_KIND, key, zlib.compress(json.dumps(reply).encode(), 1))
                if fresh and "error" not in reply:
                    fresh(arch_number(str(job.request["arch"])), module_of(job, reply))
                outcome = "could not compile" if "error" in reply else "compiled"
                progress(f"{outcome} {job.label}", done, len(work))


def _key_for(job: Job, known: dict[str, Message]) -> str:
    """The key of the job's reply in `known`. A cached reply is loaded into `known`."""
    for key in (job.key, job.exact_key):
        if key not in known and (stored := _load(key)):
            known[key] = stored
        reply = known.get(key)
        # An exact build has its call's sizes compiled in, so no other call may share it.
        if not reply or reply["for"] == job.exact_key or not reply.get("exact"):
            break
    return key


def _load(key: str) -> Message | None:
    """The stored reply, if all that its build read or looked for is still as it was."""
    stored = cache.load(_KIND, key)
    if stored is None:
        return None
    reply: Message = json.loads(zlib.decompress(stored))
    fresh = reply["environment"] == _environment(reply) and files_unchanged(reply["dependencies"])
    return reply if fresh else None


def _environment(reply: Message) -> str:
    """A digest of the variables that the build read. Their values may be secrets."""
    values = {**os.environ, EVERY_VARIABLE: sorted(os.environ)}
    return cache.make_key([values.get(name) for name in reply["dependencies"]["variables"]])


def _outcome(job: Job, reply: Message) -> Message | AsmscopeError:
    if "error" not in reply:
        return reply
    if reply.get("bad_workload"):
        return InputError(f"{job.place}: {reply['error']}")
    if reply.get("no_room"):
        return ToolError(reply["error"])
    if reply.get("timeout"):
        return CompileTimeoutError(f"{job.label}: the compiler was {reply['error']}")
    path = job.folder / (reply.get("place") or job.request["source"])
    place = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    kind = NoTargetError if reply.get("no_target") else CompileError
    return kind(f"{place}: cannot build {job.label}: {reply['error']}", reply["printed"])


def module_of(job: Job, reply: Message) -> Module:
    data = base64.b64decode(reply["cubin"])
    cubin = Cubin(data, job.label)
    self_sizing = front_end_named(job.compiler.name).self_sizing
    block = cubin.required_block(reply["name"]) if self_sizing else None
    build = Build(
        compiler=job.compiler.name,
        version=reply["version"],
        backend=reply.get("backend"),
        ptxas=reply.get("ptxas") or cubin.ptxas,
        specialised=job.request.get("specialise"),
        assumptions=reply.get("assumptions", {}),
        options=reply["options"],
        threads=prod(block) if block else reply.get("threads"),
        dynamic_shared=reply.get("dynamic_shared"),
        tensor_memory=reply.get("tensor_memory"),
        log=reply.get("log", ""),
    )
    ptx = reply.get("ptx") or cubin.embedded_ptx
    why = reply["uncached"]
    notes = (f"the build of {job.label} was not cached: {why}",) if why else ()
    return Module(job.label, ptx, data, build=build, sources=reply["sources"], notes=notes)
