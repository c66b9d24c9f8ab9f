"""The causes of narrow, scattered and conflicting accesses, each with its fix."""

from typing import NamedTuple

from asmscope.analysis.rules.evidence.code import Evidence
from asmscope.core.gpus import default_gpu

_FEW_WARPS = 16  # on an SM
_UNPROVEN = "The compiler could not prove that 16 bytes are contiguous, aligned and under one mask"

# The cause, and the fix unless the front end has a remedy of that name.
_WORDS = {
    "one-each": (
        "Each thread takes only a few bytes at a time, beside its neighbour's.",
        "Let each thread take 16 adjacent bytes with one access (a float4 or a uint4). That needs "
        "aligned rows, and a plain access for any elements that are left over.",
    ),
    "pieces": (
        "Each thread takes its adjacent bytes in several accesses.",
        "Move {bytes} bytes with each access, as one vector. Its address must be a multiple of "
        "{bytes}.",
    ),
    "scattering-copies": (
        "These copies put adjacent elements apart in shared memory, so each moves only one.",
        "Load them as one vector into registers and store them from there, or keep the tile in "
        "shared memory in the array's own order.",
    ),
    "long-runs": (
        "Each thread takes {bytes} adjacent bytes, so neighbouring lanes are that far apart.",
        "Share the row out differently: have neighbouring lanes take neighbouring pieces of 16 "
        "bytes, with one access for each.",
    ),
    "records": (
        "Each thread takes a record of {bytes} bytes in pieces, since no access has that width.",
        "Copy the block's records through shared memory with wide accesses. Or pad each to a power "
        "of two, or keep an array for each field.",
    ),
    "fields": (
        "Each thread takes a part of a record of {bytes} bytes.",
        "Keep an array for each field, so that neighbouring lanes take neighbouring elements.",
    ),
    "halo": (
        "These loads pick single elements from rows that wider loads also read.",
        "Where a neighbouring lane holds the element, take it by a shuffle.",
    ),
    "swapped-axes": (
        "threadIdx.x goes across the rows, and threadIdx.y along them.",
        "Swap the parts that x and y play in the indices, and in the launch.",
    ),
    "own-rows": (
        "Each thread walks along a row of its own, {bytes} bytes from the next lane's.",
        "Have a warp read along a row together, with neighbouring lanes on neighbouring elements: "
        "give each row to a warp, or bring a tile into shared memory in that order.",
    ),
    "transposing": (
        "Lanes are {bytes} bytes apart here, and side by side in other accesses.",
        "Give each block a 2D tile and pass it through shared memory, so that lanes run along the "
        "rows on both sides.",
    ),
    "across-rows": (
        "The block takes rows of {bytes} adjacent bytes, but a warp's lanes are spread over them.",
        "Have neighbouring lanes take neighbouring elements of one row.",
    ),
    "short-rows": (
        "A block takes only {bytes} adjacent bytes at a time, of sectors that hold 32.",
        "If other blocks or later passes take the elements in between, take at least 32 adjacent "
        "bytes at once, as a second axis of the tile. Or store the array with this axis "
        "contiguous.",
    ),
    "sparse": (
        "The launch uses {bytes} adjacent bytes at a time, and never those in between.",
        "None in this kernel: no other order of the accesses would fill the sectors. Only another "
        "layout of the data would.",
    ),
    "picked": (
        "Each access picks {bytes} adjacent bytes at a time from longer rows that the block takes.",
        "If the pattern allows, access the rows once, as a dense tile, and split or join the "
        "elements in registers. Or store the array so that the picked elements are adjacent.",
    ),
    "fragments": (
        "These are a wmma fragment's, and wmma decides which lane takes which element.",
        "Pass the tile through shared memory: move its rows with 16-byte accesses, and give wmma "
        "the copy.",
    ),
    "unaligned-rows": (
        "Rows of the tile start or end at multiples of only {bytes} bytes.",
        "Pad the rows, so that strides, offsets and mask bounds are multiples of 16 elements.",
    ),
    "shifted-rows": (
        "Each row of the tile starts {bytes} bytes past a multiple of 16.",
        "If the offset is that of a slice or a header, move it to a multiple of 16 elements. A "
        "window that is shifted against the others cannot be wider.",
    ),
    "odd-size": (
        _UNPROVEN + ". It looks for multiples of 16, and the address or the mask is made from "
        "{values}.",
        "Pad the tensor, so that {values} becomes a multiple of 16.",
    ),
    "unit-stride": (_UNPROVEN + ". An argument in the address is 1, and it was not told.", ""),
    "untold-size": (_UNPROVEN + ".", ""),
    "computed-index": (
        _UNPROVEN + ", since the index goes through a division, a clamp or the like.",
        "If the index runs on for 16 aligned bytes at a time, compute it for the row alone, and "
        "add a plain range for the contiguous axis. If it does not, the accesses cannot be wider.",
    ),
    "loaded-pointer": (_UNPROVEN + ", since the pointer comes from memory.", ""),
    "ragged-bound": (
        _UNPROVEN + ", since the mask's bound is known only as the kernel runs.",
        "Give the tiles that lie wholly inside the bound a path of their own, with no mask.",
    ),
    "idle-axis": (
        _UNPROVEN + ", since the address adds the block's index along {axis}.",
        "The index along {axis} is always 0 in this launch: leave it out of a build for such "
        "launches.",
    ),
    "wider-tile": ("The tile has less than 16 adjacent bytes for each thread.", ""),
    "plainer-indices": (_UNPROVEN + ".", ""),
    "bank-rows": (
        "Lanes that are {bytes} bytes apart meet in one of the 32 banks.",
        "If they are in different rows of a tile, swizzle its columns or change its padding, "
        "keeping wide accesses aligned. If in one row, have lanes take neighbouring words.",
    ),
    "fragment-banks": (
        "The rows of a wmma fragment start in the same few of the 32 banks.",
        "Pad the tile's rows by 16 or 32 bytes, and give wmma that leading dimension.",
    ),
    "reduction-banks": (
        "The compiler passes a reduction's partial results between warps through shared memory, "
        "in a layout of its own.",
        "",
    ),
}


class Why(NamedTuple):
    """With no `cause` or `fix`, the rule's own serves."""

    cause: str | None = None
    fix: str | None = None
    idle: bool = False  # the source has no way to do better
    widens: bool = True  # the elements lie side by side, so the accesses could be wider
    needed: bool = False  # the algorithm is likely to need this pattern


UNEXPLAINED, NO_REMEDY = Why(), Why(idle=True)


def why_named(kernel: Evidence, name: str, **figures: object) -> Why:
    cause, fix = _WORDS[name]
    own = kernel.front_end
    # The words above for threads are those of CUDA C++, and another language's come first.
    fix = own.remedies.get(name, fix if own.tiled or "narrow-access" not in own.fixes else "")
    if fix and name in ("wider-tile", "one-each") and _has_few_warps(kernel):
        fix += " Time it: this launch has few warps to hide latency with, and would have fewer."
    apart = name in ("short-rows", "sparse", "picked", "records", "fields")
    return Why(
        cause.format(**figures),
        fix.format(**figures) or None,
        widens=not apart,
        needed=name == "sparse",
    )


def _has_few_warps(kernel: Evidence) -> bool:
    gpu = default_gpu(kernel.subject.arch)
    return bool(gpu and kernel.subject.launch and kernel.warps < _FEW_WARPS * gpu.sms)
