"""Runs a program unchanged, and saves each Triton and cuTile kernel that it uses as a dump."""

import json
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asmscope.analysis.inventory.capture import (
    Capture,
    CapturedKernel,
    CapturedLaunch,
    MadeUpUse,
    Offline,
    Stop,
    Timeline,
    rank,
)
from asmscope.core.arch import parse_arch, same_arch
from asmscope.core.cleanup import temporary_folder
from asmscope.core.cubin import cubin_of
from asmscope.core.errors import AsmscopeError, InputError, ToolError
from asmscope.core.gpus import Gpu, default_gpu, require_gpu
from asmscope.core.grouping import group_by
from asmscope.core.launch import Argument, Buffer, Launch, Struct
from asmscope.core.module import Bundle, Module
from asmscope.core.progress import Progress, silent
from asmscope.core.tensor_map import TensorMap
from asmscope.core.text import file_name, plural
from asmscope.sources.capture.spool import Captured, Spool
from asmscope.sources.capture.trace import read_trace
from asmscope.sources.disassemble import disassemble
from asmscope.store.dump import MANIFEST, is_dump, write_dump
from asmscope.store.files import write_atomically

SUMMARY = "capture.json"
_VERSION = 1
_LONGEST_STEM = 60
_KILLED = 128  # plus the signal's number, as a shell reports it
# What a closed terminal, a batch scheduler or `kill` sends, and would end this process.
_STOPS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM", "SIGBREAK")

_ROLES = {
    "chosen": "autotuning: this is the one chosen",
    "candidate": "autotuning: only a candidate, which the program did not go on to use",
    "untimed": "autotuning: a candidate; with no GPU, none was timed and none is the winner",
}


def run(command: Sequence[str], folder: Path, timeline: bool, spool: Spool) -> int:
    """The program's exit status. It has this process's own input and outputs."""
    read_summary(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder}: it cannot be written to")
    try:
        program = subprocess.Popen(command, env=spool.environment(timeline), close_fds=False)
    except OSError as error:
        hint = f"; try `python {command[0]}`" if command[0].endswith(".py") else ""
        raise InputError(f"{command[0]}: it cannot be run: {error.strerror}{hint}") from None
    # Stopping the program keeps what it has compiled. The terminal sends it Ctrl-C itself.
    with _handling(["SIGINT"], lambda number: None), _handling(_STOPS, program.send_signal):
        status = program.wait()
    return status if status >= 0 else _KILLED - status


def offline_gpu(offline: bool, name: str | None, arch: str | None, timeline: bool) -> Gpu | None:
    """The GPU that an offline capture pretends to have. None for a capture on a real one."""
    if not offline:
        if name or arch:
            raise InputError("--gpu and --arch go with --offline; without it the real GPU is used")
        return None
    if timeline:
        raise InputError("--timeline needs a real GPU, so it cannot go with --offline")
    if not (name or arch):
        raise InputError("--offline needs the GPU to compile for, such as --gpu H100")
    gpu = require_gpu(name) if name else default_gpu(parse_arch(arch))
    if gpu is None:
        raise InputError(f"no GPU of {arch} is known; add one in the file $ASMSCOPE_GPUS names")
    if arch and not same_arch(parse_arch(arch), gpu.arch):
        raise InputError(f"--gpu {gpu.name} is {gpu.arch}, not {arch}")
    return gpu


@contextmanager
def new_spool(offline: Gpu | None = None) -> Iterator[Spool]:
    """While it is open, a request to stop cannot cut short the saving of what was caught."""
    with (
        _handling(_STOPS, lambda number: None),
        temporary_folder() as folder,
    ):
        yield Spool(folder, offline)


