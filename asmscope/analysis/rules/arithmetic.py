"""Arithmetic that costs far more than it looks: fp64, divisions and conversions."""

import re
from collections.abc import Iterator

from asmscope.analysis.rules.evidence.code import CannotCheckError, Code, Evidence
from asmscope.analysis.rules.evidence.frequency import helper_blocks
from asmscope.analysis.rules.evidence.values import stored_by
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.grouping import group_by
from asmscope.core.text import plural
from asmscope.isa.model import Instruction, Register
from asmscope.isa.sass import families

_FP64_COST, _DIVISION_64_COST, _IEEE_COST = 4, 70, 8
_DIVIDES = re.compile("(?i)[/%]|div|rcp|recip")
_DIVIDES_64 = ("div.s64", "div.u64", "rem.s64", "rem.u64")
_DIVIDES_32 = ("div.s32", "div.u32", "rem.s32", "rem.u32")
_DIVISION_32_COST = 7  # with the reciprocal at hand; working that out takes about a dozen more
_CONVERSION_COST = 8  # an SM converts 16 values a cycle, and issues for 128 lanes
_WORTH_TELLING = 0.1  # of all that a warp runs
_CONVERSION_FIXES = {
    "small integers are widened to floats": "Put each into the low mantissa bits of a float "
    "constant, and subtract the constant. That is exact in fp32, and for 8 bits also in fp16, "
    "which takes two at once.",
    "floats are narrowed one at a time": "Convert two at once (__floats2half2_rn, "
    "__floats2bfloat162_rn).",
    "floats are rounded to integers": "Below 2^22, adding 1.5 * 2^23 rounds to nearest and leaves "
    "the integer in the low bits.",
}


def _stores_doubles(code: Code) -> bool:
    return any(
        "fp64" in code[origin].classes
        for store in code.of_class("global-store", "generic-store", "atomic")
        for operand in stored_by(code[store])
        for origin in code.values.origins(store, operand, converted=False)
        if any(wide in code[store].opcode for wide in ("64", "128", "256"))
    )


