"""The table of what SASS opcodes compute. A new opcode is a new row; no row means unknown.

NVIDIA documents none of this. The rows follow from what ptxas makes of PTX, and the tests hold
them against the PTX table and a GPU. A row takes the form and then the sources, in the order
written, and gives the result and then any predicates. A uniform opcode shares the plain one's row.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import product

import numpy as np

from asmscope.flow.values.lanes import floats, integers, spaces, warp
from asmscope.flow.values.lanes.floats import COMPARISONS
from asmscope.flow.values.lanes.integers import S32, U32, U64, Integer, as_bits
from asmscope.flow.values.lanes.semantics import Results, known_in, logic
from asmscope.flow.values.lanes.values import (
    ALL,
    NONE,
    Bits,
    Lanes,
    Mask,
    both,
    cause_of,
    constant,
    lanes,
    negated,
    select,
    simplified,
    unknown,
)

_WORD, _ONE = np.uint64(32), np.uint64(1)
_ZERO, _EVERY_LANE = constant(0), constant(-1)
_INTEGERS = "U8 S8 U16 S16 U32 S32 U64 S64"

# The special registers, by PTX's names for them. One that is not here is unknown.
SPECIALS: dict[str, str | int] = {
    **{
        f"SR_{name.upper()}.{x.upper()}": f"%{name}.{x}" for name in ("tid", "ctaid") for x in "xyz"
    },
    **{f"SR_{name.upper()}MASK": f"%lanemask_{name}" for name in ("eq", "lt", "le", "gt", "ge")},
    "SR_LANEID": "%laneid",
    "SR_CgaCtaId": "%cluster_ctarank",
    "SR_CgaSize": 0,  # it picks one of two tables in the constant bank
    "SR_SWINHI": spaces.WINDOWS["shared"] >> spaces.WINDOW_BITS,
    "SRZ": 0,
}


@dataclass(frozen=True)
class Form:
    """An opcode's modifiers, and what a row must know of its operands."""

    words: tuple[str, ...]
    predicates: bool = False  # a predicate is written, and not thrown away
    signs: tuple[str, ...] = ()  # "-", "~" or "" for each source

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def choice(self, *words: str) -> str:
        return next((word for word in words if word in self.words), "")

    @cached_property
    def types(self) -> list[Integer]:
        named = (word for word in self.words if word in _INTEGERS.split())
        return [Integer(int(word[1:]), word[0] == "S") for word in named]

    @cached_property
    def kind(self) -> Integer:
        return self.types[0] if self.types else Integer(64, True) if "64" in self else S32


@dataclass(frozen=True)
class Semantics:
    """`modifiers` lists all that `compute` understands: any other leaves the opcode unknown.

    A source under `-` comes as its complement plus one, which has a 33rd bit if it was zero.
    """

    compute: Callable[..., Results]
    modifiers: str = ""
    floats: bool = False  # its immediates are fp32 numbers, and `-` and `|` act on a sign bit
    collective: bool = False  # the first source is the predicate "this lane runs it"
    shifts_first: bool = False  # the first source's sign is left for the row to apply


def _strict(function: Callable[..., tuple[Bits | Mask, ...]]) -> Callable[..., Results]:
    """For a function of bits, whose results are known where all its sources are."""

    def compute(op: Form, *sources: Lanes) -> Results:
        known = known_in(*sources)
        cause = "" if known is ALL else cause_of(*sources)
        if known is NONE:
            return (unknown(cause),) * 3
        return tuple([lanes(x, known, cause) for x in function(op, *[s.bits for s in sources])])

    return compute


def _plain(
    function: Callable[..., Bits], modifiers: str = "", result: Integer = U32, floats: bool = False
) -> Semantics:
    compute = _strict(lambda op, *bits: (result.wrap(function(op, *bits)),))
    return Semantics(compute, modifiers, floats)


