"""What one pass over an instruction costs in sectors, wavefronts, bytes and tensor FLOPs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from asmscope.flow.values.lanes import spaces
from asmscope.flow.values.lanes.integers import U32
from asmscope.flow.values.lanes.sass_step import address_of, plain
from asmscope.flow.values.lanes.step import Source, names_in, reader, without_offset
from asmscope.flow.values.lanes.values import (
    ALL,
    LANE_IDS,
    Bits,
    Lanes,
    Mask,
    both,
    cause_of,
    conjunction,
    constant,
    either,
    lanes,
    select,
    unknown,
)
from asmscope.flow.values.lanes.warp import in_any_lane
from asmscope.isa.classes import words_of
from asmscope.isa.model import Address, Descriptor, Instruction, Register, Vector
from asmscope.simulate import traffic
from asmscope.simulate.accesses import Access, bulk_bytes, ignores_source
from asmscope.simulate.flops import machine_tcgen05_flops, tcgen05_depth, tcgen05_flops
from asmscope.simulate.program import Probe
from asmscope.simulate.start import Start
from asmscope.simulate.tally import Cost, Metric, lane_bounds, per_warp

Bounds = dict[Metric, tuple[ArrayLike, ArrayLike]]
Range = tuple[traffic.PerWarp, traffic.PerWarp]
Counter = Callable[[Mask], traffic.PerWarp]

_UNKNOWN_BOX = "the box of a TMA descriptor that the launch does not describe"
_LARGEST_TRANSACTION = (1 << 20) - 1
_LARGEST_TCGEN05 = 2 * 256 * 256 * 128


def _probe(
    cost: Callable[..., Cost], *operands: Source | None, places: Iterable[int] = ()
) -> Probe:
    """`cost` takes the start, the lanes that are enabled, and the value of each operand."""
    split = [without_offset(each) for each in operands if each is not None]
    given, offsets = [each for each, _ in split], [offset for _, offset in split]

    def shifted(start: Start, enabled: Lanes, *values: Lanes) -> Cost:
        pairs = zip(values, offsets, strict=True)
        return cost(
            start, enabled, *(replace(v, bits=v.bits + constant(by).bits) for v, by in pairs)
        )

    reads = tuple(name for operand in given for name in names_in(operand))
    return Probe(reads, tuple(map(reader, given)), shifted, tuple(places))


def probe_of(instruction: Instruction, access: Access | None, addresses: bool) -> Probe | None:
    """Without `addresses`, only the bytes that a masked copy reads."""
    access = None if access and access.kind in ("side", "bulk") else access
    if access and access.kind == "copy":
        if not addresses:
            return _probe(lambda _, *values: _copied(access, *values), access.source_size)
        operands = (access.source, access.address, access.source_size)
        return _probe(lambda _, *values: _copy(access, *values), *operands, places=(0, 1))
    if not addresses:
        return None
    if access and access.space in ("global", "shared", ""):
        return _probe(
            lambda *values: _access(instruction, access, *values), access.address, places=[0]
        )
    if access and access.space == "local":
        return _probe(lambda _, *values: _local(access, *values), access.address, places=[0])
    if instruction.isa == "sass":
        return _in_sass(instruction)
    if "tcgen05.mma" in instruction.classes:
        return _tcgen05(instruction)
    if instruction.opcode.startswith("tensormap.cp_fenceproxy"):
        return _probe(_descriptor_copy)
    return _bulk(instruction)


def _descriptor_copy(_: Start, enabled: Lanes) -> Cost:
    """The warp writes one TMA descriptor to global memory, a word for each lane."""
    low, high = lane_bounds(enabled)
    sectors = -(-4 * low // traffic.SECTOR_BYTES), -(-4 * high // traffic.SECTOR_BYTES)
    bounds: Bounds = {
        Metric.GLOBAL_SECTORS: sectors,
        Metric.GLOBAL_SECTORS_IDEAL: sectors,
        Metric.GLOBAL_BYTES: (4 * low, 4 * high),
    }
    return Cost(bounds, cause_of(enabled))


def _sum(enabled: Lanes, amount: Lanes, most: float) -> tuple[ArrayLike, ArrayLike]:
    """Bounds on the sum over each warp of an amount of at most `most`."""
    shape = np.broadcast_shapes(amount.bits.shape, amount.known.shape, (32,))
    amounts = np.broadcast_to(amount.bits, shape)
    low = np.where(enabled.true & amount.known, amounts, 0.0)
    high = np.where(enabled.possible, np.where(amount.known, amounts, most), 0.0)
    return low.sum(axis=-1), high.sum(axis=-1)


def _bounded(count: Counter, enabled: Lanes, known: Mask, most: int) -> Range:
    """A lane whose address is unknown adds nothing to another's cost at best, `most` at worst."""
    low = count(both(enabled.true, known))
    if known is ALL and enabled.known is ALL:
        return low, low
    high = count(both(enabled.possible, known)) + most * per_warp(enabled.possible & ~known)
    return np.maximum(low, enabled.true.any(axis=-1)), np.maximum(low, high)


