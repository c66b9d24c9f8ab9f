"""Lists every kernel under some paths: in parallel, a few megabytes at a time, and cached."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from asmscope.analysis.inventory.scan import Scan, ScanFailure, ScanRow, check_count, with_counts
from asmscope.core.arch import arch_number, same_arch
from asmscope.core.errors import InputError
from asmscope.core.module import Module
from asmscope.core.names import kernel_matches, short_name
from asmscope.core.progress import Progress, silent
from asmscope.core.text import printable
from asmscope.isa.classes import SASS_ROWS
from asmscope.sources.cutile_cache import default_cutile_cache
from asmscope.sources.files import STANDARD_INPUT, read_bytes, read_stream
from asmscope.sources.limits import MEGABYTE
from asmscope.sources.parts import Part, find_parts, is_container, registered_only, split_location
from asmscope.sources.triton_cache import default_triton_caches
from asmscope.store import cache
from asmscope.workflows.parallel import most_workers, worker_pool
from asmscope.workflows.picking import is_kernel, modules_in, no_match

_BATCH_BYTES = 16 * MEGABYTE
_BATCH_PARTS = 200
_WORTH_A_PROCESS = MEGABYTE
_ROWS = TypeAdapter(list[ScanRow])

_FIGURES: dict[str, Callable[[ScanRow], int | None]] = {
    "arch": lambda row: arch_number(row.arch) if row.arch else None,
    "registers": lambda row: row.registers,
    "shared": lambda row: row.shared_bytes,
    "stack": lambda row: row.stack_bytes,
    "instructions": lambda row: row.instructions,
}

_Outcome = list[ScanRow] | ScanFailure


@dataclass(frozen=True)
class _Wanted:
    kernel: str | None
    arch: str | None
    ptx: bool
    unregistered: bool

    def has_arch(self, arch: str | None) -> bool:
        return self.arch is None or (arch is not None and same_arch(arch, self.arch))

    def in_module(self, module: Module, name: str) -> bool:
        return self.kernel is None or is_kernel(self.kernel, module, name)

    def in_row(self, row: ScanRow) -> bool:
        picked = self.kernel is None or kernel_matches(self.kernel, row.name, lambda: row.code_hash)
        return picked and self.has_arch(row.arch)


def scan(
    paths: Sequence[str],
    *,
    kernel: str | None = None,
    arch: str | None = None,
    counts: Sequence[str] = (),
    sort: str | None = None,
    ptx: bool = False,
    unregistered: bool = False,
    progress: Progress = silent,
) -> Scan:
    """With no `paths`, reads the compilers' own caches. One bad file costs one row."""
    counts = list(dict.fromkeys(counts or SASS_ROWS))
    for name in counts:
        check_count(name)
    if sort not in (None, "name", *_FIGURES, *counts):
        raise InputError(f"--sort {sort}: use one of {', '.join(['name', *_FIGURES, *counts])}")
    if arch:
        arch_number(arch)
    paths = list(dict.fromkeys(paths)) or _default_paths()
    for path in paths:
        if not path or not (path == STANDARD_INPUT or os.path.lexists(split_location(path)[0])):
            raise InputError(f"{path}: no such file or folder")
    wanted = _Wanted(kernel, arch, ptx, unregistered)
    # Even finding the parts of a large library takes a while, so its whole result is kept too.
    libraries = all(map(_is_library, paths))
    stamps = cache.file_stamps(map(Path, paths))
    key = cache.make_key(cache.reader_identity(), paths, stamps, astuple(wanted), counts)
    if libraries and (stored := cache.load("scan", key)):
        result = Scan.model_validate_json(stored)
    else:
        result = _scan(paths, wanted, counts, progress)
        if libraries and not result.failures and _may_be_cached(result.kernels):
            cache.save("scan", key, result.model_dump_json().encode())
    return result.model_copy(update={"kernels": _sorted(result.kernels, sort)})


def _is_library(path: str) -> bool:
    if not Path(path).is_file():
        return False
    with suppress(OSError), Path(path).open("rb") as file:
        return is_container(file.read(64))
    return False


def _may_be_cached(rows: list[ScanRow]) -> bool:
    """False if a tool failed, because it may work next time."""
    return not any(row.note and row.complete for row in rows)


def _scan(paths: list[str], wanted: _Wanted, counts: list[str], progress: Progress) -> Scan:
    every = [part for path in paths for part in _parts_of(path)]
    every, notes = (every, []) if wanted.unregistered else registered_only(every)
    parts = [part for part in every if part.arch is None or wanted.has_arch(part.arch)]
    found: dict[int, list[ScanRow]] = {}
    failed: dict[int, ScanFailure] = {}
    for number, outcome in _outcomes(parts, wanted, progress):
        if isinstance(outcome, ScanFailure):
            failed[number] = outcome
        else:
            found[number] = [with_counts(row, counts) for row in outcome]
    rows = [row for number in sorted(found) for row in found[number]]
    kept = list(filter(wanted.in_row, rows))
    if len(every) == len(failed) == 1 and every[0].label in map(os.path.normpath, paths):
        raise InputError(failed[0].error)  # the one file that was named is bad input
    if not kept and not failed and every and (wanted.kernel or wanted.arch):
        raise _nothing_matches(", ".join(paths), wanted, rows, every)
    failures = [failed[number] for number in sorted(failed)]
    return Scan(
        paths=[*map(printable, paths)],
        counts=counts,
        kernels=kept,
        failures=failures,
        notes=[*map(printable, notes)],
    )


