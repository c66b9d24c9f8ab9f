"""Why a tile compiler left accesses narrow, and what would let it widen them.

Every obstacle must go before the accesses widen. So the fix names them all, and one that the source
cannot remove leaves no fix.
"""

import re
from typing import TYPE_CHECKING

from asmscope.analysis.rules.access_words import NO_REMEDY, UNEXPLAINED, Why, why_named
from asmscope.analysis.rules.evidence.accesses import WIDEST, Group, Narrowness, held_of
from asmscope.analysis.rules.evidence.alignment import GIVEN, UNIT, Obstacles, obstacles_of
from asmscope.analysis.rules.evidence.code import Evidence
from asmscope.analysis.rules.evidence.strides import lane_stride
from asmscope.core.text import listed

if TYPE_CHECKING:
    from asmscope.analysis.rules.evidence.footprints import Footprint

_MOST_TRIED = 16  # accesses of a group


def why_narrow(
    kernel: Evidence,
    group: Group,
    narrow: Narrowness | None,
    tile: "Footprint | None",
    beside_wider: bool,
) -> Why:
    """A tile that is small `beside_wider` ones is a scale or an index, and has to be."""
    own, held = kernel.front_end, held_of(kernel, group) or (tile and tile.held)
    small = NO_REMEDY if beside_wider else why_named(kernel, "wider-tile")
    whys = [small] * (held == group.size if held else narrow == "single")
    if (found := obstacles_of(kernel, group)) is None:
        return small if whys else UNEXPLAINED
    if UNIT in found.address and "unit-stride" in own.remedies:
        # Until it knows that stride, the compiler may lay the lanes across the rows.
        rest = {
            x._replace(kind="stride") if x.kind == "step" else x for x in found.address - {UNIT}
        }
        rest = {each for each in rest if each.kind != "stride" or each.value % WIDEST}
        bounds = {each for each in found.mask if each.kind == "loaded"}
        found = found._replace(address=rest, mask=bounds)
        whys += [NO_REMEDY] * (not tile) + _in_the_address(kernel, found, tile)
        whys += _in_sizes(kernel, found, WIDEST)
        return _together([why_named(kernel, "unit-stride"), *whys])
    if found.has("computed"):
        runs_on = tile and tile.row_alignment == WIDEST and tile.x_step == tile.own
        return _together([why_named(kernel, "computed-index"), *whys]) if runs_on else NO_REMEDY
    if (whys or not tile) and not _lanes_follow_on(group):
        return NO_REMEDY  # a column, a permutation, or a vector that is spread over a tile
    if found.address or found.mask:
        whys += _in_the_address(kernel, found, tile)
        whys += _in_sizes(kernel, found, WIDEST if whys else min(held or WIDEST, WIDEST))
    elif tile and tile.row_alignment < WIDEST:
        whys.append(_misaligned(kernel, tile))
    elif _is_untold(kernel) and not whys:
        whys.append(why_named(kernel, "untold-size"))
    if whys:
        return _together(whys)
    if "plainer-indices" in own.remedies:
        return why_named(kernel, "plainer-indices")
    is_small = own.unrolls_loops or (held and held < WIDEST)
    return small if is_small and _lanes_follow_on(group) else NO_REMEDY


def _together(whys: list[Why]) -> Why:
    fixes = dict.fromkeys(each.fix for each in whys if each.fix)
    return NO_REMEDY if NO_REMEDY in whys else whys[0]._replace(fix=" ".join(fixes) or None)


def _lanes_follow_on(group: Group) -> bool:
    """As far as the code shows, for most of the group's accesses."""
    strides = [lane_stride(group.code, index) for index in group.indices[:_MOST_TRIED]]
    return 2 * sum(0 < (each or 0) <= WIDEST for each in strides) > len(strides)


def _misaligned(kernel: Evidence, tile: "Footprint") -> Why:
    if tile.shift:
        return why_named(kernel, "shifted-rows", bytes=tile.shift)
    return why_named(kernel, "unaligned-rows", bytes=tile.row_alignment)


def _in_the_address(kernel: Evidence, found: Obstacles, tile: "Footprint | None") -> list[Why]:
    """Its terms that are no arguments."""
    launch, kinds = kernel.subject.launch, {each.kind for each in found.address}
    if kinds & {"step", "counter", "computed"} or found.has("unknown"):
        return [NO_REMEDY]
    whys = []
    if "loaded" in kinds:  # unless it is a pointer, the data says where a row starts
        pointer = found.through_loaded_pointer
        whys.append(why_named(kernel, "loaded-pointer") if pointer else NO_REMEDY)
    axes = sorted(each.value for each in found.address if each.kind == "block")
    if launch and any(launch.grid[axis] > 1 for axis in axes):
        in_rows = tile and tile.row_alignment < WIDEST and tile.is_box
        whys.append(_misaligned(kernel, tile) if tile and in_rows else NO_REMEDY)
    elif axes:
        whys.append(why_named(kernel, "idle-axis", axis=listed(["xyz"[each] for each in axes])))
    return whys


def _in_sizes(kernel: Evidence, found: Obstacles, width: int) -> list[Why]:
    """Arguments and the mask's bounds, for accesses of `width` bytes."""
    kinds = {each.kind for each in found.address}
    ragged = [why_named(kernel, "ragged-bound")]
    varies = any(each.kind not in GIVEN for each in found.mask)
    terms = found.address if varies else found.address | found.mask
    if not (odd := sorted({each.value for each in terms if each.kind in GIVEN})):
        return ragged * varies
    values = listed([f"{each:,}" for each in odd])
    why = why_named(kernel, "odd-size", values=values)
    constant = kernel.front_end.remedies.get("constant-size")
    if constant and all(each * found.element_bytes % width == 0 for each in odd):
        return [why._replace(fix=constant.format(values=values)), *ragged * varies]
    if "stride" in kinds:
        return [why, *ragged * varies]
    # No padding moves an offset, and a bound alone needs none.
    return [NO_REMEDY] if "argument" in kinds else [why._replace(fix=None), *ragged]


def _is_untold(kernel: Evidence) -> bool:
    """Whether more of the arguments divide by 16 than the compiler was told of."""
    subject = kernel.subject
    assumed = subject.kernel.module.build.assumptions.values()
    sizes = [x for x in subject.launch.args if isinstance(x, int)] if subject.launch else []
    # Triton is told of each argument, and cuTile of each array's sizes and strides, as "16n".
    told = sum(len(re.findall(r"multiple of|\dn\b", each)) for each in assumed)
    return bool(assumed) and sum(each % WIDEST == 0 for each in sizes) > told
