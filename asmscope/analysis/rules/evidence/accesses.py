"""Groups a kernel's memory accesses, and says what is wrong with each group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from asmscope.analysis.kernel.work import GLOBAL_ACCESS, global_bytes
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.strides import lane_stride
from asmscope.analysis.rules.evidence.values import Varies, address_of
from asmscope.core.launch import Argument, Buffer
from asmscope.flow.cfg.loops import Loop
from asmscope.isa.model import Symbol

Narrowness = Literal["adjacent", "tile", "single", "busy"]  # "busy": beside much other work

WIDEST = 16
_FEWEST_TO_JOIN = 4
_STREAMING = 24  # instructions for each access, in a kernel that does little else
ACCESS_NOUNS = {
    "async-copy": "copies",
    "global-load": "loads",
    "global-store": "stores",
    "shared-load": "shared loads",
    "shared-store": "shared stores",
    "generic-load": "loads",
    "generic-store": "stores",
    "atomic": "atomics",
}


@dataclass(frozen=True)
class Group:
    """Accesses of one kind and width, from one source line, in one loop."""

    code: Code
    noun: str
    size: int | None  # None for shared memory and generic addresses
    loop: Loop | None
    indices: Sequence[int]


def groups_of(code: Code, indices: Iterable[int], by_line: bool = True) -> list[Group]:
    found = defaultdict(list)
    for index in indices:
        each = code[index]
        noun = next(noun for name, noun in ACCESS_NOUNS.items() if name in each.classes)
        size = global_bytes([each]) or None
        key = noun, size, code.flow.work_loop_of(index), each.source if by_line else None
        found[key].append(index)
    return [Group(code, *key[:3], members) for key, members in found.items()]


def narrow_groups(kernel: Evidence) -> Iterator[tuple[Group, Narrowness]]:
    """Gathers, broadcasts and flags cannot be widened, so they are left out."""
    code = kernel.code
    accesses = code.of_class(*GLOBAL_ACCESS)
    narrow = [
        index
        for index in accesses
        if (global_bytes([code[index]]) or WIDEST) <= 4
        and code[index].effects.order == "weak"
        and _address_varies(code, index) & (Varies.THREAD | Varies.DATA) == Varies.THREAD
    ]
    streams = len(narrow) == len(accesses) and code.work <= _STREAMING * code.runs(*narrow)
    streams = streams and not code.of_class("shared-store", "atomic")
    loads, stores = (code.by_loop(code.of_class(each)) for each in ("global-load", "global-store"))
    streams = streams and all(_packs(group) for group in groups_of(code, narrow))
    streaming = loads.keys() & stores.keys() if streams else set()
    for group in groups_of(code, narrow, by_line=kernel.front_end.tiled):
        if len(group.indices) >= _FEWEST_TO_JOIN and kernel.front_end.tiled:
            yield group, "tile"
        elif adjacent := _adjacent(group):
            yield replace(group, indices=adjacent), "adjacent"
        elif _packs(group) and (
            group.loop in streaming or (len(group.indices) >= _FEWEST_TO_JOIN and group.size != 4)
        ):
            yield group, "single"
        elif _packs(group):
            yield group, "busy"


def _packs(group: Group) -> bool:
    """Whether neighbouring threads take neighbouring elements, which one of them could take."""
    return lane_stride(group.code, group.indices[0]) == group.size


def _adjacent(group: Group) -> list[int]:
    """Those in a run of four or more that one thread makes at neighbouring addresses."""
    code, size = group.code, group.size or 4
    bases: dict[object, dict[int, int]] = defaultdict(dict)
    for index in group.indices:
        if address := address_of(code[index]):
            base = str(address.base), *code.values.writers(index, address)
            bases[base, code.flow.graph.block_numbers[index]][address.offset] = index
    joined: set[int] = set()
    for offsets in bases.values():
        for start in offsets:
            run = [start + step * size for step in range(_FEWEST_TO_JOIN)]
            if start % (size * _FEWEST_TO_JOIN) == 0 and all(each in offsets for each in run):
                joined.update(offsets[each] for each in run)
    return sorted(joined)


def as_written(kernel: Evidence, group: Group) -> int | None:
    """The PTX of the group's first access."""
    index, lines = group.indices[0], kernel.subject.line_map
    if group.code.isa == "ptx":
        return index
    return lines.origin(index) if lines.does_its_job(index) else None


def arguments_read(kernel: Evidence, indices: Iterable[int]) -> Iterator[tuple[str, Argument]]:
    """By these PTX instructions, each with its parameter's name."""
    code, ptx, launch = kernel.ptx, kernel.subject.ptx, kernel.subject.launch
    visible = [x.name for x in ptx.parameters if "hidden" not in x.attributes] if ptx else []
    arguments = dict(zip(visible, launch.args if launch else (), strict=False))
    for index in indices:
        read = address_of(code[index]) if "constant-load" in code[index].classes else None
        if read and isinstance(read.base, Symbol) and read.base.name in arguments:
            yield read.base.name, arguments[read.base.name]


def pointer_of(kernel: Evidence, group: Group) -> tuple[str, str | None] | None:
    """The parameter that global accesses go through, and its tensor, if there is one choice."""
    index = as_written(kernel, group) if group.size else None
    if index is None or not (address := address_of(kernel.ptx[index])):
        return None
    read = arguments_read(kernel, kernel.ptx.values.ancestors(index, address))
    found = {(name, each.tensor) for name, each in read if isinstance(each, Buffer)}
    return found.pop() if len(found) == 1 else None


def held_of(kernel: Evidence, group: Group) -> int | None:
    """A thread's bytes of the group's tile, before ptxas unrolls any loop."""
    index = as_written(kernel, group)
    if index is None or not kernel.ptx[index].source:
        return None
    code = kernel.ptx
    tiles = groupby(code.of_class(*GLOBAL_ACCESS), lambda i: (code[i].source, code[i].opcode))
    tile = next((each for _, alike in tiles if index in (each := list(alike))), [])
    return len(tile) * (group.size or 0)


def is_trimmed(kernel: Evidence, group: Group) -> bool:
    """Whether ptxas left out the bytes of an access that are never used."""
    index = as_written(kernel, group)
    return index is not None and (kernel.ptx[index].effects.lane_bytes or 0) > (group.size or 0)


def _address_varies(code: Code, index: int) -> Varies:
    address = address_of(code[index])
    return code.values.varies(index, address) if address else Varies(0)


def is_gather(code: Code, index: int) -> bool:
    return Varies.DATA in _address_varies(code, index)


def differs_by_thread(code: Code, index: int) -> bool:
    return Varies.THREAD in _address_varies(code, index)


def is_halo(kernel: Evidence, group: Group) -> bool:
    """Whether wider loads beside these read the same array, and may have fetched its sectors."""
    pointer = pointer_of(kernel, group) if group.noun == "loads" else None
    code = group.code
    rows = (i for i in code.of_class("global-load") if differs_by_thread(code, i))
    loads = groups_of(code, rows) if pointer else ()
    wider = (x for x in loads if x.loop is group.loop and (x.size or 0) > (group.size or WIDEST))
    return any(pointer_of(kernel, each) == pointer for each in wider)