def _parts_of(path: str) -> list[Part]:
    if path != STANDARD_INPUT:
        return find_parts(path)
    data, label = read_stream(path)
    return [Part(label, (), partial(read_bytes, data, label))]


def _default_paths() -> list[str]:
    places = list(dict.fromkeys(filter(None, (*default_triton_caches(), default_cutile_cache()))))
    if there := [str(place) for place in places if place.exists()]:
        return there
    raise InputError(f"no compiler has a cache here; looked in {', '.join(map(str, places))}")


def _nothing_matches(
    label: str, wanted: _Wanted, rows: list[ScanRow], parts: list[Part]
) -> InputError:
    archs = [arch for each in (rows, parts) for item in each if (arch := item.arch)]
    if archs and not any(map(wanted.has_arch, archs)):
        return no_match(label, f"code for {wanted.arch}", archs)
    filters = [f"matches {wanted.kernel}"] * bool(wanted.kernel)
    filters += [f"is for {wanted.arch}"] * bool(wanted.arch)
    missing = f"kernel {' and '.join(filters)}"
    if rows:
        return no_match(label, missing, (short_name(row.name) for row in rows))
    return InputError(f"{label}: no {missing}; * is a wildcard in a name")


def _sorted(rows: list[ScanRow], key: str | None) -> list[ScanRow]:
    """Names ascend. Figures descend, and unknown ones come last."""
    if key is None:
        return rows
    if key == "name":
        return sorted(rows, key=lambda row: (short_name(row.name), row.demangled))
    figure = _FIGURES.get(key, lambda row: row.counts[key])
    return sorted(rows, key=lambda row: (figure(row) is None, -(figure(row) or 0)))


def _outcomes(
    parts: list[Part], wanted: _Wanted, progress: Progress
) -> Iterator[tuple[int, _Outcome]]:
    """Each part's number and outcome, those in the cache first."""
    reader = cache.reader_identity()
    keys: dict[int, str] = {}
    for number, part in enumerate(parts):
        stamp = (reader, part.label, cache.file_stamps(part.files), wanted.ptx)
        key = cache.make_key(*stamp, wanted.kernel)
        stored = cache.load("scan", cache.make_key(*stamp, None)) or cache.load("scan", key)
        if stored:
            yield number, _ROWS.validate_json(stored)
        else:
            keys[number] = key
    done = len(parts) - len(keys)
    if keys:
        progress("scanning", done, len(parts))
    for outcomes in _in_parallel({number: parts[number] for number in keys}, wanted):
        for number, outcome in outcomes.items():
            if isinstance(outcome, list) and parts[number].files and _may_be_cached(outcome):
                cache.save("scan", keys[number], _ROWS.dump_json(outcome))
            yield number, outcome
        done += len(outcomes)
        progress("scanning", done, len(parts))


def _in_parallel(parts: dict[int, Part], wanted: _Wanted) -> Iterator[dict[int, _Outcome]]:
    workers = most_workers()
    batches = list(_batches(parts, workers))
    if workers == 1 or len(batches) <= 1:
        yield from (_scan_batch(batch, wanted) for batch in batches)
        return
    from concurrent.futures import as_completed

    with worker_pool(min(workers, len(batches))) as pool:
        for done in as_completed(pool.submit(_scan_batch, batch, wanted) for batch in batches):
            yield done.result()


def _batches(parts: dict[int, Part], workers: int) -> Iterator[dict[int, Part]]:
    """Parts for one architecture share a run of nvdisasm, so they are kept together."""
    total = sum(part.size for part in parts.values())
    limit = min(_BATCH_BYTES, max(total // workers, _WORTH_A_PROCESS))
    batch: dict[int, Part] = {}
    size, arch = 0, None
    for number, part in sorted(parts.items(), key=lambda item: item[1].arch or ""):
        if batch and (size >= limit or len(batch) == _BATCH_PARTS or part.arch != arch):
            yield batch
            batch, size = {}, 0
        batch[number], size, arch = part, size + part.size, part.arch
    if batch:
        yield batch


def _scan_batch(batch: dict[int, Part], wanted: _Wanted) -> dict[int, _Outcome]:
    from asmscope.analysis.inventory.scanner import Scanner  # a scan that is cached needs no parser

    scanner = Scanner(wanted.in_module, wanted.ptx)
    read: dict[int, list[list[ScanRow]]] = {}
    outcomes: dict[int, _Outcome] = {}
    for number, part in batch.items():
        try:
            modules = modules_in(part.read())
            read[number] = [scanner.add(module, part.label) for module in modules]
        except InputError as error:
            outcomes[number] = ScanFailure(source=part.label, error=printable(str(error)))
    scanner.finish()
    return outcomes | {
        number: [row for rows in each for row in rows] for number, each in read.items()
    }