def _sum(op: Form, *terms: Bits) -> tuple[Bits | Mask, ...]:
    """Carries come in as terms. Three terms can carry twice."""
    if op.kind.width == 64:
        return _long_sum(op, *terms)
    total = reduce(operator.add, terms)
    carries = (total >> _WORD != 0, total >> _WORD > 1) if op.predicates else ()
    return (U32.wrap(total), *carries)


def _long_sum(op: Form, total: Bits, *terms: Bits) -> tuple[Bits | Mask, ...]:
    carry = NONE
    for term in terms:
        total = total + term
        carry = carry | (total < term) if op.predicates else carry
    return total, carry


def _product(op: Form, a: Bits, b: Bits, *terms: Bits) -> tuple[Bits | Mask, ...]:
    if not op.choice("WIDE", "HI"):
        return _sum(op, U32.wrap(a * b) if op.predicates else a * b, *terms)
    total, carry = _long_sum(op, op.kind.extend(a) * op.kind.extend(b), *terms)
    return (as_bits(total) >> _WORD if "HI" in op else total), carry


_any_product = _strict(_product)


def _multiply_add(op: Form, a: Lanes, b: Lanes, c: Lanes, *carry: Lanes) -> Results:
    moves = a is b is _ZERO and not (carry or op.predicates or op.signs[2] or "HI" in op)
    return (c,) if moves else _any_product(op, a, b, c, *carry)


def _shift_and_add(op: Form, a: Bits, b: Bits, *rest: Bits) -> tuple[Bits | Mask, ...]:
    if "HI" in op:
        a, rest = (S32.extend(a), rest) if "SX32" in op else (rest[0] << _WORD | a, rest[1:])
    count, *carry = rest
    shifted = a << count >> _WORD if "HI" in op else U32.wrap(a << count)
    if op.signs[0]:
        shifted = (shifted ^ U32.ones) + np.uint64(op.signs[0] == "-")
    return _sum(op, shifted, b, *carry)


def _funnel_shift(op: Form, low: Bits, count: Bits, high: Bits) -> Bits:
    most = np.uint64(op.kind.width)
    count = count & most - _ONE if "W" in op else np.minimum(count, most)
    pair, kind = high << _WORD | low, Integer(64, op.kind.signed)
    pair = pair << count if "L" in op else integers.shift_right(kind, pair, count)
    return pair >> _WORD if "HI" in op else pair


@cache
def _truth_table(table: int, inputs: int = 3) -> Callable[..., Bits]:
    """A function of the last `inputs` sources, which takes as few operations as come easily."""
    half = 1 << inputs >> 1
    full = (1 << half) - 1
    if inputs == 0:
        return lambda *x: constant(-table).bits
    without, having, at = table & full, table >> half, 3 - inputs
    clear, other = _truth_table(without, inputs - 1), _truth_table(having, inputs - 1)
    if without == having:
        return clear
    if without == 0:
        return (lambda *x: x[at]) if having == full else lambda *x: x[at] & other(*x)
    if having == full:
        return lambda *x: x[at] | clear(*x)
    differs = _truth_table(without ^ having, inputs - 1)
    return lambda *x: clear(*x) ^ x[at] & differs(*x)


def _looked_up(kind: Integer, table: Lanes, *sources: Lanes) -> Lanes:
    """Known also where the unknown sources make no difference."""
    function = _truth_table((table.uniform or 0) & 0xFF)
    if (known := known_in(*sources)) is ALL:
        bits = kind.wrap(function(*[each.bits for each in sources]))
    else:
        extremes = [
            [x.bits]
            if x.known is ALL
            else [np.where(x.known, x.bits, y) for y in (~U64.ones, U64.ones)]
            for x in sources
        ]
        bits, *others = (kind.wrap(function(*each)) for each in product(*extremes))
        known = reduce(both, (simplified(bits == each) for each in others))
    return lanes(bits != 0 if kind.width == 1 else bits, known, cause_of(*sources))


