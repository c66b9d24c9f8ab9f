"""PTX's integer opcodes on Python's exact integers, written from the ISA manual's pseudocode."""

import operator

INTEGERS = [f"{sign}{width}" for sign in "us" for width in (16, 32, 64)]
WORDS = ["u32", "s32", "u64", "s64"]
BITS = ["b16", "b32", "b64"]


def width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def number(kind, bits):
    bits %= 2 ** width(kind)
    return bits - 2 ** width(kind) if kind[0] == "s" and bits >> width(kind) - 1 else bits


def clamp(kind, value):
    low = -(2 ** (width(kind) - 1)) if kind[0] == "s" else 0
    return min(max(value, low), low + 2 ** width(kind) - 1)


def bit(value, place):
    return value >> place & 1


def from_bits(bits):
    return sum(each << place for place, each in enumerate(bits))


def divide(a, b):
    return None if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def bfe(kind, a, start, length):
    start, length, top = start & 255, length & 255, width(kind) - 1
    sign = bit(a, min(start + length - 1, top)) if kind[0] == "s" and length else 0
    return from_bits(
        bit(a, start + i) if i < length and start + i <= top else sign for i in range(top + 1)
    )


def bfi(a, b, start, length):
    start, length = start & 255, length & 255
    return from_bits(
        bit(a, i - start) if start <= i < start + length else bit(b, i) for i in range(64)
    )


def bfind(kind, a, shift):
    place = (~a if a < 0 else a).bit_length() - 1
    return width(kind) - 1 - place if shift and place >= 0 else place


def prmt(a, b, selector):
    source = (b << 32 | a).to_bytes(8, "little")
    picks = [selector >> 4 * i & 15 for i in range(4)]
    picked = [255 * (source[p & 7] >> 7) if p & 8 else source[p] for p in picks]
    return int.from_bytes(bytes(picked), "little")


def count(mode, value):
    return min(value, 32) if mode == "clamp" else value % 32


def low24(kind, value):
    return number(f"{kind[0]}24", value)


def arithmetic(t):
    w, wide = width(t), f"{t[0]}{2 * width(t)}"
    yield f"add.{t}", [t, t, t], operator.add
    yield f"sub.{t}", [t, t, t], operator.sub
    yield f"mul.lo.{t}", [t, t, t], operator.mul
    yield f"mul.hi.{t}", [t, t, t], lambda a, b: a * b >> w
    yield f"mad.lo.{t}", [t] * 4, lambda a, b, c: a * b + c
    yield f"mad.hi.{t}", [t] * 4, lambda a, b, c: (a * b >> w) + c
    yield f"sad.{t}", [t] * 4, lambda a, b, c: abs(a - b) + c
    yield f"div.{t}", [t, t, t], divide
    yield f"rem.{t}", [t, t, t], lambda a, b: a - b * divide(a, b) if b else None
    yield f"min.{t}", [t, t, t], min
    yield f"max.{t}", [t, t, t], max
    yield f"shr.{t}", [t, t, "u32"], lambda a, b: a >> min(b, w)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield f"setp.{name}.{t}", ["pred", t, t], getattr(operator, name)
    yield f"setp.lt.and.{t}", ["pred", t, t, "pred"], lambda a, b, c: a < b and c
    yield f"set.ge.xor.u32.{t}", ["u32", t, t, "pred"], lambda a, b, c: -((a >= b) ^ c)
    yield f"slct.{t}.s32", [t, t, t, "s32"], lambda a, b, c: a if c >= 0 else b
    if w < 64:
        yield f"mul.wide.{t}", [wide, t, t], operator.mul
        yield f"mad.wide.{t}", [wide, t, t, wide], lambda a, b, c: a * b + c
    if t[0] == "s":
        yield f"abs.{t}", [t, t], abs
        yield f"neg.{t}", [t, t], operator.neg


