"""Fixed-width integer arithmetic on arrays, after section 9.7.1 of the PTX ISA manual.

Arguments and results are 64-bit patterns. Each function reads only the bits that its type has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.values.lanes.values import Bits, Mask

_LOW_HALF = np.uint64(0xFFFFFFFF)
_ONE = np.uint64(1)


@dataclass(frozen=True)
class Integer:
    """A PTX type such as s32 or b64. A predicate is one unsigned bit."""

    width: int
    signed: bool = False

    @cached_property
    def ones(self) -> np.uint64:
        return np.uint64((1 << self.width) - 1)

    @property
    def limits(self) -> tuple[int, int]:
        low = -(1 << self.width - 1) if self.signed else 0
        return low, low + (1 << self.width) - 1

    def wrap(self, bits: Bits) -> Bits:
        return bits if self.width == 64 else bits & self.ones

    def extend(self, bits: Bits) -> Bits:
        """To 64 bits, by sign or by zeros."""
        if not self.signed or self.width == 64:
            return self.wrap(bits)
        return bits.astype(f"i{self.width // 8}").astype(np.uint64)

    def number(self, bits: Bits) -> NDArray[np.integer]:
        """In a dtype that compares and divides as this type does."""
        return self.extend(bits).view(np.int64) if self.signed else self.wrap(bits)


U32, S32, U64 = Integer(32), Integer(32, True), Integer(64)


def as_bits(numbers: NDArray[np.integer] | Mask) -> Bits:
    return numbers.astype(np.uint64, copy=False)


def low_ones(count: Bits) -> Bits:
    """`count` set bits. numpy shifts by 64 or more give zero, so that is all of them."""
    return (_ONE << count) - _ONE


def product_high(kind: Integer, a: Bits, b: Bits) -> Bits:
    if kind.width < 64:
        return kind.extend(a) * kind.extend(b) >> np.uint64(kind.width)
    half = np.uint64(32)
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> half, b & _LOW_HALF, b >> half
    cross = a_high * b_low + (a_low * b_low >> half)
    high = a_high * b_high + (cross >> half) + (a_low * b_high + (cross & _LOW_HALF) >> half)
    if kind.signed:
        high = high - (a >> np.uint64(63)) * b - (b >> np.uint64(63)) * a
    return as_bits(high)


def magnitude(kind: Integer, a: Bits) -> Bits:
    return np.where(kind.number(a) < 0, -kind.extend(a), kind.wrap(a))


def quotient(kind: Integer, a: Bits, b: Bits) -> Bits:
    """Rounds towards zero. The caller deals with a divisor of zero."""
    size = magnitude(kind, a) // np.maximum(magnitude(kind, b), _ONE)
    return np.where((kind.number(a) < 0) != (kind.number(b) < 0), -size, size)


def shift_right(kind: Integer, a: Bits, count: Bits) -> Bits:
    count = U32.wrap(count)
    if not kind.signed:
        return kind.wrap(a) >> count
    return as_bits(kind.number(a) >> np.minimum(count, np.uint64(63)).view(np.int64))


def saturated(kind: Integer, numbers: NDArray[np.integer]) -> Bits:
    held = np.iinfo(numbers.dtype)
    low, high = kind.limits
    return as_bits(np.clip(numbers, max(low, held.min), min(high, held.max)))


def _each_bit(a: Bits) -> Bits:
    return (a[..., None] >> np.arange(64, dtype=np.uint64)) & _ONE


def population(a: Bits) -> Bits:
    return as_bits(_each_bit(a).sum(axis=-1))


def bit_length(a: Bits) -> Bits:
    for step in (1, 2, 4, 8, 16, 32):
        a = a | a >> np.uint64(step)
    return population(a)


def reversed_bits(kind: Integer, a: Bits) -> Bits:
    places = np.arange(63, -1, -1, dtype=np.uint64)
    return as_bits((_each_bit(a) << places).sum(axis=-1)) >> np.uint64(64 - kind.width)


def top_bit(kind: Integer, a: Bits, as_shift: bool) -> Bits:
    """`bfind`: the place of the highest bit that differs from the sign."""
    length = bit_length(kind.wrap(np.where(kind.number(a) < 0, ~a, a)))
    place = np.uint64(kind.width) - length if as_shift else length - _ONE
    return np.where(length == 0, _LOW_HALF, place)


def extracted_field(kind: Integer, a: Bits, start: Bits, length: Bits) -> Bits:
    start, length = start & np.uint64(0xFF), length & np.uint64(0xFF)
    field = shift_right(kind, a, start) & low_ones(length)
    if not kind.signed:
        return field
    negative = (field >> np.minimum(length - _ONE, np.uint64(63))) & _ONE
    return as_bits(field | -negative & ~low_ones(length))


def inserted_field(a: Bits, b: Bits, start: Bits, length: Bits) -> Bits:
    start, length = start & np.uint64(0xFF), length & np.uint64(0xFF)
    field = low_ones(length) << start
    return as_bits(b & ~field | a << start & field)


def funnel_shift(a: Bits, b: Bits, count: Bits, left: bool, clamp: bool) -> Bits:
    pair = b << np.uint64(32) | U32.wrap(a)
    count = bit_count(count, clamp)
    return as_bits(pair >> (np.uint64(32) - count if left else count))


def bit_count(count: Bits, clamp: bool) -> Bits:
    """A count of bits in a 32-bit word, under `.clamp` or `.wrap`."""
    return np.minimum(U32.wrap(count), np.uint64(32)) if clamp else count & np.uint64(31)


def resized(kind: Integer, a: Bits, count: Bits) -> Bits:
    """`szext`."""
    return extracted_field(kind, a, np.zeros(1, np.uint64), count)


def permuted_bytes(a: Bits, b: Bits, selector: Bits) -> Bits:
    pair = b << np.uint64(32) | U32.wrap(a)
    result = np.zeros(1, np.uint64)
    for place in range(4):
        choice = selector >> np.uint64(4 * place)
        byte = pair >> ((choice & np.uint64(7)) << np.uint64(3)) & np.uint64(0xFF)
        sign = (byte >> np.uint64(7)) * np.uint64(0xFF)
        result = result | np.where(choice & np.uint64(8), sign, byte) << np.uint64(8 * place)
    return result


def looked_up(a: Bits, b: Bits, c: Bits, table: Bits) -> Bits:
    """`lop3`: bit `4a + 2b + c` of the table, for each bit."""
    result = np.zeros(1, np.uint64)
    for row in range(8):
        term = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result = result | term & -(table >> np.uint64(row) & _ONE)
    return result


def sum_and_carry(kind: Integer, a: Bits, b: Bits, carry: Bits) -> tuple[Bits, Mask]:
    a, partial = kind.wrap(a), kind.wrap(a + b)
    total = kind.wrap(partial + carry)
    return total, (partial < a) | (total < partial)


def in_halves(function: Callable[..., Bits], *words: Bits) -> Bits:
    """Of the lower 16 bits of each word, and apart from that of the upper."""
    half, ones = np.uint64(16), np.uint64(0xFFFF)
    low, high = function(*words), function(*(each >> half for each in words))
    return as_bits(low & ones | (high & ones) << half)


def dot_product(first: Integer, second: Integer, a: Bits, b: Bits, c: Bits) -> Bits:
    """`c` plus the products of the parts of `a` with the lowest parts of `b`."""
    for part in range(32 // first.width):
        x, y = a >> np.uint64(part * first.width), b >> np.uint64(part * second.width)
        c = c + first.extend(x) * second.extend(y)
    return c


def distance(kind: Integer, a: Bits, b: Bits, c: Bits) -> Bits:
    """`c` plus the absolute difference of `a` and `b`."""
    return c + np.where(kind.number(a) < kind.number(b), b - a, a - b)