def _bitwise(op: Form, a: Lanes, b: Lanes, c: Lanes, table: Lanes, other: Lanes = _ZERO) -> Results:
    result = _looked_up(U32, table, a, b, c)
    if not op.predicates:
        return (result,)
    nonzero = lanes(result.bits != 0, result.known, result.cause)
    return result, logic("and" if "PAND" in op else "or", Integer(1), nonzero, other)


def _predicate_logic(op: Form, a: Lanes, b: Lanes, c: Lanes, *tables: Lanes) -> Results:
    return (_ZERO, *(_looked_up(Integer(1), table, a, b, c) for table in tables))


def _combined(op: Form, outcome: Lanes, other: Lanes) -> Results:
    """A comparison and its opposite, each combined with a further predicate."""
    name = op.choice("AND", "OR", "XOR").lower()
    outcomes = (outcome, negated(outcome))
    if name == "and" and other.true is ALL:
        return (_ZERO, *outcomes)
    return (_ZERO, *(logic(name, Integer(1), each, other) for each in outcomes))


def _compare(op: Form, a: Lanes, b: Lanes, other: Lanes, low: Lanes | None = None) -> Results:
    """With `low`, these are upper halves, and it is what the lower ones gave."""
    x, y, known, cause = (
        op.kind.number(a.bits),
        op.kind.number(b.bits),
        known_in(a, b),
        cause_of(a, b),
    )
    outcome = lanes(np.asarray(COMPARISONS[op.words[0].lower()](x, y)), known, cause)
    if low is not None:
        outcome = select(lanes(x == y, known, cause), low, outcome)
    return _combined(op, outcome, other)


def _compare_floats(op: Form, a: Lanes, b: Lanes, other: Lanes) -> Results:
    x, y = (floats.numbers(each.bits, 32, "FTZ" in op) for each in (a, b))
    holds = floats.compare(op.words[0].lower(), x, y)
    return _combined(op, lanes(holds, known_in(a, b), cause_of(a, b)), other)


def _extreme(op: Form, least: Bits, *terms: Bits) -> Bits:
    packed = op.choice("S16x2", "U16x2")
    kind = Integer(16, packed[0] == "S") if packed else op.kind

    def best(*words: Bits) -> Bits:
        numbers = list(map(kind.number, words))
        found = np.where(least, reduce(np.minimum, numbers), reduce(np.maximum, numbers))
        return kind.wrap(as_bits(np.maximum(found, 0) if "RELU" in op else found))

    return integers.in_halves(best, *terms) if packed else best(*terms)


def _add(op: Form, a: Bits, b: Bits) -> Bits:
    if op.choice("16x2", "S16x2", "U16x2"):
        return integers.in_halves(operator.add, a, b)
    if "ISAT" not in op:
        return a + b
    x, y = (
        -S32.number(-each) if sign == "-" else S32.number(each)
        for each, sign in zip((a, b), op.signs, strict=True)
    )
    return integers.saturated(S32, x + y)


def _dot_product(op: Form, a: Bits, b: Bits, c: Bits) -> Bits:
    first, second = op.types
    return integers.dot_product(first, second, a, b >> np.uint64(16 * ("HI" in op)), c)


def _bit_mask(op: Form, start: Bits, length: Bits) -> Bits:
    clamp = "W" not in op
    return integers.low_ones(integers.bit_count(length, clamp)) << integers.bit_count(start, clamp)


def _arithmetic(function: Callable[..., floats.Reals]) -> Semantics:
    @np.errstate(all="ignore")
    def compute(op: Form, *bits: Bits) -> Bits:
        terms = [floats.numbers(each, 32, "FTZ" in op).astype(np.longdouble) for each in bits]
        return floats.rounded(function(*terms), op.choice("RZ", "RM", "RP"), "FTZ" in op)

    return _plain(compute, "FTZ RN RZ RM RP", floats=True)


