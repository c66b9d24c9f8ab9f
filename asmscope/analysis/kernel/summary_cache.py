"""Summaries of workloads' kernels, cached, so that a repeated `analyze` reads no code at all."""

from asmscope.analysis.kernel.summary import KernelSummary, summarise, with_timings
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.timings import Pairing
from asmscope.core.gpus import default_gpu
from asmscope.store import cache


def is_cached(subject: Subject, start: str, end: str) -> bool:
    key = _key(subject, start, end)
    return bool(key and cache.load("summary", key))


def cached_summary(subject: Subject, pairing: Pairing, start: str, end: str) -> KernelSummary:
    key = _key(subject, start, end)
    if key and (content := cache.load("summary", key)):
        summary = KernelSummary.model_validate_json(content)
    else:
        summary = summarise(subject, None, start, end)
        if key and not subject.code.why_no_sass:  # the disassembler may work next time
            cache.save("summary", key, summary.model_dump_json().encode())
    return with_timings(summary, subject, pairing)


def _key(subject: Subject, start: str, end: str) -> str | None:
    kernel, module = subject.kernel, subject.kernel.module
    if kernel.problem is None:  # a file may be a whole library, too large to digest for each kernel
        return None
    code = (module.ptx, module.sass, module.cubin or b"", dict(module.sources))
    origin = (module.label, module.build, module.notes, kernel.launch, kernel.problem)
    asked = (kernel.name, kernel.variant, subject.entry, subject.namesakes_before, start, end)
    gpu = repr(default_gpu(subject.arch))
    return cache.make_key(*code, repr(origin), asked, gpu, cache.reader_identity())