@contextmanager
def _handling(names: Sequence[str], handle: Callable[[int], None]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so, for the program too."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {
        number: signal.signal(number, lambda number, frame: handle(number))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def read_summary(folder: Path) -> Capture | None:
    """An earlier capture in `folder`. Raises InputError if the folder cannot take a new one."""
    path = folder / SUMMARY
    if is_dump(folder) or (folder.exists() and not folder.is_dir()):
        raise InputError(f"{folder}: it is a file or a dump; name a folder for the capture")
    if not path.exists():
        return None
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        content = json.loads(path.read_bytes())
        if content.get("format") == "asmscope capture" and content.get("schema") > _VERSION:
            raise InputError(f"{path}: a newer asmscope wrote it; upgrade, or name another folder")
    try:
        return Capture.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path}: it is no capture of asmscope's; name another folder") from None


def save(
    spool: Spool, folder: Path, status: int, timeline: bool, progress: Progress = silent
) -> Capture:
    """Writes the dumps and the summary. If there are any, they replace an earlier capture."""
    earlier = read_summary(folder)
    spool.read_events()
    keys = spool.keys()
    kernels, failures = [], []

    def attempt(key: str) -> list[CapturedKernel] | str:
        try:
            return _save_kernel(spool.kernel(key), key, folder, spool.offline)
        except AsmscopeError as error:
            return str(error)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done, outcome in enumerate(pool.map(attempt, keys), 1):
            with suppress(OSError):  # the terminal may be gone
                progress("saving kernels", done, len(keys))
            if isinstance(outcome, str):
                failures.append(outcome)
            else:
                kernels += outcome
    kernels = _told_apart(kernels)
    kernels.sort(key=lambda kernel: (-kernel.launch_count, kernel.name, kernel.dump))
    notes = list(dict.fromkeys(spool.notices))
    if status - _KILLED in signal.valid_signals():
        how = signal.strsignal(status - _KILLED)
        notes.append(f"the program ended with status {status} ({how}), so kernels may be missing")
    if not spool.reached:
        notes.append(
            "no Python program loaded the hook: -I, -E, -S and a new PYTHONPATH keep it out"
        )
    ranked = _timeline(spool, kernels, notes) if timeline else None
    keeps_earlier = bool(earlier and earlier.kernels and not kernels)
    if keeps_earlier:
        notes.append(f"nothing was caught, so the earlier capture in {folder} is left as it was")
    result = Capture(
        exit_status=status,
        kernels=kernels,
        timeline=ranked,
        notes=notes,
        failures=failures,
        offline=_offline(spool),
    )
    if keeps_earlier:
        return result
    write_atomically(folder / SUMMARY, result.to_json() + "\n")
    kept = {kernel.dump for kernel in kernels}
    for name in {kernel.dump for kernel in earlier.kernels} - kept if earlier else ():
        if name == file_name(name) and is_dump(folder / name):
            _remove(folder / name)
    return result


def _told_apart(kernels: list[CapturedKernel]) -> list[CapturedKernel]:
    """Keeps only the settings that differ among the builds of one function."""
    told = []
    for builds in group_by(kernels, lambda kernel: kernel.name).values():
        for kernel in builds:
            own = {
                name: value
                for name, value in kernel.settings.items()
                if any(other.settings.get(name) != value for other in builds)
            }
            told.append(kernel.model_copy(update={"settings": own}))
    return told


def _offline(spool: Spool) -> Offline | None:
    if spool.offline is None:
        return None

    def near(place: str) -> str:
        return place.removeprefix(f"{Path.cwd()}{os.sep}")

    # A value is read on the way to a branch or a check, which says more.
    decided = {at for at, use in spool.made_up if use != "read"}
    uses = [(at, use) for at, use in spool.made_up if use != "read" or at not in decided]
    return Offline(
        gpu=spool.offline.name,
        made_up=[MadeUpUse(place=near(at), use=use) for at, use in dict.fromkeys(uses)],
        stops=[Stop(place=near(at), error=error) for at, error in dict.fromkeys(spool.stops)],
    )