@np.errstate(all="ignore")
def _reciprocal(op: Form, a: Bits) -> Bits:
    """The hardware's may be one unit off, which the integer divisions that use it correct."""
    return floats.rounded(1 / floats.numbers(a, 32, True).astype(np.longdouble), "", True)


def _to_float(op: Form, a: Bits) -> Bits:
    return floats.rounded(op.kind.number(a).astype(np.longdouble), op.choice("RZ", "RM", "RP"))


@np.errstate(all="ignore")
def _to_integer(op: Form, a: Bits) -> Bits:
    rounding = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil, "": np.rint}
    whole = rounding[op.choice("TRUNC", "FLOOR", "CEIL")](floats.numbers(a, 32, "FTZ" in op))
    bits = floats.as_integer(op.kind, whole)
    return bits if op.kind.width == 64 else U32.wrap(bits)


def _half_pair(op: Form, a: Lanes, b: Lanes, high: Lanes, low: Lanes) -> Results:
    """Only as ptxas uses it to load a constant: zero times zero, plus two fp16 numbers."""
    if b is not _ZERO or a.uniform not in (0, 1 << 31):
        raise LookupError
    halves = [as_bits(floats.numbers(x.bits, 32).astype("f2").view("u2")) for x in (high, low)]
    return (lanes(halves[0] << np.uint64(16) | halves[1], known_in(high, low)),)


def _to_uniform(op: Form, present: Lanes, a: Lanes, differed: Lanes = _ZERO) -> Results:
    """The predicate marks the lanes that hold another value than the one taken."""
    taken = warp.first_value(present, a)
    if not op.predicates:
        return (taken,)
    differs = lanes(a.bits != taken.bits, known_in(a, taken), cause_of(a, taken))
    return taken, logic("or", Integer(1), differs, differed)


def _vote(op: Form, present: Lanes, a: Lanes) -> Results:
    mode = {"ALL": "all", "ANY": "any", "EQ": "uni"}[op.words[0]]
    return tuple(warp.vote(each, present, a, _EVERY_LANE) for each in ("ballot", mode))


def _reduce(op: Form, present: Lanes, a: Lanes) -> Results:
    mode = op.choice("SUM", "OR", "XOR", "MIN", "MAX").lower().replace("sum", "add") or "and"
    return (warp.reduce(mode, S32 if "S32" in op else U32, present, a, _EVERY_LANE),)


def _elect(op: Form, present: Lanes, willing: Lanes) -> Results:
    return warp.elect(logic("and", Integer(1), present, willing), _EVERY_LANE)


def _in_space(op: Form, address: Lanes) -> Results:
    space = {"G": "global", "S": "shared", "L": "local"}[op.words[-1]]
    return unknown(), lanes(spaces.lies_in(space, address.bits), address.known, address.cause)


_COMPARING = f"{' '.join(COMPARISONS).upper()} AND OR XOR"
_EXTREMES = "U32 S32 U64 S64 S16x2 U16x2 RELU"
_MOVE = Semantics(lambda op, a: (a,), "32 64 SPILL")
_SELECT = Semantics(lambda op, a, b, c: (select(c, a, b),), "64")
_TO_FLOAT = _plain(_to_float, f"F32 RZ RM RP {_INTEGERS}")
_REDUCE = Semantics(_reduce, "SUM AND OR XOR MIN MAX S32", collective=True)
_VOTE = Semantics(_vote, "ALL ANY EQ", collective=True)

