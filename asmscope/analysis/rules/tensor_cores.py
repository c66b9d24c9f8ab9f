"""How matrix products are computed: serialised, drained, on the FMA units, or from cut operands."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from math import inf

from asmscope.analysis.rules.evidence.code import CannotCheckError, Code, Evidence
from asmscope.analysis.rules.evidence.in_flight import obstacles, rewrites_operand, uses_accumulator
from asmscope.analysis.rules.evidence.values import Varies, address_of, stored_by
from asmscope.analysis.rules.remedies import for_registers, register_ceiling, remedy, stages_of
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.errors import AsmscopeError
from asmscope.core.text import plural
from asmscope.flow.cfg.loops import Loop
from asmscope.isa.model import Immediate, Instruction, Operand, Vector

_SPARE_REGISTERS = 16
_INTEGERS = {"s8", "u8", "S8", "U8"}
_WIDENING = ("cvt.f32.f16", "cvt.f32.bf16")
_MMA_LATENCY = 32
_FEWEST_FMAS, _FEWEST_PASSES = 8, 3
_FIRST_WITH_TENSOR_CORES = 70
_BESIDE_A_SOFTMAX = (
    "A softmax must work on the products, and ptxas usually allows that, so no fix is sure. Try "
    "fp32 accumulators that start from zero, with masks and biases applied after the product."
)
_SERIALISED = re.compile(
    r"\((C75\d\d)\)[^\n]*?serialized due to ([^\n]*?) (?:in|for) (?:the )?function '(.*?)'"
)


def drains(wait: Instruction) -> bool:
    """Whether a wait leaves no group in flight. Its last operand is how many it allows."""
    allowed = wait.operands[-1] if wait.operands else None
    return not isinstance(allowed, Immediate) or allowed.value == 0


def _waits_after_each(code: Code, mmas: Sequence[int]) -> bool:
    order = sorted([*mmas, *(i for i in code.of_class("wgmma.wait") if drains(code[i]))])
    ours = set(mmas)
    return order[-1] not in ours and not any(a in ours and b in ours for a, b in pairwise(order))


def _was_asked(kernel: Evidence) -> bool:
    """Whether the author, not ptxas, put a wait after every MMA."""
    code = kernel.sass
    if kernel.subject.ptx:
        return _waits_after_each(kernel.ptx, kernel.ptx.of_class("wgmma"))
    # With no PTX: MMAs that belong together have no barrier or copy between them.
    between = code.of_class("sync", "cp.async", "load", "store")
    blocks = code.flow.graph.block_numbers
    return not any(
        blocks[a] == blocks[b] and not any(a < each < b for each in between)
        for a, b in pairwise(code.of_class("wgmma"))
    )


def _is_serialised(kernel: Evidence) -> bool:
    mmas = kernel.code.of_class("wgmma")
    return bool(mmas) and _waits_after_each(kernel.sass, mmas) and not _was_asked(kernel)


def _complaint(kernel: Evidence) -> re.Match[str] | None:
    """A cubin from a program's own run comes with no log, so its PTX is assembled again."""
    module, name = kernel.subject.kernel.module, kernel.subject.name
    log = module.build.log
    if not _SERIALISED.search(log) and module.ptx and module.build.compiler:
        from asmscope.build.standalone import assemble

        with suppress(AsmscopeError):
            log = assemble(replace(module, cubin=None, sass=None)).build.log
    return next((each for each in _SERIALISED.finditer(log) if each[3] == name), None)


def _why_serialised(kernel: Evidence, told: str | None) -> tuple[str | None, str | None]:
    """The cause and the fix: from what ptxas said, or with no log from what the code shows."""
    code, used = kernel.sass, kernel.subject.resources
    if told:
        cause, calls, starved = (
            f"ptxas blames {' '.join(told.split())}.",
            "call" in told,
            "resources" in told,
        )
        calls = calls or "function boundary" in told
    else:
        calls = bool(code.of_class("external-call"))
        ceiling = register_ceiling(kernel.subject.threads or 1)
        # cuTile is given the most that it may have, however few it uses.
        names = (name for each in code.flow.function.instructions for name in each.writes)
        highest = max((int(x[1:]) for x in names if re.fullmatch(r"R\d+", x)), default=0)
        starved = bool(used and used.registers == ceiling and highest >= ceiling - _SPARE_REGISTERS)
        cause = "The kernel calls a function." if calls else "It has run out of registers."
    if calls or starved:
        return cause, remedy(kernel, "no-calls") if calls else for_registers(kernel)
    written = kernel.written
    loops = written.by_loop(written.of_class("wgmma")).items()
    touched = [uses_accumulator(written, loop, mmas, moves=False) for loop, mmas in loops if loop]
    fix = kernel.front_end.remedies.get("left-alone") if touched and not any(touched) else None
    if any(loop and written.within(loop, written.of_class("exp")) for loop, _ in loops):
        fix = _BESIDE_A_SOFTMAX
    return cause if told else None, fix


