"""Narrow, uncoalesced and conflicting accesses.

One group of accesses may be all three. Each rule then reports it in the same words and with the
same weight, so that a report can show it as the one fault that it is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import gcd

from asmscope.analysis.kernel.work import GLOBAL_ACCESS
from asmscope.analysis.rules.access_causes import Causes
from asmscope.analysis.rules.access_words import NO_REMEDY, UNEXPLAINED, Why
from asmscope.analysis.rules.evidence.accesses import (
    ACCESS_NOUNS,
    WIDEST,
    Group,
    Narrowness,
    groups_of,
    is_halo,
    narrow_groups,
    pointer_of,
)
from asmscope.analysis.rules.evidence.code import CannotCheckError, Code, Evidence
from asmscope.analysis.rules.evidence.strides import RUN_TIME, lane_stride, warps_are_rows
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.grouping import group_by
from asmscope.core.launch import WARP_SIZE
from asmscope.core.text import listed, plural

_Counts = tuple[float, float]  # what one warp takes, and the ideal

_WASTEFUL = 2  # times the ideal
_GRAVE = 3
_WORTH_TELLING = 0.05  # of all that a warp runs, for what is not grave
_SMALL_PART = 0.02  # of a kernel's global requests or sectors
_PART_WORTH_PACKING = 0.1  # the same, where each thread would have to take on more work
_ACCESS_COST = 4
_SECTOR_BYTES, _WORD = 32, 4
_SECTORS, _WAVEFRONTS = "global_sectors", "shared_wavefronts"
_K_MAJOR = ("tf32", "kind::tf32")
_WITHOUT_A_LAUNCH = "From the code alone, even strides along threadIdx.x are found, as advice."
_TRANSPOSED = {
    "wgmma": "A wgmma reads tf32 operands only with K contiguous, so the copy transposes them one "
    "element at a time.",
    "tcgen05.mma": "The MMA could transpose a tf32 operand, but this compiler gives it one with K "
    "contiguous, and transposes in the copy, one element at a time.",
}


@dataclass(frozen=True)
class _Fault:
    group: Group
    narrow: Narrowness | None = None
    sectors: _Counts | None = None
    wavefronts: _Counts | None = None
    why: Why = UNEXPLAINED


def _total(counts: Iterable[_Counts | None]) -> _Counts | None:
    known = [each for each in counts if each]
    return (sum(each[0] for each in known), sum(each[1] for each in known)) if known else None


def _simulated(kernel: Evidence, index: int, figure: str) -> _Counts | None:
    row = kernel.executed.closest.instruction(index)
    actual, ideal = getattr(row, figure), getattr(row, f"{figure}_ideal")
    return (actual / kernel.warps, ideal / kernel.warps) if actual and ideal else None


def _seen_in_code(kernel: Evidence) -> tuple[str, ...]:
    """A stride along x scatters a warp in any usual block; banks turn on the block's very shape."""
    if warps_are_rows(kernel):
        return _SECTORS, _WAVEFRONTS
    return () if kernel.subject.launch else (_SECTORS,)


