"""What one block's requests cost in L1, and which sectors or boxes they ask for."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from asmscope.core.launch import WARP_SIZE
from asmscope.core.tensor_map import TensorMap
from asmscope.estimate.survey import Request
from asmscope.flow.values.lanes.integers import U32
from asmscope.flow.values.lanes.spaces import lies_in
from asmscope.flow.values.lanes.values import ALL, LANE_IDS, NONE, Bits, Mask, without
from asmscope.isa.model import Instruction
from asmscope.simulate import traffic
from asmscope.simulate.accesses import Access, bulk_bytes
from asmscope.simulate.start import BUFFER_SPACING, Start
from asmscope.simulate.traffic import LINE_BYTES, SECTOR_BYTES

Numbers = NDArray[np.int64]
Floats = NDArray[np.float64]
Direction = Literal["read", "write", "update"]

_TAGS_A_CYCLE = 4  # l1: hit.load_4B.lanes_132B_apart
_WIDEST_COPY = 16
_COPY_CYCLES = 0.5  # beyond its wavefronts; l1: hit.cp_async
_UNDESCRIBED = 1 << 10  # the first of the made-up buffers of tensor maps that are not known
_UNKNOWN_BUFFER = _UNDESCRIBED - 1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIDDLING_TABLE = 1 << 12  # bytes that an unknown address is taken to be scattered over


@dataclass
class Traffic:
    """One warp's request, on average over those that some lane takes part in."""

    l1: float = 0  # cycles
    direction: Direction | None = None  # None in shared memory
    lines: float = 0  # that are asked of L2
    sectors: float = 0
    fills: bool = False  # what it fetches is written into L1 first
    partial: bool = False  # it writes parts of sectors
    dram_bytes: float = 0
    to_l2: float = 0  # the chance that it must wait for L2
    to_dram: tuple[float, float] = (0, 0)  # and for DRAM: in the first wave, and in later ones
    sharers: float = 1  # the blocks of a wave that read the same data
    contention: float = 0  # the share of an atomic's requests that go to one address
    guessed: bool = False  # its addresses were not known
    active: list[float] = field(default_factory=list)  # for each warp, the share that takes part


def direction_of(instruction: Instruction) -> Direction | None:
    spaces, effects = {"global", "local"}, instruction.effects
    if spaces & effects.writes:
        return "update" if spaces & effects.reads else "write"
    return "read" if spaces & effects.reads or "texture" in instruction.classes else None


def plain_traffic(instruction: Instruction, size: int | None = None) -> Traffic:
    """For a request that was not seen: dense, and found in no cache."""
    size = size or WARP_SIZE * (instruction.effects.lane_bytes or 4)
    lines = max(1, size / LINE_BYTES)
    if (direction := direction_of(instruction)) is None:
        return Traffic(lines)
    sectors = size / SECTOR_BYTES
    return Traffic(
        lines, direction, lines, sectors, dram_bytes=size, to_l2=1, to_dram=(1, 1), guessed=True
    )


def _scattered(request: Request, warps: int, size: int) -> Bits:
    numbers = np.arange(warps * WARP_SIZE, dtype=np.uint64) + np.uint64(request.at << 10)
    mixed = (numbers * _GOLDEN >> np.uint64(29)) * _GOLDEN >> np.uint64(40)
    return (mixed * np.uint64(size) % np.uint64(_MIDDLING_TABLE)).reshape(warps, WARP_SIZE)


def _in_block(array: NDArray[np.generic], warps: int) -> NDArray[np.generic]:
    return np.broadcast_to(array, (1, warps, WARP_SIZE)).reshape(warps, WARP_SIZE)


def stacked(requests: list[Request], operand: int, warps: int, size: int) -> Bits:
    """Shaped (requests, warps, 32)."""
    found = np.empty((len(requests), warps, WARP_SIZE), np.uint64)
    for row, request in zip(found, requests, strict=True):
        value = request.operands[operand]
        row[:] = _in_block(value.bits, warps)
        if value.known is not ALL:
            guess = _scattered(request, warps, size) + np.uint64(_UNKNOWN_BUFFER * BUFFER_SPACING)
            row[:] = np.where(_in_block(value.known, warps), row, guess)
    return found


def taking_part(requests: list[Request], warps: int, reading: bool = False) -> Mask:
    """With `reading`, the lanes of a `cp.async` that only write zeros are left out."""
    predicates = (x.operands[2] if reading and x.operands[2:] else x.enabled for x in requests)
    return np.array([_in_block(each.possible, warps) for each in predicates], np.bool_)


def distinct(keys: Numbers) -> Mask:
    """Of keys that are sorted along their last axis: the first of each. -1 stands for none."""
    first = keys >= 0
    first[..., 1:] &= keys[..., 1:] != keys[..., :-1]
    return first


@dataclass
class Asked:
    """All that one instruction asks of global memory: an entry for each sector or box."""

    traffic: Traffic  # as if no cache held anything
    turns: Numbers  # which of the instruction's requests asks
    addresses: Numbers
    size: float  # of an entry, in bytes
    warps: Floats  # that take part in each request
    cached: bool = False  # in L1


def _mean(costs: NDArray[np.generic], active: Mask, weights: Floats) -> float:
    return float((costs * active).sum(axis=1) @ weights / max(active.sum(axis=1) @ weights, 1e-9))


def asked_by(
    requests: list[Request], weights: Floats, start: Start, sizes: dict[int, int]
) -> Asked:
    """`sizes` has the bytes of each bulk copy whose map is not known, by its instruction."""
    access, warps = requests[0].action.access, start.launch.warps
    mask = taking_part(requests, warps)
    if access is None or access.kind == "bulk":
        found = _boxes(requests, np.asarray(mask.any(axis=-1)), start, sizes)
    else:
        found = _sectors(requests, access, mask & (access.rows > LANE_IDS), weights)
    found.traffic.active = (weights @ mask.any(axis=-1) / weights.sum()).tolist()
    return found