ROWS: dict[str, Semantics] = {
    **dict.fromkeys(("MOV", "S2R", "S2UR", "CS2R", "CS2UR"), _MOVE),
    **dict.fromkeys(("IADD", "IADD3"), Semantics(_strict(_sum), "X 64")),
    "VIADD": _plain(_add, "U32 S32 ISAT 16x2"),
    "IDP": _plain(_dot_product, "2A 4A LO HI U8 S8 U16 S16"),
    "IMAD": Semantics(_multiply_add, "MOV IADD SHL U32 WIDE HI X"),
    "LEA": Semantics(_strict(_shift_and_add), "HI SX32 X", shifts_first=True),
    "IABS": _plain(lambda op, a: integers.magnitude(S32, a)),
    "VABSDIFF": _plain(lambda op, *bits: integers.distance(op.kind, *bits), "U32"),
    "IMNMX": _plain(lambda op, a, b, least, *_: _extreme(op, least, a, b), _EXTREMES, U64),
    "VIMNMX": _plain(lambda op, a, b, least: _extreme(op, least, a, b), _EXTREMES),
    "VIMNMX3": _plain(lambda op, a, b, c, least: _extreme(op, least, a, b, c), _EXTREMES),
    "VIADDMNMX": _plain(
        lambda op, a, b, c, least: _extreme(op, least, _add(op, a, b), c),
        "U32 S32 S16x2 U16x2 RELU",
    ),
    "LOP3": Semantics(_bitwise, "LUT PAND"),
    "PLOP3": Semantics(_predicate_logic, "LUT"),
    "SHF": _plain(_funnel_shift, "L R W HI U32 S32 U64 S64"),
    "PRMT": _plain(lambda op, a, selector, b: integers.permuted_bytes(a, b, selector)),
    "SGXT": _plain(
        lambda op, a, b: integers.resized(op.kind, a, integers.bit_count(b, "W" not in op)), "W U32"
    ),
    "BMSK": _plain(_bit_mask, "W"),
    "BREV": _plain(lambda op, a: integers.reversed_bits(U32, a)),
    "POPC": _plain(lambda op, a: integers.population(a)),
    "FLO": _plain(lambda op, a: integers.top_bit(op.kind, a, "SH" in op), "U32 SH"),
    "ISETP": Semantics(_compare, f"{_COMPARING} EX U32 S32 U64 S64"),
    "SEL": _SELECT,
    "I2I": _plain(
        lambda op, a: op.kind.wrap(integers.saturated(op.kind, op.types[1].number(a))),
        "SAT U8 S8 U16 S16 S32",
    ),
    "QSPC": Semantics(_in_space, "E G S L"),
    # Integer division goes through fp32.
    **dict.fromkeys(("I2F", "I2FP"), _TO_FLOAT),
    "F2I": _plain(_to_integer, f"FTZ NTZ TRUNC FLOOR CEIL {_INTEGERS}", U64, floats=True),
    "MUFU.RCP": _plain(_reciprocal, "RCP", floats=True),
    "FADD": _arithmetic(operator.add),
    "FMUL": _arithmetic(operator.mul),
    "FFMA": _arithmetic(lambda a, b, c: a * b + c),
    "FSETP": Semantics(_compare_floats, f"{_COMPARING} FTZ", floats=True),
    "FSEL": Semantics(_SELECT.compute, floats=True),
    "HFMA2": Semantics(_half_pair, "MMA", floats=True),
    "R2UR": Semantics(_to_uniform, "OR BROADCAST FILL", collective=True),
    **dict.fromkeys(("VOTE", "VOTEU"), _VOTE),
    **dict.fromkeys(("REDUX", "CREDUX"), _REDUCE),
    "ELECT": Semantics(_elect, collective=True),
    "SHFL": Semantics(
        lambda op, *sources: warp.shuffle(op.words[0].lower(), *sources),
        "UP DOWN BFLY IDX",
        collective=True,
    ),
    "MATCH": Semantics(
        lambda op, present, a: warp.match(op.words[0].lower(), U64, present, a, _EVERY_LANE),
        "ANY ALL U64",
        collective=True,
    ),
}


@cache
def look_up(opcode: str) -> Semantics | None:
    """The row for an opcode such as `UIMAD.WIDE.U32`, or None if the table does not cover it."""
    mnemonic, *words = opcode.split(".")
    row = ROWS.get(mnemonic) or ROWS.get(mnemonic.removeprefix("U")) or ROWS.get(opcode)
    return row if row and set(words).issubset(row.modifiers.split()) else None