def _fp64(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    doubles = code.of_class("fp64")
    widens, narrows = code.of_class("to-fp64"), code.of_class("from-fp64")
    if doubles and (widens or narrows) and not _stores_doubles(code):
        yield Hit(
            "fp32 values are computed in fp64",
            f"{plural(len(doubles), 'fp64 instruction')}, with "
            f"{plural(len(widens), 'conversion')} to fp64 and {len(narrows):,} back",
            _FP64_COST * code.runs(*doubles, *widens, *narrows),
            code,
            [*doubles, *widens, *narrows],
        )


def _division_64(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    blocks, helpers = code.flow.graph.block_numbers, helper_blocks(code.flow)
    starts = code.of_class("int64-reciprocal")
    sites = [index for index in starts if blocks[index] not in helpers]
    dividers = {helpers[blocks[i]] for i in starts if blocks[i] in helpers}
    sites += [i for i in code.of_class("call") if code.flow.graph.block_of(i).callee in dividers]
    # ptxas turns a division by a constant into a multiplication.
    sites += [i for i in code.of_class(*_DIVIDES_64) if isinstance(code[i].operands[-1], Register)]
    # One with no source line among others that have them is the compiler's, for a trip count.
    if any(each.source for each in code.instructions):
        sites = [index for index in sites if code[index].source or code.runs(index)]
    # A lone one may only count a loop's passes, or be gone round for small operands.
    may_be_cheap = bool(code.flow.work_loops) or not kernel.simulated
    run = kernel.run_in(code.isa)
    for loop, indices in code.by_loop(sorted(sites)).items():
        unsure = run is not None and run.instruction(indices[0]).executions is None
        yield Hit(
            "64-bit integers are divided",
            f"{plural(len(indices), 'division')}{' a pass' if loop else ''}, each a routine of "
            f"about {_DIVISION_64_COST} instructions"
            + "; this launch skips it, as it does for values that fit in 32 bits"
            * (not code.runs(*indices))
            + "; whether it runs depends on data, and values that fit in 32 bits skip it" * unsure,
            _DIVISION_64_COST * code.runs(*indices),
            code,
            indices,
            advice=len(indices) == 1 and (unsure or (loop is None and may_be_cheap)),
            spelt=_DIVIDES,
            latent=len(indices) > 1 or bool(code[indices[0]].source),
        )


def _ieee_division(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    sites = code.of_class("ieee-division")
    sites += [
        i for i in code.of_class("call") if "rcp_rn" in code[i].code and "f32" in code[i].code
    ]
    # One inside a maths function is not the author's to change.
    sites = [i for i in sites if _DIVIDES.search(kernel.source_text(code, i) or "/")]
    for loop, indices in code.by_loop(sorted(sites)).items():
        yield Hit(
            "fp32 division is rounded exactly",
            f"{plural(len(indices), 'division')}{' a pass' if loop else ''}, each with a "
            "refinement, a range check and a slow path",
            weight := _IEEE_COST * code.runs(*indices),
            code,
            indices,
            spelt=_DIVIDES,
            faint=kernel.simulated and weight < _WORTH_TELLING / 2 * code.work,
        )


def _is_fixed(code: Code, index: int) -> bool:
    """Whether the divisor is one value for the whole launch, which the host could know."""
    divisor = code[index].operands[-1]
    if not isinstance(divisor, Register) or code.values.varies(index, divisor):
        return False
    made = list(code.values.ancestors(index, divisor))
    loaded = any(code[i].classes & {"load", "atomic"} or "%ctaid" in code[i].code for i in made)
    stepped = any(not set(code[i].reads).isdisjoint(code[i].writes) for i in made)
    merged = len({key for i in made for key in code[i].writes}) < len(made)
    return not (loaded or stepped or merged) and any(
        "constant-load" in code[i].classes for i in made
    )


def _runtime_division(kernel: Evidence) -> Iterator[Hit]:
    if not kernel.subject.ptx:
        if kernel.sass.of_class(families.DIVISION_START):
            raise CannotCheckError("only the PTX shows each 32-bit division")
        return
    code = kernel.ptx
    sites = [index for index in code.of_class(*_DIVIDES_32) if _is_fixed(code, index)]
    for loop, indices in code.by_loop(sites).items():
        # A quotient and a remainder of the same operands are one division.
        pairs = group_by(indices, lambda index: tuple(map(str, code[index].sources)))
        weight = _DIVISION_32_COST * code.runs(*(first for first, *_ in pairs.values()))
        yield Hit(
            "integers are divided by a value that is fixed for the launch",
            f"{plural(len(pairs), '32-bit division')}{' a pass' if loop else ''}, each of "
            f"{_DIVISION_32_COST} instructions or more",
            weight,
            code,
            indices,
            faint=weight < _WORTH_TELLING * kernel.code.work,
        )


def _slow_kind(instruction: Instruction) -> str | None:
    """Of those on the conversion unit, the kinds that have a cheaper form."""
    words = set(instruction.modifiers)
    widens, narrows, rounds = _CONVERSION_FIXES
    if any("64" in word for word in words):
        return None
    if instruction.mnemonic == families.INTEGER_TO_FLOAT:
        return widens if words & {"S8", "U8", "S16", "U16"} and "RP" not in words else None
    if instruction.mnemonic == families.FLOAT_TO_FLOAT:
        return narrows if instruction.opcode.endswith("F16.F32") else None
    return None if words & {"TRUNC", "FLOOR", "CEIL"} else rounds


def _conversions(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.sass
    kinds = group_by(code.of_class(*families.CONVERSIONS), lambda i: _slow_kind(code[i]))
    for kind, sites in kinds.items():
        # A tile compiler chooses how floats are narrowed, and sm_80 brought the paired form.
        if not kind or ("narrowed" in kind and (kernel.front_end.tiled or kernel.generation < 80)):
            continue
        for loop, indices in code.by_loop(sites).items():
            weight = _CONVERSION_COST * code.runs(*indices)
            mmas = len(code.within(loop, code.of_class("mma"))) if loop else 0
            yield Hit(
                f"{kind} on the slow conversion unit",
                f"{len(indices):,} {code[indices[0]].opcode} among "
                f"{plural(code.size_of(loop), 'instruction')}"
                + (f", {len(indices) / mmas:.3g} for each MMA" if mmas else ""),
                weight,
                code,
                indices,
                faint=weight < code.work / 2 or ("narrowed" in kind and len(indices) == 1),
                fix=_CONVERSION_FIXES[kind],
            )


RULES = (
    Rule(
        name="fp64-in-fp32",
        title="An fp32 kernel computes in fp64",
        severity="advice",
        check=_fp64,
        detects="fp64 arithmetic with conversions from or to fp32, in a kernel that stores no fp64 "
        "result. The rare path of sinf and cosf is left out. The fix changes the rounding, so it "
        "is advice. GeForce cards pay far more than the GPU below.",
        cause="A double variable, literal, cast or function promoted the expression.",
        fix="If fp32 is precise enough here, keep to it: float variables, literals such as 0.5f, "
        "and expf or powf in place of exp or pow.",
    ),
    Rule(
        name="division-64",
        title="64-bit integers are divided",
        severity="warning",
        check=_division_64,
        detects="Calls of ptxas's routines for a 64-bit quotient or remainder. Compilers go round "
        "the routine for operands that fit in 32 bits; if a simulation shows that, it is advice. "
        "So is a lone division outside any loop, unless a simulation shows that it weighs.",
        cause="The GPU has no integer divider, and this divisor is not a compile-time constant.",
        fix="If the values fit, divide in 32 bits. If the divisor is fixed, make it a constant, or "
        "pass a multiplier and a shift from the host.",
    ),
    Rule(
        name="runtime-division",
        title="Integers are divided by a run-time value",
        severity="advice",
        check=_runtime_division,
        detects="32-bit quotients and remainders in the PTX whose divisor comes from parameters "
        "alone, where they are a tenth of what a warp runs. It is advice because a kernel that "
        "waits for memory hides most of it.",
        cause="The GPU has no integer divider, and this divisor is not a compile-time constant.",
        fix="Make the divisor a template argument, or pass a multiplier and a shift from the host.",
    ),
    Rule(
        name="slow-conversion",
        title="Conversions crowd the conversion unit",
        severity="advice",
        check=_conversions,
        detects="I2F of 8- or 16-bit integers, single F2F to 16 bits, and F2I or FRND to nearest, "
        "where they take half as long as issuing all that a warp runs.",
        cause="An SM converts 16 such values a cycle, where it adds 64 or 128.",
        fix="Use integer and packed instructions: a byte permute and a subtraction widen an int8.",
    ),
    Rule(
        name="ieee-division",
        title="fp32 division is rounded exactly",
        severity="advice",
        check=_ieee_division,
        detects="fp32 divisions and reciprocals with IEEE rounding. The fix changes the last bits, "
        "so it is advice.",
        cause="An exactly rounded quotient takes several times the instructions of an approximate "
        "one.",
        fix="If the last bits may change, use __fdividef or --prec-div=false. Where many values "
        "share a divisor, multiply by its reciprocal.",
    ),
)
