"""Sectors and wavefronts of one request, as Nsight Compute's source page counts them.

NVIDIA documents only the plain bank model. The other rules were found by profiling single
requests; docs/accuracy.md says how well each holds. Arguments broadcast against (..., 32), and
results have one count for each warp.

- Global: the distinct sectors.
- Shared store: 8- and 16-byte accesses go in phases of 16 and 8 lanes, and ldmatrix and stmatrix
  in one for each matrix. A phase costs as many passes as its busiest bank has distinct words.
- Shared atomic: lanes on one word take turns, unless they add 1 and ignore the result. A
  compare-and-swap costs double.
- cp.async.cg: half sectors need passes of their own, and count as a sector each. The further
  passes of one whose source size is an arbitrary register are not modelled.

tests/simulate/profiled/requests.jsonl keeps 312 of the requests.
"""

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.values.lanes.values import NONE, Bits, Mask
from asmscope.simulate.accesses import Access
from asmscope.simulate.tally import per_warp

PerWarp = NDArray[np.int64]

SECTOR_BYTES = 32
LINE_BYTES = 128  # a cache line, and also one word from each bank
_ABSENT = np.iinfo(np.int64).max
_LANES = np.arange(32)


def _keys(address: Bits, mask: Mask, unit: int) -> PerWarp:
    """Each lane's address in units of `unit` bytes, with absent lanes marked."""
    keys = np.where(mask, address.view(np.int64) >> (unit.bit_length() - 1), _ABSENT)
    return np.broadcast_to(keys, (*keys.shape[:-1], 32))


def _grouped(keys: PerWarp, lanes: int) -> PerWarp:
    return keys.reshape(*keys.shape[:-1], -1, lanes)


def _firsts(keys: PerWarp) -> tuple[PerWarp, Mask]:
    """The keys in order, and which are the first of their value."""
    keys = np.sort(keys, axis=-1)
    first = keys != _ABSENT
    first[..., 1:] &= keys[..., 1:] != keys[..., :-1]
    return keys, first


def sectors(address: Bits, mask: Mask) -> PerWarp:
    return per_warp(_firsts(_keys(address, mask, SECTOR_BYTES))[1])


def _busiest_bank(keys: PerWarp, banks: int, broadcast: bool = True) -> PerWarp:
    keys, counted = _firsts(keys) if broadcast else (keys, keys != _ABSENT)
    rows = np.arange(counted.size // counted.shape[-1]).reshape(*counted.shape[:-1], 1)
    hits = np.bincount((rows * banks + (keys & banks - 1))[counted], minlength=rows.size * banks)
    busiest: PerWarp = hits.reshape(*counted.shape[:-1], banks).max(axis=-1)
    return busiest


def _unit_and_banks(access: Access) -> tuple[int, int]:
    """Wide accesses go in phases of half or a quarter of the warp: as many lanes as `banks`."""
    unit = min(max(access.size, 4), 16)
    return unit, LINE_BYTES // unit


def wavefronts(address: Bits, mask: Mask, access: Access) -> PerWarp:
    unit, banks = _unit_and_banks(access)
    keys = _keys(address, mask, unit)
    phases = _busiest_bank(_grouped(keys, banks), banks, broadcast=access.kind != "atomic")
    if access.kind == "load" and unit > 4:
        # Two phases become one if neighbours read in pairs, and nothing then conflicts.
        paired = NONE
        for distance in (1, 2):
            other = keys[..., _LANES ^ distance]
            alike = (keys == other) | (keys == _ABSENT) | (other == _ABSENT)
            paired = paired | _grouped(alike, 2 * banks).all(axis=-1)
        joined = paired & (_busiest_bank(_grouped(keys, 2 * banks), banks) == 1)
        phases = np.where(joined, 1, _grouped(phases, 2).sum(axis=-1))
    total: PerWarp = phases.sum(axis=-1) * access.passes
    return total


def _whole_sectors(source: Bits, target: Bits, reading: Mask) -> Mask:
    """The lanes that move one sector, undivided, together with their neighbour."""
    whole = reading
    for address in (source, target):
        keys = _keys(address, reading, SECTOR_BYTES)
        whole = whole & (keys == keys[..., _LANES ^ 1])
    return whole


def copy_sectors(source: Bits, target: Bits, reading: Mask, access: Access) -> PerWarp:
    """With no cache to gather them in, only neighbours can share a sector."""
    if not access.bypasses:
        return sectors(source, reading)
    return per_warp(reading) - per_warp(_whole_sectors(source, target, reading)) // 2


def copy_wavefronts(
    source: Bits, target: Bits, mask: Mask, reading: Mask, access: Access
) -> PerWarp:
    """`reading` is false for lanes that only write zeros."""
    if access.bypasses:
        return _bypassing_wavefronts(source, target, mask, reading & mask)
    # L1 and shared memory are one array. In each pass the first waiting lane of each shared bank
    # tries to read, and of those the first on each bank of L1 succeeds.
    unit, banks = _unit_and_banks(access)
    keys = np.broadcast_arrays(_keys(source, reading & mask, unit), _keys(target, mask, unit))
    froms, tos = (_grouped(each, banks) for each in keys)
    bits = 1 << _LANES[:banks]
    ahead_reading, ahead_writing = _ahead(froms, bits), _ahead(tos, bits)
    waiting, passes = tos != _ABSENT, np.zeros(tos.shape[:-1], np.int64)
    while waiting.any():
        passes += waiting.any(axis=-1)
        trying = waiting & (ahead_writing & (waiting @ bits)[..., None] == 0)
        waiting = waiting & ~(trying & (ahead_reading & (trying @ bits)[..., None] == 0))
    total: PerWarp = passes.sum(axis=-1)
    return total


def _ahead(keys: PerWarp, bits: PerWarp) -> PerWarp:
    """For each lane of a phase, a bit for each earlier lane on its bank."""
    banks = len(bits)
    bank = np.where(keys == _ABSENT, -1 - _LANES[:banks], keys & banks - 1).astype(np.int8)
    alike = np.packbits(bank[..., None] == bank[..., None, :], axis=-1, bitorder="little")
    same: PerWarp = alike.view(f"<u{banks // 8}")[..., 0].astype(np.int64)
    return same & bits - 1


def _bypassing_wavefronts(source: Bits, target: Bits, mask: Mask, reading: Mask) -> PerWarp:
    """A pass writes from one global line to one shared line: whole sectors, or like halves."""
    half = 1 + (source.view(np.int64) >> 4 & 1)
    part = np.where(_whole_sectors(source, target, reading), 0, half)
    origin = np.where(reading, (source.view(np.int64) >> 7) * 4 + part, 3)
    keys = _keys((origin << 20).view(np.uint64) | target >> np.uint64(7), mask, 1)
    total: PerWarp = _firsts(_grouped(keys, 8))[1].sum(axis=(-1, -2))
    return total