def _ideal(real: Range, lanes: Range, size: int, unit: int, passes: int = 1) -> Range:
    """What the bytes would fill, unless lanes that share an address needed even less."""
    low, high = (
        np.minimum(cost, -(-n * size // unit) * passes) for cost, n in zip(real, lanes, strict=True)
    )
    return low, high


def _global(access: Access, enabled: Lanes, address: Lanes, count: Counter | None = None) -> Bounds:
    size, active = access.size, lane_bounds(enabled)
    count = count or partial(traffic.sectors, address.bits)
    real = _bounded(count, enabled, address.known, -(-size // traffic.SECTOR_BYTES))
    return {
        Metric.GLOBAL_SECTORS: real,
        Metric.GLOBAL_SECTORS_IDEAL: _ideal(real, active, size, traffic.SECTOR_BYTES),
        Metric.GLOBAL_BYTES: (active[0] * size, active[1] * size),
    }


def _shared(access: Access, enabled: Lanes, address: Lanes, count: Counter | None = None) -> Bounds:
    enabled = conjunction(enabled, lanes(access.rows > LANE_IDS))
    size, active = access.size, lane_bounds(enabled)
    count = count or partial(traffic.wavefronts, U32.wrap(address.bits), access=access)
    real = _bounded(count, enabled, address.known, access.passes * -(-size // 16))
    bounds: Bounds = {
        Metric.SHARED_WAVEFRONTS: real,
        Metric.SHARED_WAVEFRONTS_IDEAL: _ideal(
            real, active, size, traffic.LINE_BYTES, access.passes
        ),
        Metric.SHARED_BYTES: (active[0] * size, active[1] * size),
    }
    if access.kind == "opaque" or access.retries:
        for metric in (Metric.SHARED_WAVEFRONTS, Metric.SHARED_WAVEFRONTS_IDEAL):
            bounds[metric] = 0, np.where(active[1], np.inf, 0)
    return bounds


def _access(
    instruction: Instruction, access: Access, start: Start, enabled: Lanes, address: Lanes
) -> Cost:
    bounds: Bounds = {}
    opaque = unknown(f"how the hardware carries out {instruction.opcode}")
    placed = opaque if access.kind == "opaque" else address
    for space, cost in (("global", _global), ("shared", _shared)):
        if access.space == space or (access.kind == "matrix" and space == "shared"):
            bounds |= cost(access, enabled, placed)
        elif not access.space and access.kind != "matrix" and (start.has_shared or cost is _global):
            inside = lanes(spaces.lies_in(space, address.bits), address.known, address.cause)
            bounds |= cost(access, conjunction(enabled, inside), placed)
    return Cost(bounds, cause_of(enabled, placed, address, opaque))


def _local(access: Access, enabled: Lanes, address: Lanes) -> Cost:
    """The lanes' stacks are interleaved word by word, so lanes at one offset lie side by side."""
    size, active, words = access.size, lane_bounds(enabled), -(-access.size // 4)
    interleaved = (U32.wrap(address.bits) >> np.uint64(2) << np.uint64(7)) + 4 * LANE_IDS
    low, high = _bounded(partial(traffic.sectors, interleaved), enabled, address.known, 1)
    bounds: Bounds = {
        Metric.LOCAL_BYTES: (active[0] * size, active[1] * size),
        Metric.LOCAL_SECTORS: (low * words, high * words),
    }
    return Cost(bounds, cause_of(enabled, address))


def _bytes_read(access: Access, limit: Lanes | None) -> Lanes:
    if limit is None:
        return constant(access.size)
    if ignores_source(access):
        return select(limit, constant(0), constant(access.size))
    return replace(limit, bits=U32.wrap(limit.bits))


def _copied(access: Access, enabled: Lanes, limit: Lanes | None = None) -> Cost:
    read = _bytes_read(access, limit)
    return Cost({Metric.GLOBAL_BYTES: _sum(enabled, read, access.size)}, cause_of(enabled, read))


def _copy(
    access: Access, enabled: Lanes, source: Lanes, target: Lanes, limit: Lanes | None = None
) -> Cost:
    read = _bytes_read(access, limit)
    if access.skips:
        left = np.uint64(access.size) - source.bits % np.uint64(access.size)
        read = select(read, lanes(left, source.known, source.cause), read)
    reading, offsets = conjunction(enabled, read), U32.wrap(target.bits)
    from_known = both(source.known, target.known) if access.bypasses else source.known
    bounds = _global(
        access,
        reading,
        replace(source, known=from_known),
        partial(traffic.copy_sectors, source.bits, offsets, access=access),
    )
    bounds |= _shared(
        access,
        enabled,
        replace(
            target, known=both(both(target.known, read.known), either(source.known, read.false))
        ),
        partial(traffic.copy_wavefronts, source.bits, offsets, reading=read.true, access=access),
    )
    bounds[Metric.GLOBAL_BYTES] = _sum(enabled, read, access.size)
    return Cost(bounds, cause_of(enabled, source, target, read))


def _once_a_warp(enabled: Lanes) -> Lanes:
    """The lane that stands for a uniform instruction."""
    return conjunction(in_any_lane(enabled), lanes(LANE_IDS == 0))


def _amount(
    metric: Metric, operand: Source, most: float, of: Callable[[Bits], Bits], uniform: bool = False
) -> Probe:
    def cost(start: Start, enabled: Lanes, value: Lanes) -> Cost:
        enabled = _once_a_warp(enabled) if uniform else enabled
        amount = replace(value, bits=of(U32.wrap(value.bits)))
        return Cost({metric: _sum(enabled, amount, most)}, cause_of(enabled, value))

    return _probe(cost, operand)


def _tcgen05(instruction: Instruction) -> Probe:
    depth, place = tcgen05_depth(instruction), 4 if "sp" in instruction.modifiers else 3
    if depth and place < len(instruction.operands):
        descriptor = instruction.operands[place]
        return _amount(
            Metric.FLOPS, descriptor, _LARGEST_TCGEN05, lambda bits: tcgen05_flops(bits, depth)
        )
    return unknown_flops(f"the shape of {instruction.opcode}")


def unknown_flops(cause: str) -> Probe:
    shape = unknown(cause)
    return _probe(lambda _, on: Cost({Metric.FLOPS: _sum(on, shape, np.inf)}, shape.cause))


def _bulk(instruction: Instruction) -> Probe | None:
    """A load's bytes are counted where its barrier is told to expect them: the copy has no size."""
    words, operands = words_of(instruction.opcode), instruction.operands
    if "mbarrier" in instruction.classes and "expect_tx" in words and operands:
        return _amount(Metric.TMA_BYTES, operands[-1], _LARGEST_TRANSACTION, lambda bits: bits)
    if "tma" not in instruction.classes or "bulk_group" not in words or len(operands) < 2:
        return None
    if "tensor" not in words and len(operands) > 2:
        return _amount(Metric.TMA_BYTES, operands[2], _LARGEST_TRANSACTION, lambda bits: bits)

    def cost(start: Start, enabled: Lanes, descriptor: Lanes, *others: Lanes) -> Cost:
        size = _box_bytes(start, descriptor)
        bounds = _sum(enabled, size, start.shared_end)
        if "reduce" not in words:
            bounds = _merged(bounds, enabled, (descriptor, *others))
        doubt = enabled.cause or (cause_of(*others) if size.known is ALL else "")
        return Cost({Metric.TMA_BYTES: bounds}, doubt or _UNKNOWN_BOX)

    vectors = operands[0].rest if isinstance(operands[0], Address) else ()
    coordinates = [item for each in vectors if isinstance(each, Vector) for item in each.items]
    return _probe(cost, *operands[:2], *coordinates, places=range(1, 2 + len(coordinates)))


def _box_bytes(start: Start, descriptor: Lanes) -> Lanes:
    size = unknown(_UNKNOWN_BOX)
    for address, tensor_map in start.tensor_maps.items():
        if (box := tensor_map.box_bytes) is not None:
            size = select(lanes(descriptor.bits == address, descriptor.known), constant(box), size)
    return size


def _in_sass(instruction: Instruction) -> Probe | None:
    """What `_tcgen05` and `_bulk` count for PTX."""
    classes, operands = instruction.classes, instruction.operands
    if "tcgen05.mma" in classes:
        described = (x for x in operands if isinstance(x, Descriptor) and x.kind == "idesc")
        flops = partial(machine_tcgen05_flops, instruction=instruction)
        shapes = (address_of(each.address) for each in described)
        return next((_amount(Metric.FLOPS, x, _LARGEST_TCGEN05, flops, True) for x in shapes), None)
    last = next((each for each in operands[::-1] if isinstance(each, Register)), None)
    if "expects-bytes" in classes and last:
        return _amount(Metric.TMA_BYTES, plain(last), _LARGEST_TRANSACTION, lambda bits: bits)
    addresses = [each for each in operands if isinstance(each, Address)]
    if instruction.effects.completion != "bulk-group" or len(addresses) < 2:
        return None
    if last and "tiled-copy" not in classes:
        return _amount(Metric.TMA_BYTES, plain(last), _LARGEST_TRANSACTION, bulk_bytes, True)

    def cost(start: Start, enabled: Lanes, descriptor: Lanes) -> Cost:
        bounds = _sum(_once_a_warp(enabled), _box_bytes(start, descriptor), start.shared_end)
        return Cost({Metric.TMA_BYTES: bounds}, enabled.cause or _UNKNOWN_BOX)

    return _probe(cost, address_of(addresses[1], wide=True))


def _merged(
    bounds: tuple[ArrayLike, ArrayLike], enabled: Lanes, operands: Iterable[Lanes]
) -> tuple[ArrayLike, ArrayLike]:
    """ptxas makes one tensor store of a warp whose lanes all ask for the same, as cuTile's do."""
    known, differ = np.ones((), bool), np.zeros((), bool)
    for each in operands:
        whole = each.known.all(axis=-1)
        known, differ = known & whole, differ | (whole & (np.ptp(each.bits, axis=-1) > 0))
    fewest, most = (np.maximum(count, 1) for count in lane_bounds(enabled))
    low, high = bounds
    return low / np.where(differ, 1, fewest), high / np.where(known & ~differ, most, 1)