def logic(t):
    yield f"and.{t}", [t, t, t], operator.and_
    yield f"or.{t}", [t, t, t], operator.or_
    yield f"xor.{t}", [t, t, t], operator.xor
    yield f"not.{t}", [t, t], operator.invert
    yield f"mov.{t}", [t, t], lambda a: a
    if t == "pred":
        return
    w = width(t)
    yield f"cnot.{t}", [t, t], operator.not_
    yield f"shl.{t}", [t, t, "u32"], lambda a, b: a << min(b, w)
    yield f"selp.{t}", [t, t, t, "pred"], lambda a, b, c: a if c else b
    if w > 16:
        yield f"popc.{t}", ["u32", t], int.bit_count
        yield f"clz.{t}", ["u32", t], lambda a: w - a.bit_length()
        yield f"brev.{t}", [t, t], lambda a: int(f"{a:0{w}b}"[::-1], 2)
        yield f"bfi.{t}", [t, t, t, "b8", "b8"], bfi


def fields(t):
    yield f"bfe.{t}", [t, t, "b8", "b8"], lambda *sources: bfe(t, *sources)
    yield f"bfind.{t}", ["u32", t], lambda a: bfind(t, a, False)
    yield f"bfind.shiftamt.{t}", ["u32", t], lambda a: bfind(t, a, True)
    if width(t) == 32:
        yield f"mul24.lo.{t}", [t, t, t], lambda a, b: low24(t, a) * low24(t, b)
        yield f"mad24.hi.{t}", [t] * 4, lambda a, b, c: (low24(t, a) * low24(t, b) >> 16) + c


def counted(mode):
    word = ["b32"] * 4
    yield f"shf.l.{mode}.b32", word, lambda a, b, c: (b << 32 | a) << count(mode, c) >> 32
    yield f"shf.r.{mode}.b32", word, lambda a, b, c: (b << 32 | a) >> count(mode, c)
    yield f"bmsk.{mode}.b32", word[:3], lambda a, b: 2 ** count(mode, b) - 1 << count(mode, a)
    for t in ("u32", "s32"):
        yield (
            f"szext.{mode}.{t}",
            [t, t, "u32"],
            lambda a, b, t=t: count(mode, b) and number(f"{t[0]}{count(mode, b)}", a),
        )


def conversions(to):
    for source in ["u8", "s8", *INTEGERS]:
        yield f"cvt.{to}.{source}", [to, source], lambda a: a
        if any(clamp(to, end) != end for end in (clamp(source, -(2**64)), clamp(source, 2**64))):
            yield f"cvt.sat.{to}.{source}", [to, source], lambda a: clamp(to, a)


def parts(sign, size, word):
    return [number(f"{sign}{size}", word >> at) for at in range(0, 32, size)]


def packed(sign):
    def in_halves(function):
        def result(a, b):
            low, high = map(function, parts(sign, 16, a), parts(sign, 16, b))
            return low % 2**16 + high * 2**16

        return result

    def dot(other, size, first):
        return lambda a, b, c: (
            c + sum(map(operator.mul, parts(sign, size, a), parts(other, 8, b)[first:]))
        )

    for name, function in (("add", operator.add), ("min", min), ("max", max)):
        yield f"{name}.{sign}16x2", ["b32"] * 3, in_halves(function)
    for other in "us":
        yield f"dp4a.{sign}32.{other}32", ["b32"] * 4, dot(other, 8, 0)
        yield f"dp2a.lo.{sign}32.{other}32", ["b32"] * 4, dot(other, 16, 0)
        yield f"dp2a.hi.{sign}32.{other}32", ["b32"] * 4, dot(other, 16, 2)


# The opcode; the types of its result and its sources; its result, or None where it has none.
CASES = [
    *(case for t in INTEGERS for case in arithmetic(t)),
    *(case for t in [*BITS, "pred"] for case in logic(t)),
    *(case for t in WORDS for case in fields(t)),
    *(case for mode in ("clamp", "wrap") for case in counted(mode)),
    *(case for t in ["u8", "s8", *INTEGERS] for case in conversions(t)),
    *(case for sign in "us" for case in packed(sign)),
    ("add.sat.s32", ["s32"] * 3, lambda a, b: clamp("s32", a + b)),
    ("sub.sat.s32", ["s32"] * 3, lambda a, b: clamp("s32", a - b)),
    ("max.relu.s32", ["s32"] * 3, lambda a, b: max(a, b, 0)),
    ("prmt.b32", ["b32"] * 4, prmt),
]

EDGES = sorted(
    {
        (sign * 2**power + nudge) % 2**64
        for power in (0, 3, 5, 6, 7, 8, 15, 16, 23, 24, 31, 32, 63)
        for sign in (1, -1)
        for nudge in (-1, 0, 1)
    }
)
