"""Builds some inputs for every target that `analyze` shows, and has them summed up."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from asmscope.build.builder import build
from asmscope.build.plan import plan
from asmscope.build.workloads import is_workload, load_workload
from asmscope.core.arch import DEFAULT_ARCH, arch_number
from asmscope.core.module import Module
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.sources.disassemble import disassemble
from asmscope.store.timings import TimingStore
from asmscope.workflows.parallel import most_workers

if TYPE_CHECKING:
    from asmscope.analysis.analyze import Analysis
    from asmscope.analysis.subject import Subject

# Loaded while the compilers run, and once, where each kernel's worker would load them later.
_NEEDED_NEXT = (
    "numpy.ma",  # `unique` loads it
    "asmscope.workflows.summaries",
    "asmscope.analysis.estimates.kernel",
    "asmscope.analysis.kernel.executed",
    "asmscope.analysis.rules.evidence.footprints",
    "asmscope.analysis.sync.correctness",
)


def analyze(
    inputs: Sequence[str],
    selection: Selection,
    start: str,
    end: str,
    progress: Progress = silent,
    spare: Callable[[], object] = bool,
) -> "tuple[Analysis, list[Subject]]":
    """The result, and the functions that it describes. `start` and `end` bound the window.

    `spare` may be called while a core is idle.
    """

    def building(doing: str, done: int, total: int) -> None:
        progress(doing, done, total)
        if doing != "compiling":
            return
        for name in _NEEDED_NEXT:
            import_module(name)
        for isa in ("ptx", "sass"):
            import_module(f"asmscope.isa.{isa}.operands").grammar()

    store = TimingStore.everywhere(inputs)
    elsewhere = _timed_targets(inputs[0], selection, store) if len(inputs) == 1 else []
    if elsewhere:
        _build_ahead(inputs[0], (selection, *elsewhere), building)
    from asmscope.workflows.summaries import summed_up

    return summed_up(inputs, selection, elsewhere, store, start, end, building, spare)


def _build_ahead(source: str, targets: Sequence[Selection], progress: Progress) -> None:
    """In one go, so that each compiler starts once. What follows finds it all in the cache."""
    file = load_workload(source)
    with ThreadPoolExecutor(most_workers()) as pool:

        def read_early(arch: int, module: Module) -> None:
            if arch == arch_number(DEFAULT_ARCH):  # of the others, only timings are shown
                pool.submit(disassemble, module)

        build([each for target in targets for each in plan(file, target)], progress, read_early)


def _timed_targets(source: str, selection: Selection, store: TimingStore) -> list[Selection]:
    """With no target chosen and no timings for the default one, the targets that have some."""
    if selection.arch or not is_workload(source):
        return []
    records = store.of_workload(load_workload(source).workload.name)
    archs = {arch_number(record.run.arch) for record in records if record.timed}
    if arch_number(DEFAULT_ARCH) in archs:
        return []
    return [replace(selection, arch=f"sm_{arch}") for arch in sorted(archs)]
