"""The table of what PTX opcodes compute. A new opcode is a new row; no row means unknown.

A row takes the opcode and then the sources, in the order written. Most rows are `_plain`: they
work on bits, and a lane's result is known where all its sources are.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np

from asmscope.flow.values.lanes import floats, integers, spaces, warp
from asmscope.flow.values.lanes.floats import COMPARISONS
from asmscope.flow.values.lanes.integers import S32, U32, U64, Integer, as_bits
from asmscope.flow.values.lanes.values import (
    ALL,
    NONE,
    Bits,
    Lanes,
    Mask,
    both,
    cause_of,
    constant,
    either,
    lanes,
    negated,
    select,
    simplified,
    unknown,
)

_TYPE = re.compile(r"pred|[sub]\d+(x\d)?|(f|bf|tf)\d+(x\d)?|u?e\dm\d(x\d)?")
_INTEGER = re.compile(r"[sub](8|16|32|64)")


@dataclass(frozen=True)
class Opcode:
    """`words` are the modifiers, less qualifiers such as `::cta`. `kind` is the last type."""

    words: frozenset[str]
    types: tuple[str, ...]
    kind: Integer

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def choice(self, *words: str) -> str:
        return next((word for word in words if word in self.words), "")

    @property
    def result(self) -> Integer:
        """The type written, for an opcode whose destination is as its last type says."""
        return Integer(2 * self.kind.width, self.kind.signed) if "wide" in self else self.kind


Results = tuple[Lanes, ...]
Compute = Callable[..., Results]


@dataclass(frozen=True)
class Semantics:
    """`modifiers` lists all that `compute` understands: any other leaves the opcode unknown."""

    compute: Compute
    modifiers: str = ""
    floats: bool = False  # f32 and f64 are allowed too
    collective: bool = False  # the first source is the predicate "this lane runs it"


def _integer(name: str) -> Integer:
    return Integer(1) if name == "pred" else Integer(int(name[1:]), name[0] == "s")


def known_in(*sources: Lanes) -> Mask:
    return reduce(both, [source.known for source in sources])


def _plain(
    function: Callable[..., Bits | Mask], modifiers: str = "", result: Integer | None = None
) -> Semantics:
    def compute(op: Opcode, *sources: Lanes) -> Results:
        known = known_in(*sources)
        if known is NONE:
            return (unknown(cause_of(*sources)),)
        bits = function(op, *[source.bits for source in sources])
        if bits.dtype != np.bool_:
            bits = (result or op.result).wrap(bits.view(np.uint64))
        return (lanes(bits, known, "" if known is ALL else cause_of(*sources)),)

    return Semantics(compute, modifiers)


def _product(op: Opcode, a: Bits, b: Bits) -> Bits:
    if "hi" in op:
        return integers.product_high(op.kind, a, b)
    return op.kind.extend(a) * op.kind.extend(b) if "wide" in op else a * b


def _product24(op: Opcode, a: Bits, b: Bits) -> Bits:
    length = constant(24).bits
    product = integers.resized(op.kind, a, length) * integers.resized(op.kind, b, length)
    return product >> np.uint64(16) if "hi" in op else product


def _sum(op: Opcode, a: Bits, b: Bits, sign: int = 1) -> Bits:
    if "sat" in op:
        return integers.saturated(S32, S32.number(a) + sign * S32.number(b))
    return a + b if sign > 0 else a - b


def _carrying(
    terms: Callable[..., tuple[Bits, Bits]], modifiers: str, borrow: bool = False
) -> Semantics:
    """The last source and the second result are the carry flag."""

    def compute(op: Opcode, *sources: Lanes) -> Results:
        *operands, flag = (source.bits for source in sources)
        a, b = terms(op, *operands)
        total, carry = integers.sum_and_carry(op.kind, a, ~b if borrow else b, flag ^ borrow)
        known, cause = known_in(*sources), cause_of(*sources)
        return lanes(total, known, cause), lanes(carry ^ borrow, known, cause)

    return Semantics(compute, modifiers)


def _division(remainder: bool) -> Semantics:
    def compute(op: Opcode, a: Lanes, b: Lanes) -> Results:
        whole = integers.quotient(op.kind, a.bits, b.bits)
        bits = op.kind.wrap(a.bits - whole * b.bits if remainder else whole)
        known = both(known_in(a, b), simplified(op.kind.wrap(b.bits) != 0))
        return (lanes(bits, known, cause_of(a, b) or "a division by zero"),)

    return Semantics(compute)


def _extreme(pick: np.ufunc) -> Semantics:
    def function(op: Opcode, a: Bits, b: Bits) -> Bits:
        best = pick(op.kind.number(a), op.kind.number(b))
        return as_bits(np.maximum(best, 0) if "relu" in op else best)

    return _plain(function, "relu")


def logic(name: str, kind: Integer, a: Lanes, b: Lanes) -> Lanes:
    """`and` with zero and `or` with all ones are known, whatever the other source is."""
    bits, known = kind.wrap(getattr(operator, f"__{name}__")(a.bits, b.bits)), known_in(a, b)
    if known is not ALL and name != "xor":
        decisive = 0 if name == "and" else kind.ones
        for source in (a, b):
            known = either(known, both(source.known, kind.wrap(source.bits) == decisive))
    return lanes(bits != 0 if kind.width == 1 else bits, known, cause_of(a, b))


_COMPARING = " ".join([*COMPARISONS, "and or xor ftz"])


def _compare(op: Opcode, a: Lanes, b: Lanes, *more: Lanes) -> Results:
    """The comparison and its opposite, each combined with a further predicate if there is one."""
    name = op.choice(*(op.words & COMPARISONS.keys()))
    if op.types[-1][0] == "f":
        x, y = (floats.numbers(each.bits, op.kind.width, "ftz" in op) for each in (a, b))
        holds = floats.compare(name, x, y)
    else:
        holds = np.atleast_1d(COMPARISONS[name](op.kind.number(a.bits), op.kind.number(b.bits)))
    outcome = lanes(holds, known_in(a, b), cause_of(a, b))
    outcomes = (outcome, negated(outcome))
    if not more:
        return outcomes
    return tuple(logic(op.choice("and", "or", "xor"), Integer(1), x, *more) for x in outcomes)


def _set(op: Opcode, *sources: Lanes) -> Results:
    true = constant(0x3F800000 if op.types[0] == "f32" else 0xFFFFFFFF)
    return (select(_compare(op, *sources)[0], true, constant(0)),)


def _select_by_sign(op: Opcode, a: Lanes, b: Lanes, c: Lanes) -> Results:
    return (select(lanes(S32.number(c.bits) >= 0, c.known, c.cause), a, b),)


def _convert(op: Opcode, a: Bits) -> Bits:
    # Extended to 64 bits, because the register may be wider than the type.
    target = _integer(op.types[0])
    if "sat" in op:
        return integers.saturated(target, op.kind.number(a))
    return target.extend(op.kind.extend(a))


def _convert_address(op: Opcode, a: Bits) -> Bits:
    space = op.choice(*spaces.WINDOWS)
    if not space:
        return a
    return U32.wrap(a) if "to" in op else U32.wrap(a) + np.uint64(spaces.WINDOWS[space])


def _map_to_rank(op: Opcode, a: Bits, rank: Bits) -> Bits:
    return integers.inserted_field(rank, a, constant(spaces.RANK_BIT).bits, constant(8).bits)


def _bit_mask(op: Opcode, start: Bits, length: Bits) -> Bits:
    clamp = "clamp" in op
    return integers.low_ones(integers.bit_count(length, clamp)) << integers.bit_count(start, clamp)


def _dot_product(op: Opcode, a: Bits, b: Bits, c: Bits) -> Bits:
    """`dp2a` says which half of `b` it takes."""
    half, (first, second) = op.choice("lo", "hi"), (each[0] == "s" for each in op.types)
    b = b >> np.uint64(16 * (half == "hi"))
    return integers.dot_product(Integer(16 if half else 8, first), Integer(8, second), a, b, c)


def _packed(row: Semantics, signed: bool) -> Semantics:
    """For two 16-bit integers in each register."""

    def function(op: Opcode, *words: Bits) -> Bits:
        half = replace(op, kind=Integer(16, signed))
        return integers.in_halves(lambda *x: row.compute(half, *map(lanes, x))[0].bits, *words)

    return _plain(function)


def _collective(compute: Callable[..., Lanes | Results], modifiers: str) -> Semantics:
    def results(op: Opcode, *sources: Lanes) -> Results:
        computed = compute(op, *sources)
        return computed if isinstance(computed, tuple) else (computed,)

    return Semantics(results, f"sync {modifiers}", collective=True)


_SPACES = "global shared local const param"
_SHUFFLES = ("up", "down", "bfly", "idx")
_VOTES = ("all", "any", "uni", "ballot")

ROWS: dict[str, Semantics] = {
    "mov": Semantics(lambda op, a: (lanes(op.kind.wrap(a.bits), a.known, a.cause),), floats=True),
    "add": _plain(lambda op, a, b: _sum(op, a, b), "sat"),
    "sub": _plain(lambda op, a, b: _sum(op, a, b, -1), "sat"),
    "mul": _plain(_product, "lo hi wide"),
    "mad": _plain(lambda op, a, b, c: _product(op, a, b) + c, "lo hi wide"),
    "mul24": _plain(_product24, "lo hi"),
    "mad24": _plain(lambda op, a, b, c: _product24(op, a, b) + c, "lo hi"),
    "addc": _carrying(lambda op, a, b: (a, b), "cc"),
    "subc": _carrying(lambda op, a, b: (a, b), "cc", borrow=True),
    "madc": _carrying(lambda op, a, b, c: (_product(op, a, b), c), "cc lo hi"),
    "sad": _plain(lambda op, *bits: integers.distance(op.kind, *bits)),
    "dp4a": _plain(_dot_product),
    "dp2a": _plain(_dot_product, "lo hi"),
    "div": _division(remainder=False),
    "rem": _division(remainder=True),
    "abs": _plain(lambda op, a: integers.magnitude(op.kind, a)),
    "neg": _plain(lambda op, a: -a),
    "min": _extreme(np.minimum),
    "max": _extreme(np.maximum),
    "and": Semantics(lambda op, a, b: (logic("and", op.kind, a, b),)),
    "or": Semantics(lambda op, a, b: (logic("or", op.kind, a, b),)),
    "xor": Semantics(lambda op, a, b: (logic("xor", op.kind, a, b),)),
    "not": _plain(lambda op, a: ~a),
    "cnot": _plain(lambda op, a: op.kind.wrap(a) == 0),
    "lop3": _plain(lambda op, *sources: integers.looked_up(*sources)),
    "shl": _plain(lambda op, a, b: a << U32.wrap(b)),
    "shr": _plain(lambda op, a, b: integers.shift_right(op.kind, a, b)),
    "shf": _plain(
        lambda op, a, b, c: integers.funnel_shift(a, b, c, "l" in op, "clamp" in op),
        "l r clamp wrap",
    ),
    "popc": _plain(lambda op, a: integers.population(op.kind.wrap(a))),
    "clz": _plain(lambda op, a: np.uint64(op.kind.width) - integers.bit_length(op.kind.wrap(a))),
    "bfind": _plain(lambda op, a: integers.top_bit(op.kind, a, "shiftamt" in op), "shiftamt"),
    "brev": _plain(lambda op, a: integers.reversed_bits(op.kind, a)),
    "bfe": _plain(lambda op, *sources: integers.extracted_field(op.kind, *sources)),
    "bfi": _plain(lambda op, *sources: integers.inserted_field(*sources)),
    "bmsk": _plain(_bit_mask, "clamp wrap"),
    "szext": _plain(
        lambda op, a, b: integers.resized(op.kind, a, integers.bit_count(b, "clamp" in op)),
        "clamp wrap",
    ),
    "prmt": _plain(lambda op, *sources: integers.permuted_bytes(*sources)),
    "setp": Semantics(_compare, _COMPARING, floats=True),
    "set": Semantics(_set, _COMPARING, floats=True),
    "selp": Semantics(lambda op, a, b, c: (select(c, a, b),), floats=True),
    "slct": Semantics(_select_by_sign),
    "cvt": _plain(_convert, "sat", U64),
    "cvta": _plain(_convert_address, f"to {_SPACES}"),
    "isspacep": _plain(lambda op, a: spaces.lies_in(op.choice(*_SPACES.split()), a), _SPACES),
    "mapa": _plain(_map_to_rank, "shared"),
    "activemask": _collective(lambda op, present: warp.active_mask(present), ""),
    "elect": _collective(lambda op, *sources: warp.elect(*sources), ""),
    "shfl": _collective(
        lambda op, present, a, b, c, *_: warp.shuffle(op.choice(*_SHUFFLES), present, a, b, c),
        " ".join(_SHUFFLES),
    ),
    "vote": _collective(
        lambda op, present, a, members=constant(-1): warp.vote(  # noqa: B008
            op.choice(*_VOTES), present, a, members
        ),
        " ".join(_VOTES),
    ),
    "redux": _collective(
        lambda op, *sources: warp.reduce(op.choice(*warp.REDUCTIONS), op.kind, *sources),
        " ".join(warp.REDUCTIONS),
    ),
    "match": _collective(
        lambda op, *sources: warp.match(op.choice("any", "all"), op.kind, *sources), "any all"
    ),
}


@cache
def look_up(opcode: str) -> tuple[Semantics, Opcode] | None:
    """The row for an opcode such as `mad.wide.s32`, or None if the table does not cover it.

    `add.cc` is `addc`, and likewise `sub` and `mad`: the caller passes a carry of zero.
    """
    mnemonic, *modifiers = (word.partition("::")[0] for word in opcode.split("."))
    types = tuple(word for word in modifiers if _TYPE.fullmatch(word))
    words = frozenset(modifiers).difference(types)
    row = ROWS.get(f"{mnemonic.removesuffix('c')}c" if "cc" in words else mnemonic)
    if row is None or not words.issubset(row.modifiers.split()):
        return None
    if types in (("s16x2",), ("u16x2",)) and mnemonic in ("add", "min", "max"):
        return _packed(row, types[0][0] == "s"), Opcode(words, types, U32)
    allowed = ("pred", "f32", "f64") if row.floats else ("pred",)
    if not all(name in allowed or _INTEGER.fullmatch(name) for name in types):
        return None
    if "wide" in words and not (types and types[-1][1:] in ("16", "32")):
        return None  # no result has twice 64 bits
    return row, Opcode(words, types, _integer(types[-1]) if types else U64)
