"""Why accesses are narrow, scattered or in conflict, told by the addresses that they really use."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from asmscope.analysis.kernel.work import GLOBAL_ACCESS
from asmscope.analysis.rules.evidence.accesses import (
    WIDEST,
    Group,
    Narrowness,
    groups_of,
    held_of,
    is_halo,
    is_trimmed,
)
from asmscope.analysis.rules.evidence.alignment import GIVEN, Obstacles, obstacles_of
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.strides import lane_stride
from asmscope.core.grouping import group_by
from asmscope.core.text import listed

if TYPE_CHECKING:
    from asmscope.analysis.rules.evidence.footprints import Footprint, Footprints

_SECTOR, _LINE = 32, 128
_FEW_THREADS = 1 / 4
_SPAN_SEEN = 2 / 3  # of all that a launch covers, by the sampled blocks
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
        "No other order of the accesses helps. Only keeping these elements side by side does, in "
        "an array of their own, if the code that shares them can do that.",
    ),
    "picked": (
        "Each access picks {bytes} adjacent bytes at a time from rows that the block takes whole.",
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


UNEXPLAINED, NO_REMEDY = Why(), Why(idle=True)


class Causes:
    """For some groups of one listing."""

    def __init__(self, kernel: Evidence, code: Code, groups: Sequence[Group]) -> None:
        self._kernel, self._code, self._groups = kernel, code, groups
        self._global = [i for i in code.of_class(*GLOBAL_ACCESS) if code.runs(i)]

    @cached_property
    def _footprints(self) -> "Footprints | None":
        loops, code = {each.loop for each in self._groups}, self._code
        tiled = self._kernel.front_end.tiled
        near = [i for i in self._global if not tiled or code.flow.work_loop_of(i) in loops]
        own = [index for each in self._groups for index in each.indices if code.runs(index)]
        return self._kernel.footprints(code, [*near, *own])

    def _why(self, name: str, **figures: object) -> Why:
        cause, fix = _WORDS[name]
        own = self._kernel.front_end
        # The words above for threads are those of CUDA C++, and another language's come first.
        fix = own.remedies.get(name, fix if own.tiled or "narrow-access" not in own.fixes else "")
        apart = name in ("short-rows", "sparse", "picked")
        return Why(cause.format(**figures), fix.format(**figures) or None, widens=not apart)

    def _by_array(self, indices: Sequence[int]) -> dict[object, list[int]]:
        """Accesses of one kind, in one loop, to one allocation."""
        seen = self._footprints
        return {
            (each.noun, each.loop, buffer): found
            for each in self._joined(groups_of(self._code, indices, by_line=False))
            for buffer, found in group_by(each.indices, seen.buffer if seen else bool).items()
        }

    @staticmethod
    def _joined(groups: Sequence[Group]) -> list[Group]:
        """Whatever their width."""
        kinds = group_by(groups, lambda each: (each.noun, each.loop)).items()
        return [
            Group(alike[0].code, noun, None, loop, [i for each in alike for i in each.indices])
            for (noun, loop), alike in kinds
        ]

    @cached_property
    def _arrays(self) -> dict[object, "Footprint"]:
        seen, arrays = self._footprints, self._by_array(self._global).items()
        return {key: x for key, indices in arrays if seen and (x := seen.of(indices))}

    def _tile_and_array(self, group: Group) -> "tuple[Footprint, Footprint] | None":
        """What the group takes of its main array, and what all its like in the loop take."""
        key, indices = max(self._by_array(group.indices).items(), key=lambda each: len(each[1]))
        tile = self._footprints and self._footprints.of(indices)
        return (tile, self._arrays.get(key, tile)) if tile else None

    def _is_sparse(self, group: Group, array: "Footprint") -> bool:
        """Whether the whole launch asks for too few bytes to fill the sectors in its range."""
        seen, run = self._footprints, self._kernel.run_in(self._code.isa)
        if not (seen and run) or array.row >= _SECTOR:
            return False
        buffers = set(map(seen.buffer, group.indices)) - {None}
        alike = [i for i in self._global if seen.buffer(i) in (*buffers, None)]
        kinds = [x.indices for x in groups_of(self._code, alike) if x.noun == group.noun]
        asked = [run.instruction(i).global_bytes for each in kinds for i in each]
        if None in asked:
            return False
        share = sum(filter(None, asked)) / len(buffers) / array.repeats / max(array.span, 1)
        return share * _SPAN_SEEN <= min(array.row / _SECTOR * 4, 1) / 2

    def of_global(self, group: Group, narrow: Narrowness | None, scattered: bool) -> Why:
        found = self._tile_and_array(group)
        if scattered and found and self._is_sparse(group, found[1]):
            return self._why("sparse", bytes=found[1].row)
        if self._kernel.front_end.tiled:
            return self._in_a_tile(group, narrow, scattered, found)
        if scattered and self._is_fragment(group):
            return self._why("fragments")
        targets = self._footprints and self._footprints.of(self._like(group), shared=True)
        if found and targets and group.noun == "copies" and targets.own < found[1].own:
            return self._why("scattering-copies")
        if not scattered or (narrow and not found):
            joined = min(found[1].own, WIDEST) if found else WIDEST
            joined = max(1 << joined.bit_length() - 1, 4 * (group.size or 1))
            return self._why("pieces" if narrow == "adjacent" else "one-each", bytes=joined)
        if is_halo(self._kernel, group):
            return self._why("halo")
        return self._among_threads(group, found[1]) if found else UNEXPLAINED

    def _is_fragment(self, group: Group) -> bool:
        subject = self._kernel.subject
        origin = subject.line_map.origin if self._code.isa == "sass" else int
        origins = [origin(index) for index in group.indices] if subject.ptx else []
        return any(i is not None and self._kernel.ptx[i].mnemonic == "wmma" for i in origins)

    def _like(self, group: Group) -> list[int]:
        """The accesses of its kind and width in its loop, from any line."""
        kind = group.noun, group.loop, group.size
        return [i for x in self._groups if (x.noun, x.loop, x.size) == kind for i in x.indices]

    def _own_run(self, taken: "Footprint") -> Why | None:
        """Lanes that lie side by side, each with more than one access's worth."""
        if not (taken.is_steady and taken.sizes.max() < taken.own == taken.x_step):
            return None
        if taken.own > WIDEST:
            return self._why("long-runs", bytes=taken.own)
        return self._why("pieces", bytes=taken.own) if taken.own.bit_count() == 1 else None

    def _among_threads(self, group: Group, array: "Footprint") -> Why:
        arrays, step = self._arrays.values(), abs(array.x_step)
        along_x = [each for each in arrays if 0 < abs(each.x_step) <= min(each.own, WIDEST)]
        broadcast = (each for each in arrays if not each.x_step)
        swaps = not along_x and all(abs(each.y_step) < _SECTOR for each in broadcast)
        if swaps and any(0 < each.y_step <= each.own <= each.x_step for each in arrays):
            return self._why("swapped-axes")
        if (array.walks and step >= _SECTOR) or step > array.own >= _SECTOR:
            return self._why("own-rows", bytes=f"{step:,}")
        if why := self._own_run(array):
            return why
        only_moves = along_x and not self._code.of_class("shared-store", "shuffle", "mma")
        if only_moves and step >= _SECTOR and not self._code.of_class("multiply-add"):
            return self._why("transposing", bytes=f"{step:,}")
        return self._why("short-rows" if array.row < _SECTOR else "across-rows", bytes=array.row)

    def _in_a_tile(
        self,
        group: Group,
        narrow: Narrowness | None,
        scattered: bool,
        found: "tuple[Footprint, Footprint] | None",
    ) -> Why:
        if is_trimmed(self._kernel, group):
            return NO_REMEDY
        tile, array = found or (None, None)
        if tile and array and scattered and tile.row < _SECTOR:
            return self._why("picked" if array.row >= _SECTOR else "short-rows", bytes=tile.row)
        if tile and scattered and tile.x_step != tile.own and not narrow:
            return NO_REMEDY  # a mask thins the lanes out, or the tile is laid out for another use
        if group.size == WIDEST:  # the cache serves the other half of each sector
            return UNEXPLAINED if self._kernel.front_end.decorator else NO_REMEDY
        if not tile and narrow:
            return self._unproven(group, narrow, None)
        if not tile:  # where no sampled block came this far, no fix can be told
            return NO_REMEDY if self._kernel.simulated else UNEXPLAINED
        # A vector that is spread over a tile is loaded in that tile's layout.
        spread = tile.repeats >= 2 and (self._beside_wider(group) or tile.own > tile.sizes.max())
        spread = spread or (tile.takers <= _FEW_THREADS and self._beside_wider(group))
        if spread or tile.repeats > WIDEST or tile.row < WIDEST or tile.x_step < 0:
            return NO_REMEDY
        return self._unproven(group, narrow, tile)

    def _beside_wider(self, group: Group) -> bool:
        near = self._code.by_loop(self._global).get(group.loop, ())
        wide = any(self._code[index].effects.lane_bytes == WIDEST for index in near)
        return wide or bool(self._code.of_class("mma"))

    def _unproven(self, group: Group, narrow: Narrowness | None, tile: "Footprint | None") -> Why:
        """A launch tells a tile compiler what divides by 16, so that may not be what is lacking."""
        own = self._kernel.front_end
        small = NO_REMEDY if self._beside_wider(group) else self._why("wider-tile")
        held = held_of(self._kernel, group) or (tile and tile.held)
        if held == group.size if held else narrow == "single":
            return small
        if (found := obstacles_of(self._kernel, group)) is None:
            return UNEXPLAINED
        if 1 in found.of_kind("step", "argument") and "unit-stride" in own.remedies:
            return self._why("unit-stride")
        if not tile and not 0 < (lane_stride(self._code, group.indices[0]) or 0) <= WIDEST:
            return NO_REMEDY  # a column, or a vector that is spread over a tile
        if found.of_kind("computed"):
            runs_on = tile and tile.row_alignment == WIDEST
            return self._why("computed-index") if runs_on else NO_REMEDY
        if found.address or found.mask:
            return self._obstacle(group, found, tile, min(held or WIDEST, WIDEST))
        if tile and tile.row_alignment < WIDEST:
            return self._misaligned(tile)
        if self._is_untold():
            return self._why("untold-size")
        if "plainer-indices" in own.remedies:
            return self._why("plainer-indices")
        return small if own.unrolls_loops or (held and held < WIDEST) else NO_REMEDY

    def _misaligned(self, tile: "Footprint") -> Why:
        if tile.shift:
            return self._why("shifted-rows", bytes=tile.shift)
        return self._why("unaligned-rows", bytes=tile.row_alignment)

    def _obstacle(self, group: Group, found: Obstacles, tile: "Footprint | None", most: int) -> Why:
        """Every obstacle must go, so one that cannot leaves no fix. A thread holds `most` bytes."""
        launch, whys = self._kernel.subject.launch, []
        kinds = {each.kind for each in found.address}
        axes = {each.value for each in found.address if each.kind == "block"}
        moving = not launch or any(launch.grid[axis] > 1 for axis in axes)
        if "step" in kinds or found.of_kind("unknown"):
            return NO_REMEDY
        if "loaded" in kinds:
            if not found.through_loaded_pointer:
                return NO_REMEDY  # the data says where a row starts
            whys.append(self._why("loaded-pointer"))
        if moving:
            return self._misaligned(tile) if tile and tile.row_alignment < WIDEST else NO_REMEDY
        if axes:
            whys.append(self._why("idle-axis", axis=listed(["xyz"[x] for x in sorted(axes)])))
        ragged = any(each.kind not in GIVEN for each in found.mask)
        if odd := found.of_kind(*GIVEN):
            values = listed([f"{each:,}" for each in odd])
            why = self._why("odd-size", values=values)
            constant = self._kernel.front_end.remedies.get("constant-size")
            if constant and all(each % (most // (group.size or 1)) == 0 for each in odd):
                why = why._replace(fix=constant.format(values=values))
            elif "argument" in kinds and "stride" not in kinds:
                return NO_REMEDY  # an offset, which no padding moves
            elif "stride" not in kinds:
                why, ragged = why._replace(fix=None), True
            whys.append(why)
        if ragged:
            whys.append(self._why("ragged-bound"))
        return whys[0]._replace(fix=" ".join(x.fix for x in whys if x.fix) or None)

    def _is_untold(self) -> bool:
        """Whether more of the arguments divide by 16 than the compiler was told of."""
        subject = self._kernel.subject
        assumed = subject.kernel.module.build.assumptions.values()
        sizes = [x for x in subject.launch.args if isinstance(x, int)] if subject.launch else []
        # Triton is told of each argument, and cuTile of each array's sizes and strides, as "16n".
        told = sum(len(re.findall(r"multiple of|\dn\b", each)) for each in assumed)
        return bool(assumed) and sum(each % WIDEST == 0 for each in sizes) > told

    def of_shared(self, group: Group) -> Why:
        code, seen = self._code, self._footprints
        alike = (x for x in self._groups if (x.noun, x.loop) == (group.noun, group.loop))
        own = seen and seen.of(group.indices, shared=True)
        # A copy also takes further passes where its lanes read from many lines.
        source = seen and seen.of(group.indices[:1]) if group.size == WIDEST else None
        if (
            own
            and group.noun == "copies"
            and (not own.collision or (source and source.row < _LINE))
        ):
            return NO_REMEDY
        if self._kernel.front_end.tiled:
            line = code[group.indices[0]].source
            reduces = line and any(code[i].source == line for i in code.of_class("shuffle"))
            return self._why("reduction-banks") if reduces else UNEXPLAINED
        if self._is_fragment(group):
            return self._why("fragment-banks")
        both = seen and seen.of((index for each in alike for index in each.indices), shared=True)
        if not (own and both and own.collision):
            return UNEXPLAINED
        rows = self._why("bank-rows", bytes=f"{own.collision:,}")
        return self._own_run(own) or self._own_run(both) or rows