def _remove(dump: Path) -> None:
    """Only a dump's own files go. Whatever the user has put beside them stays."""
    write_dump(Bundle(), dump)
    (dump / MANIFEST).unlink()
    with suppress(OSError):
        dump.rmdir()


def _save_kernel(
    captured: Captured, key: str, folder: Path, offline: Gpu | None
) -> list[CapturedKernel]:
    """One dump. An exported cuTile cubin may hold several kernels."""
    name = f"{file_name(captured.module.label)[:_LONGEST_STEM]}-{file_name(key)[:8]}"
    module = replace(
        captured.module,
        label=f"{name} (candidate)" if captured.role == "candidate" else name,
        launches=tuple(launch for launch, _ in captured.launches),
        notes=(*_notes(captured, offline), *captured.module.notes),
    )
    cubin = cubin_of(module)
    assert cubin is not None
    listings: dict[Module, str] = {}
    # With no listing, a dump needs nvdisasm wherever it is read. Offline that is left for later,
    # since disassembling takes about as long as compiling.
    if not offline:
        with suppress(ToolError):
            listings[module] = disassemble(module)
    write_dump(Bundle(modules=(module,)), folder / name, listings)
    return [
        CapturedKernel(
            name=function.name,
            dump=name,
            compiler=module.build.compiler,
            arch=cubin.arch,
            code_hash=cubin.code_hash(function.name),
            registers=cubin.resources(function.name).registers,
            autotuning=captured.role,
            launch_count=captured.total,
            launches=_described(function.name, captured.launches),
            settings=dict(module.build.options),
            refusal=captured.refusal,
        )
        for function in cubin.functions
        if function.entry
    ]


def _notes(captured: Captured, offline: Gpu | None) -> Iterator[str]:
    if offline:
        yield f"captured offline, as if on the {offline.name}: it has never run"
    if captured.role:
        yield _ROLES["untimed" if offline else captured.role]
    if captured.refusal:
        yield f"the GPU cannot load it: {captured.refusal}"
    if captured.total:
        commonest = captured.launches[0][1] if captured.launches else captured.total
        shown = f", {commonest:,} of them as shown here" if commonest < captured.total else ""
        yield f"captured: launched {plural(captured.total, 'time')}{shown}"
    elif captured.role != "candidate":
        yield "captured: compiled or loaded, but no launch was seen"
    if captured.launches and not captured.launches[0][0].args:
        yield "the launch's arguments were not captured: one is of a kind that is not understood"


def _described(kernel: str, launches: Sequence[tuple[Launch, int]]) -> list[CapturedLaunch]:
    """Launches that differ only in their tensors are one here. The dump has each."""

    def brief(argument: Argument) -> Any:
        return {Buffer: "ptr", TensorMap: "map", Struct: "bytes"}.get(type(argument), argument)

    counts: Counter[tuple[Any, ...]] = Counter()
    for launch, count in launches:
        if launch.kernel == kernel:
            args = tuple(map(brief, launch.args))
            counts[launch.grid, launch.block, launch.dynamic_shared, args] += count
    return [
        CapturedLaunch(
            grid=grid, block=block, dynamic_shared=shared, args=list(args) or None, count=count
        )
        for (grid, block, shared, args), count in counts.most_common()
    ]


def _timeline(spool: Spool, kernels: list[CapturedKernel], notes: list[str]) -> Timeline | None:
    traces = []
    for path in spool.profiled:
        if not path.exists():
            notes.append("a process is missing from the timeline: it ended before saving its trace")
            continue
        try:
            traces.append(read_trace(path))
        except InputError as error:
            notes.append(f"{str(error).replace(str(path), 'a trace')}; try a shorter run")
    if any(trace.runs for trace in traces):
        return rank(traces, kernels)
    if traces:
        notes.append("no timeline: torch's profiler recorded no GPU kernel")
    elif not spool.profiled and not any("timeline" in note for note in notes):
        notes.append("no timeline: the program never used a GPU through torch")
    return None
