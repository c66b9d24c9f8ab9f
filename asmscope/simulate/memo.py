"""Skips work that has been done before.

Values never change, so the same objects give the same result. Most of a loop's instructions see
the same few objects again and again: masks, the addresses of a pipeline's stages, constants.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.values.lanes.spaces import WINDOW_BITS
from asmscope.flow.values.lanes.values import ALL, Bits, Lanes, lanes
from asmscope.simulate.tally import Times

T = TypeVar("T")
S = TypeVar("S", bound=np.generic)

_MEMO_BYTES = 96 << 20
_ENTRY_BYTES = 500
_MOST_FORMS = 3
_LINE_MASK = ~np.uint64(127)
_SPACE = ~np.uint64((1 << WINDOW_BITS) - 1)  # of a generic address
_ROOM_BELOW = np.uint64(1 << 18)  # for lanes whose shared address is less than the first's


def once_for_all_blocks(array: NDArray[S]) -> NDArray[S]:
    return array[:1].copy() if array.ndim == 3 and (array == array[:1]).all() else array


class Memo:
    def __init__(self, before_clearing: Callable[[], None] = lambda: None) -> None:
        self._before_clearing = before_clearing
        self.known: dict[Hashable, Any] = {}
        self._held = 0
        self.effort = 0  # array elements computed

    def remember(self, key: Hashable, result: T, elements: int) -> T:
        self.effort += elements
        self._held += 8 * elements + _ENTRY_BYTES
        if self._held > _MEMO_BYTES:
            self._before_clearing()
            self.known.clear()
            self._held = 0
        self.known[key] = result
        return result

    def once(self, function: Callable[..., Lanes], *arguments: Lanes) -> Lanes:
        key = (function, *arguments)
        if (known := self.known.get(key)) is not None:
            return known  # type: ignore[no-any-return]
        result = function(*arguments)
        return self.remember(key, result, result.bits.size)

    def alike(self, predicate: Lanes) -> Lanes:
        """One object for all equal predicates, so that lanes that meet again look as before."""
        true, known = once_for_all_blocks(predicate.true), once_for_all_blocks(predicate.known)
        key = (true.shape, true.tobytes(), known.shape, known.tobytes(), predicate.cause)
        if (found := self.known.get(key)) is None:
            found = self.remember(key, lanes(true, known, predicate.cause), true.size)
        return found

    def by_block(self, value: Lanes) -> list[tuple[Lanes, Times]]:
        """The few forms that a value has within a block, each with a 1 for the blocks that have it.

        So blocks that leave a loop at different times still share the cost of a pass. With more
        forms than that, the value itself, for all blocks.
        """
        bits = value.bits
        if bits.size == 1 or value.known is not ALL:
            return [(value, 1)]
        key = ("by block", value)
        found: list[tuple[Lanes, Times]] | None = self.known.get(key)
        if found is None:
            found = self._forms(bits) or [(self._interned(bits), 1)]
            self.remember(key, found, bits.size)
        return found

    def _forms(self, bits: Bits) -> list[tuple[Lanes, Times]]:
        if bits.ndim < 3 or len(bits) == 1:
            return []
        forms: list[tuple[Lanes, Times]] = []
        left = np.ones(len(bits), np.bool_)
        while left.any() and len(forms) < _MOST_FORMS:
            form = bits[left.argmax()][None].copy()
            having = (bits == form).all(axis=(1, 2))
            forms.append((self._interned(form), having.astype(np.int64)))
            left &= ~having
        return [] if left.any() else forms

    def pattern(self, address: Lanes) -> Lanes:
        """One object for all addresses that differ only by whole lines for each warp."""
        if address.known is not ALL:
            return address
        bits = address.bits
        moved = bits - (bits[..., :1] & _LINE_MASK) + _ROOM_BELOW
        return self._interned(once_for_all_blocks(bits & _SPACE | moved & ~_SPACE))

    def _interned(self, bits: Bits) -> Lanes:
        key = (bits.shape, bits.tobytes())
        return self.known.get(key) or self.remember(key, Lanes(bits, ALL), 2 * bits.size)
