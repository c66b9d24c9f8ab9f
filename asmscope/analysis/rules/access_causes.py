"""Why accesses are narrow, scattered or in conflict, told by the addresses that they really use."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from asmscope.analysis.kernel.work import GLOBAL_ACCESS
from asmscope.analysis.rules.access_words import NO_REMEDY, UNEXPLAINED, Why, why_named
from asmscope.analysis.rules.evidence.accesses import (
    WIDEST,
    Group,
    Narrowness,
    differs_by_thread,
    groups_of,
    is_halo,
    is_trimmed,
)
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.values import address_of
from asmscope.analysis.rules.narrow_tiles import why_narrow
from asmscope.core.grouping import group_by

if TYPE_CHECKING:
    from asmscope.analysis.rules.evidence.footprints import Footprint, Footprints

_SECTOR, _LARGEST_RECORD, _LINE = 32, 64, 128
_FEW_THREADS = 1 / 4
_SPAN_SEEN = 2 / 3  # of all that a launch covers, by the sampled blocks


class Causes:
    """For some groups of one listing."""

    def __init__(self, kernel: Evidence, code: Code, groups: Sequence[Group]) -> None:
        self._kernel, self._code, self._groups = kernel, code, groups
        self._why = partial(why_named, kernel)
        self._global = [i for i in code.of_class(*GLOBAL_ACCESS) if code.runs(i)]

    @cached_property
    def _footprints(self) -> "Footprints | None":
        loops, code = {each.loop for each in self._groups}, self._code
        tiled = self._kernel.front_end.tiled
        near = [i for i in self._global if not tiled or code.flow.work_loop_of(i) in loops]
        own = [index for each in self._groups for index in each.indices if code.runs(index)]
        return self._kernel.footprints(code, [*near, *own])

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
        if not (seen and run) or array.row >= _SECTOR or array.is_filled:
            return False
        buffers = set(map(seen.buffer, group.indices)) - {None}
        alike = [i for i in self._global if seen.buffer(i) in (*buffers, None)]
        alike = [i for i in alike if differs_by_thread(self._code, i)]
        kinds = [x.indices for x in groups_of(self._code, alike) if x.noun == group.noun]
        asked = [run.instruction(i).global_bytes for each in kinds for i in each]
        if None in asked:
            return False
        share = sum(filter(None, asked)) / len(buffers) / array.repeats / max(array.span, 1)
        return share * _SPAN_SEEN <= min(2 * array.row / _SECTOR, 1 / 2)  # twice one block's share

    def of_global(self, group: Group, narrow: Narrowness | None, scattered: bool) -> Why:
        found = self._tile_and_array(group)
        if scattered and found and self._is_sparse(group, found[1]):
            row, step = found[1].row, found[1].x_step
            is_record = row < step <= _LARGEST_RECORD
            return self._why("fields", bytes=step) if is_record else self._why("sparse", bytes=row)
        if self._kernel.front_end.tiled:
            return self._in_a_tile(group, narrow, scattered, found)
        if scattered and self._is_fragment(group):
            return self._why("fragments")
        targets = self._footprints and self._footprints.of(self._like(group), shared=True)
        if found and targets and group.noun == "copies" and targets.own < found[1].own:
            return self._why("scattering-copies")
        if not scattered or (narrow and not found):
            if narrow != "adjacent" and not self._rows_start_aligned(group):
                return NO_REMEDY  # as in a stencil
            joined = min(found[1].own, WIDEST) if found else WIDEST
            joined = max(1 << joined.bit_length() - 1, 4 * (group.size or 1))
            if found and narrow == "adjacent" and found[0].own_alignment < joined:
                return NO_REMEDY
            return self._why("pieces" if narrow == "adjacent" else "one-each", bytes=joined)
        if is_halo(self._kernel, group) and not (found and found[1].row < _SECTOR):
            return self._why("halo")
        return self._among_threads(*found) if found else UNEXPLAINED

    def _rows_start_aligned(self, group: Group) -> bool:
        """With no addresses, as far as the constant offsets show."""

        def shift(index: int) -> int | None:
            seen = self._footprints and self._footprints.of([index])
            address = address_of(self._code[index])
            return seen.shift if seen else address.offset % WIDEST if address else 0

        return all(shift(index) == 0 for index in group.indices)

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
        if taken.own.bit_count() > 1:
            return None
        return (
            self._why("pieces", bytes=taken.own) if taken.own_alignment >= taken.own else NO_REMEDY
        )

    def _among_threads(self, tile: "Footprint", array: "Footprint") -> Why:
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
        if array.sizes.max() < array.own == array.x_step < WIDEST:
            return self._why("records", bytes=array.own)
        if tile.row < _SECTOR <= array.row:  # the edge of a tile, or one field of a record
            return self._why("picked", bytes=tile.row) if 0 < tile.x_step <= _SECTOR else NO_REMEDY
        if array.row < step <= _LARGEST_RECORD:
            return self._why("fields", bytes=step)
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
            return self._why("picked" if array.row > tile.row else "short-rows", bytes=tile.row)
        if tile and scattered and group.size != WIDEST and tile.own <= tile.sizes.max():
            return NO_REMEDY  # a mask thins the lanes out, or the tile is laid out for another use
        if group.size == WIDEST:  # the cache serves the other half of each sector
            return UNEXPLAINED if self._kernel.front_end.decorator else NO_REMEDY
        if not (tile or narrow):  # where no sampled block came this far, no fix can be told
            return NO_REMEDY if self._kernel.simulated else UNEXPLAINED
        beside_wider = self._beside_wider(group)
        if tile:
            # A vector that is spread over a tile is loaded in that tile's layout.
            spread = tile.repeats >= 2 and (beside_wider or tile.own > tile.sizes.max())
            spread = spread or (tile.takers <= _FEW_THREADS and beside_wider)
            if spread or tile.repeats > WIDEST or tile.row < WIDEST or tile.x_step < 0:
                return NO_REMEDY
        return why_narrow(self._kernel, group, narrow, tile, beside_wider)

    def _beside_wider(self, group: Group) -> bool:
        near = self._code.by_loop(self._global).get(group.loop, ())
        wide = any(self._code[index].effects.lane_bytes == WIDEST for index in near)
        return wide or bool(self._code.of_class("mma"))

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