def _sectors(requests: list[Request], access: Access, mask: Mask, weights: Floats) -> Asked:
    warps, active, size = mask.shape[1], np.asarray(mask.any(axis=-1)), access.size or 4
    address, none = stacked(requests, 0, warps, size), np.zeros(0, np.int64)
    # Banks conflict alike in every pass, so a few requests tell.
    few = np.argsort(-active.sum(axis=1), kind="stable")[:2]
    if access.kind == "copy":
        reading = taking_part(requests, warps, reading=True)
        target = U32.wrap(stacked([requests[at] for at in few], 1, warps, size))
        passes = traffic.copy_wavefronts(address[few], target, mask[few], reading[few], access)
        if size < _WIDEST_COPY:  # it is read from L1 and written in passes of their own
            passes = passes + traffic.wavefronts(U32.wrap(address[few]), reading[few], access)
        extra, mask = _COPY_CYCLES, reading
    else:
        passes, extra = traffic.wavefronts(U32.wrap(address[few]), mask[few], access), 0
    cost = Traffic(max(1, _mean(passes, active[few], np.ones(len(few)))) + extra)
    cost.guessed = any(
        without(x.enabled.possible, x.operands[0].known) is not NONE for x in requests
    )
    if not access.space:
        mask = mask & lies_in("global", address)
    if not (mask.any() and (direction := direction_of(requests[0].action.instruction))):
        return Asked(cost, none, none, 0, np.zeros(len(requests)))
    keys = np.sort(np.where(mask, address.view(np.int64) // SECTOR_BYTES, -1), axis=-1)
    cost.direction = direction
    cost.sectors = _mean(distinct(keys).sum(axis=-1), active, weights)
    cost.lines = _mean(distinct(keys >> 2).sum(axis=-1), active, weights)
    cost.partial = (
        _mean(mask.sum(axis=-1), active, weights) * size < cost.sectors * SECTOR_BYTES / 2
    )
    cost.l1 = max(cost.l1, cost.lines / _TAGS_A_CYCLE)
    if direction == "update":  # lanes on one address are served in turn
        words = distinct(np.sort(np.where(mask, address.view(np.int64), -1), axis=-1)).sum(axis=-1)
        cost.l1 = cost.lines
        cost.contention = _mean(mask.sum(axis=-1) / np.maximum(words, 1), active, weights)
    keys = np.sort(keys.reshape(len(requests), -1), axis=-1)
    first = distinct(keys)
    strong = requests[0].action.instruction.effects.scope in ("gpu", "sys")
    cached = direction == "read" and not access.bypasses and not strong
    cost.fills = cached
    turns, places = np.nonzero(first)[0], keys[first] * SECTOR_BYTES
    return Asked(cost, turns, places, SECTOR_BYTES, active.sum(axis=1).astype(float), cached)


def map_of(request: Request, start: Start) -> TensorMap | None:
    found = start.tensor_maps.get(int(request.operands[0].bits.flat[0]))
    return found if found and found.box_bytes and found.shape and found.element_bits else None


def first_bytes(request: Request, start: Start) -> Numbers:
    """The address of each lane's access, or of a box's first element."""
    first, *coordinates = (each.bits.view(np.int64) for each in request.operands)
    if "tiled-copy" not in request.action.instruction.classes:
        return first
    places = [each.astype(np.int32).astype(np.int64) for each in coordinates]
    if (found := map_of(request, start)) and found.stride_bytes is not None:
        base = start.buffers[found.tensor or ""].base + found.offset
        strides = [(found.element_bits or 8) / 8, *found.stride_bytes[::-1]]
        offset = sum(x * stride for x, stride in zip(places, strides, strict=False))
        return base + np.maximum(offset, 0).astype(np.int64)
    # Each block may build its own copy of a map, so only its place among the block's own tells.
    buffer = _UNDESCRIBED + int(first.flat[0]) // LINE_BYTES % 64
    mixed = sum(x * 40_503**axis for axis, x in enumerate(places)) * LINE_BYTES
    return np.asarray(buffer * BUFFER_SPACING + mixed % BUFFER_SPACING)


def _boxes(requests: list[Request], active: Mask, start: Start, sizes: dict[int, int]) -> Asked:
    first = requests[int(active.any(axis=1).argmax())]
    instruction, warps = first.action.instruction, start.launch.warps
    cost = plain_traffic(instruction, sizes.get(first.at))
    if "tiled-copy" not in instruction.classes:
        if all(each.known is ALL for each in first.operands):
            size = int(bulk_bytes(first.operands[1].bits).max())
            cost = replace(plain_traffic(instruction, size), guessed=False)
    elif found := map_of(first, start):
        assert found.box_elements and found.shape and found.element_bits
        # What lies outside the tensor is not fetched.
        inner, *outer = map(min, found.box_elements[::-1], found.shape[::-1])
        width = inner * found.element_bits / 8
        cost = replace(plain_traffic(instruction, found.box_bytes), guessed=False)
        cost.lines = prod(outer) * -(-width // LINE_BYTES)
        cost.sectors = prod(outer) * -(-width // SECTOR_BYTES)
    made = (each for each, warps in zip(requests, active, strict=True) if warps.any())
    cost.guessed |= any(x.known is not ALL for each in made for x in each.operands)
    places = np.array([_in_block(first_bytes(each, start), warps)[:, 0] for each in requests])
    moved = cost.sectors * SECTOR_BYTES
    return Asked(
        cost, np.nonzero(active)[0], places[active], moved, active.sum(axis=1).astype(float)
    )