def _serialised(kernel: Evidence) -> Iterator[Hit]:
    if not _is_serialised(kernel):
        return
    code, told = kernel.sass, _complaint(kernel)
    mmas = code.of_class("wgmma")
    cause, fix = _why_serialised(kernel, told[2] if told else None)
    # As it serialises them, ptxas gives the MMAs the lines of the code around.
    written = kernel.written
    placed = written if written[written.of_class("wgmma")[0]].source else code
    yield Hit(
        "ptxas waits for each wgmma before it starts the next",
        f"{plural(len(mmas), 'MMA')}, each with its own full wait"
        + (f"; ptxas said {told[1]}" if told else ""),
        _MMA_LATENCY * code.runs(*mmas),
        placed,
        placed.of_class("wgmma"),
        cause=cause,
        fix=fix,
    )


def _drained(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    if code.of_class("tcgen05.mma") and kernel.subject.ptx:
        code = kernel.ptx
    elif kernel.subject.sass and _is_serialised(kernel):
        return
    for loop, mmas in code.by_loop(code.of_class("wgmma", "tcgen05.mma")).items():
        # A softmax or a store between the MMAs needs their results at every step.
        if loop is None or code.within(loop, code.of_class("exp", "global-store", "tma-store")):
            continue
        if kernel.passes(code, loop) < _FEWEST_PASSES:
            continue
        if len(code.within(loop, code.of_class("mma"))) > len(mmas):
            continue  # a loop over tiles, whose epilogue must wait
        waits = code.within(loop, code.of_class("wgmma.wait"))
        waits = waits if all(drains(code[index]) for index in waits) else []
        waits = waits or code.within(loop, code.of_class("tcgen05.ld"))[:1]
        waits = waits or _waits_for_own_commit(code, loop)
        # Where the loops over tiles and over K are one, the epilogue's wait runs seldom.
        if waits and 2 * code.runs(code.hottest(waits)) >= code.runs(code.hottest(mmas)):
            hit = Hit(
                "the loop waits for all its MMAs at every step",
                f"{plural(len(mmas), 'MMA')} and {plural(len(waits), 'full wait')} a pass",
                _MMA_LATENCY * code.runs(*waits),
                code,
                waits,
            )
            yield _with_remedy(kernel, hit, code, loop, mmas)
    if code.isa == "sass" and code.of_class("tcgen05.mma"):
        raise CannotCheckError("barriers are paired only in PTX, and there is none", partly=True)


def _with_remedy(kernel: Evidence, hit: Hit, code: Code, loop: Loop, mmas: Sequence[int]) -> Hit:
    """A compiler that pipelines the loop itself keeps it safe, and waits only for a reason."""
    own, stages = kernel.front_end.remedies, stages_of(kernel)
    if "accumulator-used" not in own:
        fix = kernel.front_end.fixes.get("mma-drained") or _safe_overlap(code, loop, mmas)
        return replace(hit, fix=fix)
    if uses_accumulator(code, loop, mmas, moves=False):
        name, cause = "accumulator-used", "The loop works on each product before the next."
    elif "wgmma" in code[mmas[0]].classes and _INTEGERS & {*code[mmas[0]].modifiers}:
        name, cause = "integer-mma", "The compiler waits after every integer MMA."
    elif rewrites_operand(code, loop, mmas):
        name, cause = "operand-in-registers", "Each pass overwrites the registers that hold A."
    else:
        name = "more-stages" if stages == 1 else "one-buffer"
        cause = "An operand has one buffer, which each pass refills."
    refills = code.within(loop, code.of_class("shared-store")) or stages == 1
    unexplained = name not in own or (name == "one-buffer" and not refills)
    return replace(hit, cause=cause, fix=own.get(name), faint=unexplained)


def _safe_overlap(code: Code, loop: Loop, mmas: Sequence[int]) -> str:
    overlap = "keep one group in flight (wgmma.wait_group 1), and drain after the loop"
    if "tcgen05.mma" in code[mmas[0]].classes:
        overlap = "commit to a ring of barriers, and wait for the pass before"
    if first := "; ".join(obstacles(code, loop, mmas)):
        return f"A laxer wait alone would make a race. First {first}. Only then {overlap}."
    return f"{overlap.capitalize()}."


def _waits_for_own_commit(code: Code, loop: Loop) -> list[int]:
    """With one barrier for its tcgen05 commits, not a ring, a loop cannot have two in flight."""
    commits = code.within(loop, code.of_class("tcgen05.commit"))
    uses = {use.index: use for use in code.flow.barrier_uses} if commits else {}
    barriers = [uses[index].barrier for index in commits if index in uses]
    single = [each for each in barriers if each and len(each.places) == 1]
    return [i for i in code.within(loop, uses) if uses[i].waits and uses[i].barrier in single]


@lru_cache(maxsize=1)
def products_on_fma(code: Code) -> dict[Loop | None, list[int]]:
    """FMAs that multiply two loaded values, in any of the three ways to write a matmul."""
    if not code.of_class("load"):
        return {}
    found = {}
    for loop, fmas in code.by_loop(code.of_class("multiply-add")).items():
        if loop or len(fmas) >= _FEWEST_FMAS**2:
            factors = {i: pair for i in fmas if (pair := _loaded_factors(code, i))}
            if factors and (
                _is_outer_product(code, factors)
                or _is_tiled(code, loop, list(factors.values()))
                or (loop and any(_is_row_by_column(code, *pair) for pair in factors.values()))
            ):
                found[loop] = list(factors)
    return found


def products_of(code: Code) -> list[int]:
    """The MMAs; with none, the FMAs that do their job."""
    return code.of_class("mma") or [i for fmas in products_on_fma(code).values() for i in fmas]


def _loaded_factors(code: Code, index: int) -> tuple[int, int] | None:
    loads = []
    for operand in code[index].sources[:2]:
        origins = list(code.values.origins(index, operand))
        if not origins or not all(
            code[i].classes & {"shared-load", "global-load"} for i in origins
        ):
            return None
        loads.append(origins[0])
    return (loads[0], loads[1]) if len(loads) == 2 and loads[0] != loads[1] else None


def _is_outer_product(code: Code, factors: dict[int, tuple[int, int]]) -> bool:
    """Both factors are used four times or more: a complex product uses each only twice."""

    def named(index: int) -> list[tuple[int, str]]:
        registers = (str(each).partition(".reuse")[0] for each in code[index].sources[:2])
        return list(zip(factors[index], registers, strict=True))

    uses = Counter(factor for index in factors for factor in named(index))
    shared = [index for index in factors if all(uses[factor] >= 4 for factor in named(index))]
    return len(shared) >= 2 * _FEWEST_FMAS


def _is_tiled(code: Code, loop: Loop | None, factors: list[tuple[int, int]]) -> bool:
    from_tiles = [pair for pair in factors if all("shared-load" in code[i].classes for i in pair)]
    outer = loop and (loop.parent or loop)
    staged = outer and code.within(outer, code.of_class("bar.sync"))
    # A triangular solve also multiplies two tiles' elements, but does far more besides.
    fewest = max(_FEWEST_FMAS, code.size_of(loop) // _FEWEST_FMAS)
    return bool(staged) and len(from_tiles) >= fewest and _crosses(code, *from_tiles[0])


def _crosses(code: Code, *loads: int) -> bool:
    addresses = [(load, address_of(code[load])) for load in loads]
    bases = {tuple(code.values.writers(load, address)) for load, address in addresses if address}
    return len(bases) > 1


def _is_row_by_column(code: Code, first: int, second: int) -> bool:
    """One factor's address follows only the x axis of the launch, and the other's only y."""
    addresses = [(load, address_of(code[load])) for load in (first, second)]
    axes = {code.values.varies(i, at) & (Varies.X | Varies.Y) for i, at in addresses if at}
    return axes == {Varies.X, Varies.Y}


def _on_fma(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.code
    found = {
        loop: fmas
        for loop, fmas in products_on_fma(code).items()
        if not kernel.front_end.tiled or _sums_over_k(code, fmas)
    }
    if found and kernel.generation >= _FIRST_WITH_TENSOR_CORES:
        # The others are mostly its first or last pass, peeled off.
        loop, fmas = max(found.items(), key=lambda each: code.runs(*each[1]))
        first = code[fmas[0]]
        exact = "fp64" in first.classes or "16" in first.opcode or first.mnemonic[0] == "H"
        scalar = not kernel.front_end.tiled
        yield Hit(
            "a matrix product runs on the FMA units",
            f"{len(fmas):,} {code[fmas[0]].mnemonic} of loaded pairs among "
            f"{plural(code.size_of(loop), 'instruction')}",
            sum(code.runs(*each) for each in found.values()),
            code,
            fmas,
            cause="The product is written as scalar code." if scalar else None,
            fix="Use tensor cores (wmma, mma.sync or CUTLASS), which take this type as it is."
            if scalar and exact
            else None,
        )


def _sums_over_k(code: Code, fmas: Sequence[int]) -> bool:
    """Unlike the update of a state by one outer product, which no MMA can do."""
    own = set(fmas)
    chained = sum(not own.isdisjoint(set(code.values.writers(i)) - {i}) for i in fmas)
    return chained > len(fmas) * (1 - 1 / _FEWEST_FMAS)


def _rounds(code: Code) -> bool:
    """Rounding may be spelt out: a test for infinity, then adding half of tf32's last place."""
    steps = (
        index
        for index in code.of_class("tf32-rounding-step")
        if any(getattr(each, "value", 0) in (inf, 0x1000) for each in code[index].sources)
    )
    return bool(code.of_class("to-tf32")) or any(
        "load" in code[writer].classes for index in steps for writer in code.values.writers(index)
    )


def _only_widened(code: Code, mmas: Sequence[int]) -> bool:
    """Whether every operand is a constant or was 16 bits wide, so that it has no bits to lose."""
    if code.isa != "ptx" or code.of_class("async-copy", "tma-load"):
        return False
    loops = code.by_loop(mmas).keys() - {None}
    stores = code.of_class("shared-store")
    staged = [i for i in stores if i < mmas[-1] or code.flow.work_loop_of(i) in loops]
    uses: list[tuple[int, Operand]] = [(i, each) for i in staged for each in stored_by(code[i])]
    uses += [(i, each) for i in mmas for each in code[i].operands[1:3] if isinstance(each, Vector)]
    made = [code[i] for use in uses for i in code.values.origins(*use, converted=False)]
    computed = [each for each in made if "shared-load" not in each.classes]
    return bool(computed) and all(each.opcode in _WIDENING for each in computed)


def _truncated(kernel: Evidence) -> Iterator[Hit]:
    code = kernel.written
    mmas = [i for i in code.of_class("mma") if "tf32" in code[i].opcode.lower()]
    if not mmas and code.of_class("tcgen05-16-or-tf32"):
        raise CannotCheckError("only the PTX gives the operand type of a tcgen05 MMA")
    if not mmas or _rounds(code) or _only_widened(code, mmas):
        return
    if code.of_class("tma") and kernel.front_end.may_round(
        kernel.subject.kernel.module.build.version
    ):
        raise CannotCheckError("a TMA descriptor may round the operands, and it is not in the code")
    yield Hit(
        "fp32 operands are truncated to tf32, not rounded",
        f"{plural(len(mmas), 'tf32 MMA')} and no conversion; 13 of 23 mantissa bits are dropped",
        0,
        code,
        mmas,
    )


RULES = (
    Rule(
        name="mma-serialised",
        title="ptxas serialised the asynchronous MMAs",
        severity="warning",
        check=_serialised,
        hides=("mma-drained",),
        detects="Machine code in which every wgmma has a full wait of its own, though the PTX "
        "batches them. With no PTX, two such MMAs must follow one another directly.",
        cause="ptxas could not prove that nothing touches the accumulators while an MMA is in "
        "flight. It says so only as an info message (C7510 to C7520).",
        fix="Leave the accumulators alone between wgmma.fence and the wait.",
    ),
    Rule(
        name="mma-drained",
        title="The MMA pipeline is drained at every step",
        severity="advice",
        check=_drained,
        detects="A loop whose every wgmma wait allows no group in flight, or that commits its "
        "tcgen05 MMAs to one barrier and waits there. Loops with a softmax or a store are left "
        "out. It is advice because other warps may keep the tensor cores busy meanwhile.",
        cause="The loop uses the accumulator, or reuses its one operand buffer, at every step.",
        fix="Keep one group in flight, and drain after the loop. That is safe only once the next "
        "pass leaves alone all that the MMA in flight uses: its accumulator, its A registers and "
        "its shared memory. Each may need a second copy.",
    ),
    Rule(
        name="matmul-on-fma",
        title="A matrix product runs on the FMA units",
        severity="advice",
        check=_on_fma,
        hides=("loads-not-pipelined", "tma-not-used"),
        detects="FMAs of two loaded values that form an outer product in registers, multiply two "
        "shared tiles, or multiply a row by a column of the launch. Tensor cores change the "
        "rounding, so it is advice.",
        cause="The product asks for full fp32 precision, or is written as scalar code.",
        fix="Use tensor cores (wmma, mma.sync or CUTLASS), if tf32 or fp16 is precise enough.",
    ),
    Rule(
        name="tf32-truncation",
        title="fp32 operands are truncated to tf32",
        severity="advice",
        check=_truncated,
        detects="tf32 MMAs in a kernel that never rounds to tf32, unless its operands were all 16 "
        "bits wide. It costs accuracy, not time, so "
        "it ranks last.",
        cause="The MMA ignores the low 13 bits of each operand, which biases products towards "
        "zero.",
        fix="Round each operand with wmma::__float_to_tf32 or cvt.rna.tf32.f32.",
    ),
)