def _strided(code: Code, index: int, figure: str) -> _Counts | None:
    access = code[index]
    kinds = GLOBAL_ACCESS if figure == _SECTORS else {"shared-load", "shared-store"}
    size = access.effects.lane_bytes if access.classes & kinds else None
    stride = lane_stride(code, index) if size and "matrix-move" not in access.classes else None
    if not (size and stride):
        return None
    if figure == _SECTORS:
        return code.runs(index) * min(stride, _SECTOR_BYTES), code.runs(index) * size
    unit = max(size, _WORD)
    ways = gcd(stride // unit, _WORD * WARP_SIZE // unit)
    known = stride < RUN_TIME and stride % unit == 0
    return (code.runs(index) * ways, code.runs(index)) if known else None


def _wasteful_groups(kernel: Evidence) -> Iterator[_Fault]:
    """From the simulation where there is one, else from the strides in the code."""
    code, seen = (
        (kernel.simulated_code, ()) if kernel.simulated else (kernel.code, _seen_in_code(kernel))
    )

    def waste(index: int, figure: str) -> _Counts | None:
        if kernel.simulated:
            counts = _simulated(kernel, index, figure)
        else:
            counts = _strided(code, index, figure) if figure in seen else None
        return counts if counts and counts[0] >= _WASTEFUL * counts[1] > 0 else None

    for group in groups_of(code, code.of_class(*ACCESS_NOUNS)):
        sectors = {index: waste(index, _SECTORS) for index in group.indices}
        wavefronts = {index: waste(index, _WAVEFRONTS) for index in group.indices}
        if indices := [index for index in group.indices if sectors[index] or wavefronts[index]]:
            counts = _total(sectors.values()), _total(wavefronts.values())
            yield _Fault(replace(group, indices=indices), None, *counts)


def _faults(kernel: Evidence) -> list[_Fault]:
    faults = list(_wasteful_groups(kernel))
    for group, narrowness in narrow_groups(kernel):
        if narrowness == "tile" and not _is_dense(kernel, group):
            continue
        same = [n for n, each in enumerate(faults) if _are_same(kernel, each.group, group)]
        # One scattered word a thread is not helped by a wider access.
        for number in same if narrowness not in ("single", "busy") else ():
            faults[number] = replace(faults[number], narrow=narrowness)
        faults += [] if same else [_Fault(group, narrowness)]
    return faults


def _is_dense(kernel: Evidence, group: Group) -> bool:
    """Whether a tile's elements lie side by side. If lanes repeat or scatter, none can widen."""
    if not kernel.simulated or kernel.simulated_code is not group.code:
        return True
    rows = [kernel.executed.closest.instruction(index) for index in group.indices]
    asked, sectors, ideal = (
        sum(getattr(row, name) or 0 for row in rows)
        for name in ("global_bytes", _SECTORS, f"{_SECTORS}_ideal")
    )
    repeats = asked >= _WASTEFUL * _SECTOR_BYTES * ideal
    return not ideal or not (repeats or sectors * (group.size or _WORD) > WIDEST * ideal)


def _explained(kernel: Evidence) -> Iterator[_Fault]:
    """A copy may be wrong in global memory for one reason, and in shared memory for another."""
    for code, faults in group_by(_faults(kernel), lambda each: each.group.code).items():
        told = [each for each in faults if not _is_slight(kernel, each)]
        causes = Causes(kernel, code, [x.group for x in told if not _transposes(kernel, x)])
        for each in faults:
            if _transposes(kernel, each):
                yield each
            elif each not in told:
                yield replace(each, why=NO_REMEDY)
            else:
                if each.wavefronts:
                    yield _Fault(
                        each.group, None, None, each.wavefronts, causes.of_shared(each.group)
                    )
                if each.narrow or each.sectors:
                    why = causes.of_global(each.group, each.narrow, bool(each.sectors))
                    narrow = each.narrow if why.widens else None
                    yield _Fault(each.group, narrow, each.sectors, None, why)


def _is_slight(kernel: Evidence, fault: _Fault) -> bool:
    """Whether it is a small part of the kernel's global accesses."""
    if fault.narrow == "busy":
        return True
    if fault.wavefronts or not kernel.simulated:
        return False
    requests, sectors = _traffic(kernel, fault.group.code)
    if fault.sectors and fault.sectors[0] - fault.sectors[1] >= _SMALL_PART * sectors:
        return False
    least = _PART_WORTH_PACKING if fault.narrow == "single" else _SMALL_PART
    return not fault.narrow or fault.group.code.runs(*fault.group.indices) < least * requests


@lru_cache(maxsize=2)
def _traffic(kernel: Evidence, code: Code) -> tuple[float, float]:
    """The requests and the sectors of one warp, with TMA's bytes as sectors too."""
    sums = kernel.executed.closest.sums()
    (sectors, _), (copied, _) = (sums[name] or (0, 0) for name in (_SECTORS, "tma_bytes"))
    requests = code.runs(*code.of_class(*GLOBAL_ACCESS))
    return requests, (sectors + copied / _SECTOR_BYTES) / kernel.warps


def _are_same(kernel: Evidence, written: Group, made: Group) -> bool:
    if (written.noun, written.size, bool(written.loop)) != (made.noun, made.size, bool(made.loop)):
        return False
    if written.code is made.code:
        return not set(written.indices).isdisjoint(made.indices)
    origins = set(map(kernel.subject.line_map.origin, made.indices))
    return None in origins or not origins.isdisjoint(written.indices)


@lru_cache(maxsize=1)
def _causes(kernel: Evidence) -> list[tuple[_Fault, Hit]]:
    """Groups of one loop that are wrong in the same way are taken to have one cause."""
    alike = defaultdict(list)
    for each in _explained(kernel):
        ways = each.narrow, bool(each.sectors), bool(each.wavefronts), _transposes(kernel, each)
        alike[each.group.code, each.group.loop, each.group.size, ways, each.why].append(each)
    causes = []
    for faults in alike.values():
        indices = [index for each in faults for index in each.group.indices]
        whole = _Fault(
            replace(faults[0].group, indices=indices),
            faults[0].narrow,
            _total(each.sectors for each in faults),
            _total(each.wavefronts for each in faults),
            faults[0].why,
        )
        causes.append((whole, _hit(kernel, whole, [each.group for each in faults])))
    return causes


def _named(kernel: Evidence, groups: Sequence[Group]) -> tuple[str, list[str]]:
    """As in "loads of a and b", and the tensors' names."""
    tensors: dict[str, list[str | None]] = defaultdict(list)
    for group in groups:
        pointer = pointer_of(kernel, group)
        tensors[group.noun].append(pointer[1] if pointer else None)
    parts, known = [], []
    for noun, names in tensors.items():
        named = sorted(set(filter(None, names))) if all(names) else []
        parts.append(
            f"{noun} {'to' if noun == 'stores' else 'of'} {listed(named)}" if named else noun
        )
        known += named
    return listed(parts), known


def _hit(kernel: Evidence, fault: _Fault, groups: Sequence[Group]) -> Hit:
    group, code = fault.group, fault.group.code
    size = group.size or WIDEST
    width = f" of {plural(size, 'byte')} a thread" if group.size else ""
    count = plural(len(group.indices), "instruction")
    figures = [count + width + " on each pass" * bool(group.loop)]
    words, weight = [], 0.0
    if fault.narrow:
        words.append("narrow")
        weight += _ACCESS_COST * code.runs(*group.indices) * (1 - size / WIDEST)
    for word, unit, counts in (
        ("uncoalesced", "sectors", fault.sectors),
        ("conflicting", "wavefronts", fault.wavefronts),
    ):
        if counts:
            words.append(word)
            figures.append(f"{counts[0] / counts[1]:.1f}x the ideal {unit}")
            weight += counts[0] - counts[1]
    if words == ["narrow"]:
        figures.append(f"where one can move {WIDEST}")
    elif not kernel.simulated:
        unknown = any((lane_stride(code, i) or 0) >= RUN_TIME for i in group.indices)
        lanes = "if all lanes run" + " in one row of the block" * (not warps_are_rows(kernel))
        figures.append(lanes + " and the run-time stride is large" * unknown)
    what, tensors = _named(kernel, groups)
    hit = Hit(f"{listed(words)} {what}", ", ".join(figures), weight, code, group.indices)
    if _transposes(kernel, fault):
        fix = f"Store {listed(tensors) or 'this operand'} with K contiguous (for B: column-major)."
        mma = "wgmma" if kernel.code.of_class("wgmma") else "tcgen05.mma"
        return replace(hit, cause=_TRANSPOSED[mma], fix=fix)
    return replace(hit, cause=fault.why.cause, fix=fault.why.fix, faint=fault.why.idle)


def _transposes(kernel: Evidence, fault: _Fault) -> bool:
    """Narrow copies beside wide ones, for an MMA that cannot transpose its operands itself."""
    if not (kernel.front_end.tiled and fault.narrow and fault.group.noun == "copies"):
        return False
    code = kernel.written
    words = {
        word.lower() for i in code.of_class("wgmma", "tcgen05.mma") for word in code[i].modifiers
    }
    copies = groups_of(code, code.of_class("async-copy"), by_line=False)
    return not words.isdisjoint(_K_MAJOR) and any(each.size == WIDEST for each in copies)


def _narrow(kernel: Evidence) -> Iterator[Hit]:
    for fault, hit in _causes(kernel):
        if fault.narrow:
            words = fault.narrow != "tile" and fault.group.size == _WORD
            advice = words and not (fault.sectors and kernel.simulated)
            yield replace(hit, advice=advice)


def _wasteful(
    figure: str, counts_of: Callable[[_Fault], _Counts | None], kernel: Evidence
) -> Iterator[Hit]:
    kinds = GLOBAL_ACCESS if figure == _SECTORS else ("shared-load", "shared-store", "async-copy")
    if not kernel.code.of_class(*kinds, "generic-load", "generic-store"):
        return
    for fault, hit in _causes(kernel):
        counts = counts_of(fault)
        grave = counts and counts[0] >= _GRAVE * counts[1]
        # Where the compiler lays shared memory out, the source has no sure way to mend it.
        unsure = figure == _WAVEFRONTS and kernel.front_end.tiled and not fault.narrow
        weighs = hit.weight >= _WORTH_TELLING * kernel.code.work
        if counts and (grave and weighs if unsure else grave or weighs):
            sure = (
                grave
                and kernel.simulated
                and not (unsure or fault.why.needed or is_halo(kernel, fault.group))
            )
            yield replace(hit, advice=not sure)
    if not kernel.simulated and figure in _seen_in_code(kernel):
        raise CannotCheckError(
            f"only even strides were looked for; {kernel.simulation}", partly=True
        )
    unknowns = kernel.executed.closest.unknowns
    if causes := [each.depends_on for each in unknowns if figure in each.figures]:
        raise CannotCheckError(f"some accesses depend on {causes[0]}", partly=True)


RULES = (
    Rule(
        name="narrow-access",
        title="Global memory is accessed a few bytes at a time",
        severity="warning",
        check=_narrow,
        detects="Loads, stores or copies of at most 4 bytes: four or more that a thread makes for "
        "one tile or at neighbouring addresses, or those of a kernel that only streams. Gathers "
        "and broadcasts are left out, as are indices that a tile program cannot make contiguous. "
        "Coalesced 4-byte accesses in CUDA C++ are advice.",
        cause="The compiler could not prove that 16 bytes are contiguous, aligned and under one "
        "mask.",
        fix="Move 16 aligned bytes at once, as a float4 or a uint4.",
    ),
    Rule(
        name="uncoalesced-access",
        title="A warp's global accesses are scattered",
        severity="warning",
        check=partial(_wasteful, _SECTORS, lambda fault: fault.sectors),
        detects="Accesses that touch at least twice the 32-byte sectors that their bytes need, in "
        "a simulation of the launch. Below three times, for a halo of wider loads, or where the "
        "launch never uses the bytes in between, it is "
        "advice. " + _WITHOUT_A_LAUNCH,
        cause="Neighbouring threads do not access neighbouring addresses.",
        fix="Have neighbouring lanes take neighbouring elements. If other accesses need the "
        "present order, transpose through shared memory.",
    ),
    Rule(
        name="bank-conflict",
        title="Shared-memory accesses collide in their banks",
        severity="warning",
        check=partial(_wasteful, _WAVEFRONTS, lambda fault: fault.wavefronts),
        detects="Shared accesses that take at least twice the wavefronts that their bytes need, in "
        "a simulation of the launch. Below three times it is advice. So is a layout that a tile "
        "compiler chose, which is told only from three times, and where it weighs. "
        + _WITHOUT_A_LAUNCH,
        cause="Threads of one warp access different words of the same one of the 32 banks.",
        fix="Have a warp's lanes take neighbouring words. If they go down a column of a tile, "
        "choose a row length that puts them in different banks (tile[32][33]), or swizzle.",
    ),
)
