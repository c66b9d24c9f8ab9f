"""Which registers a SASS instruction writes and reads.

A listing names only the first register of a wide operand: `LDG.E.128 R4` writes R4 to R7. NVIDIA
documents no widths. These rules follow from the opcodes' modifiers, and are tested against the
live ranges that nvdisasm prints.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from asmscope.isa.operands import Address, Descriptor, Immediate, Operand, Register, registers_in

STACK_POINTER = "R1"
SPILL_NOTE = "SpillRefill"  # nvdisasm's, on a load or store that only spills
# What a function that follows the calling convention may overwrite.
CALLER_SAVED = ("R0", *(f"R{number}" for number in range(3, 16)))


def _set_of(mnemonics: str) -> frozenset[str]:
    return frozenset(mnemonics.split())


# Those whose first operand is read, though it is a register.
_NO_RESULT = _set_of(
    "BRA BRX BRXU JMP JMX JMXU CALL RET EXIT KILL BAR BSYNC BREAK WARPSYNC NANOSLEEP DEPBAR YIELD "
    "R2B SETCTAID SETLMEMBASE UTCSHIFT"
)
# Those that write a predicate and then a register.
_PREDICATE_THEN_REGISTER = _set_of(
    "LOP LOP3 ULOP3 SHFL ATOM ATOMG ATOMS LDG LD ELECT MATCH R2UR SULD SUATOM IMNMX UIMNMX "
    "UTCATOMSWS"
)
# These name the predicates only as `PR` or `UPR`. Their last operand is a mask of those meant.
_READS_PREDICATES, _WRITES_PREDICATES = _set_of("P2R UP2UR"), _set_of("R2P UR2UP")
_DOUBLE = _set_of("DADD DMUL DFMA DSETP DMNMX")
_CONVERSIONS = _set_of("F2F F2I I2F I2I FRND UF2F UF2I UI2F")
_TYPE_BITS = {"F64": 64, "F32": 32, "TF32": 32, "F16": 16, "BF16": 16, "S4": 4, "U4": 4}
_MMA_SHAPE = re.compile(r"(16|8)(8)(\d+)")
_GROUP_MMA_SHAPE = re.compile(r"64x(\d{1,3})x\d+")
_FLOAT_VECTOR = re.compile(r"B?F(16|32)x([248])")
_DATA_WIDTHS = {"64": 2, "U64": 2, "S64": 2, "F64": 2, "128": 4, "256": 4}
_TENSOR_MEMORY_SHAPES = {"16dp128bit": 2, "16dp256bit": 4}


def is_uniform(name: str) -> bool:
    """Whether a warp has one such register, not one for each lane."""
    return name.startswith(("UR", "UP"))


def count_results(opcode: str, operands: Sequence[Operand]) -> int:
    """How many of the leading operands are written."""
    mnemonic, *words = opcode.split(".")
    if not operands or not isinstance(operands[0], Register) or mnemonic in _NO_RESULT:
        return 0
    if mnemonic == "B2R":
        return len(operands) if "RESULT" in words else 1
    count = 1
    # Carry-outs and second predicates follow the first result; a last operand is never one.
    most = 2 if operands[0].predicate or mnemonic in ("VOTE", "VOTEU") else 3
    while count < min(most, len(operands) - 1) and _is_predicate(operands[count]):
        count += 1
    if operands[0].predicate and mnemonic in _PREDICATE_THEN_REGISTER:
        count += count < len(operands) and isinstance(operands[count], Register)
    # A 256-bit load names its two halves, and LDTM.STAT a reduction and then the data.
    return count + ("256" in words or "STAT" in words)


def written_and_read(
    opcode: str, guard: Register | None, operands: Sequence[Operand], results: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every register written, and every one read, whether or not an operand names it."""
    registers = operand_registers(opcode, operands, results)
    writes = [name for names in registers[:results] for name in names]
    reads = [*_run(guard, 1)] if guard else []
    reads += [name for names in registers[results:] for name in names]
    mnemonic = opcode.partition(".")[0]
    if operands and (mnemonic in _READS_PREDICATES or mnemonic in _WRITES_PREDICATES):
        mask = operands[-1].value if isinstance(operands[-1], Immediate) else None
        bank = "UP" if mnemonic[0] == "U" else "P"
        meant = (bit for bit in range(7) if not isinstance(mask, int) or mask >> bit & 1)
        (reads if mnemonic in _READS_PREDICATES else writes).extend(f"{bank}{bit}" for bit in meant)
    return tuple(dict.fromkeys(writes)), tuple(dict.fromkeys(reads))


def operand_registers(
    opcode: str, operands: Sequence[Operand], results: int
) -> list[tuple[str, ...]]:
    """For each operand, all the registers that it covers."""
    result_width, source_widths = widths_of(opcode)
    found = [tuple(_names(each, result_width, opcode)) for each in operands[:results]]
    if found and opcode.startswith("LDTM.STAT"):
        found[0] = found[0][:1]
    position = 0
    for operand in operands[results:]:
        width = source_widths[min(position, len(source_widths) - 1)]
        found.append(tuple(_names(operand, width, opcode)))
        position += not _is_predicate(operand)
    return found


def _is_predicate(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.predicate


def _names(operand: Operand, width: int, opcode: str) -> Iterator[str]:
    if isinstance(operand, Register):
        # In packed arithmetic, `.F32` takes one register for both halves.
        words = operand.modifiers
        yield from _run(operand, 2 if "64" in words else 1 if "F32" in words else width)
    elif opcode.startswith(("UTMA", "UBLK")) and isinstance(operand, Address):
        # Bulk copies take runs of uniform registers, and bracket the first of each.
        for register in registers_in(operand):
            yield from _run(register, width)
    elif isinstance(operand, Descriptor):
        widths = {"desc": 2, "gdesc": 4 if "GMMA" in opcode else 2}
        # A tensor memory address that follows an MMA's `idesc` is that of both scale factors.
        width = widths.get(operand.kind, 2 if width > 1 and "UTC" in opcode else 1)
        for register in registers_in(operand):
            yield from _run(register, width)
    elif isinstance(operand, Address):
        if operand.descriptor:
            yield from _names(operand.descriptor, 1, opcode)
        for register in registers_in(operand.base, operand.index):
            wide = ".E." in f"{opcode}." and "U32" not in register.modifiers
            is_shared = opcode.startswith("LDGSTS") and not register.modifiers
            yield from _names(register, 2 if wide and not is_shared else 1, opcode)
    else:
        for register in registers_in(operand):
            yield from _run(register, 1)


def _run(register: Register, width: int) -> tuple[str, ...]:
    return () if register.constant else _numbered(register.name, width)


@lru_cache(maxsize=4096)
def _numbered(name: str, width: int) -> tuple[str, ...]:
    bank = name.rstrip("0123456789")
    if bank not in ("R", "UR"):
        return (name,)
    first = int(name[len(bank) :])
    return tuple(f"{bank}{number}" for number in range(first, first + width))


@lru_cache(maxsize=4096)
def widths_of(opcode: str) -> tuple[int, tuple[int, ...]]:
    """Registers in the result, and in each source that is no predicate; the last repeats."""
    mnemonic, *words = opcode.split(".")
    if mnemonic.endswith("MMA") and mnemonic.startswith("UTC"):
        return 0, (1, 1, 1, 1, 1, 8 if "2CTA" in words else 4)  # last, a mask of output lanes
    if mnemonic.endswith("MMA"):
        return _mma_widths(mnemonic, words)
    if mnemonic.startswith("UTMA"):
        return 0, _tile_copy_widths(mnemonic, words)
    if mnemonic.startswith("UBLK"):
        # A global address is a pair, and so is a shared destination with its mbarrier.
        return 0, (2, 2 if words[1:2] == ["G"] else 1, 1)
    if mnemonic in _DOUBLE:
        return 2, (2,)
    if mnemonic in _CONVERSIONS:
        return _conversion_widths(mnemonic.removeprefix("U"), words)
    if "WIDE" in words or (mnemonic in ("IMAD", "UIMAD") and "HI" in words):
        return (2 if "WIDE" in words else 1), (1, 1, 2)
    width = _data_width(mnemonic, words)
    if opcode.startswith("SYNCS.ARRIVE"):
        return 2, (1,)  # the mbarrier's state
    return (1 if mnemonic == "MATCH" else width), (width,)


def _data_width(mnemonic: str, words: list[str]) -> int:
    if mnemonic in ("LDSM", "STSM"):
        width = int(words[-1]) if words[-1:] in (["2"], ["4"]) else 1
        width *= 2 if "MT1616" in words else 1
    elif mnemonic in ("LDTM", "STTM"):
        repeats = next((int(word[1:]) for word in words if re.fullmatch(r"x\d{1,3}", word)), 1)
        width = repeats * max((_TENSOR_MEMORY_SHAPES.get(word, 1) for word in words), default=1)
    elif mnemonic in ("CS2R", "CS2UR", "LEPC", "RET", "CALL", "BRX", "BRXU"):
        width = 1 if "32" in words else 2
    elif mnemonic in ("SHF", "USHF"):
        width = 1
    elif mnemonic in ("FADD2", "FMUL2", "FFMA2"):
        width = 2
    elif vector := next(filter(None, map(_FLOAT_VECTOR.fullmatch, words)), None):
        width = int(vector[1]) * int(vector[2]) // 32
    else:
        width = max((_DATA_WIDTHS.get(word, 1) for word in words), default=1)
    return width


def _tile_copy_widths(mnemonic: str, words: list[str]) -> tuple[int, ...]:
    """A shared address, for a load an mbarrier, and the coordinates; then the tensor map."""
    rank = next((int(word[0]) for word in words if re.fullmatch(r"\dD", word)), None)
    rank = 5 if "GATHER4" in words or "SCATTER4" in words else rank  # a column and four rows
    return (2,) if rank is None else (rank + (2 if mnemonic == "UTMALDG" else 1), 2, 1)


def _conversion_widths(mnemonic: str, words: list[str]) -> tuple[int, tuple[int, ...]]:
    types = [word for word in words if re.fullmatch(r"(?:B?F|[SU])\d+", word)]
    if mnemonic in ("F2I", "I2F"):
        real = 2 if "F64" in types else 1
        whole = 2 if "S64" in types or "U64" in types else 1
        return (whole, (real,)) if mnemonic == "F2I" else (real, (whole,))
    widths = [2 if word.endswith("64") else 1 for word in types] or [1]
    return widths[0], (widths[-1],)


def _mma_widths(mnemonic: str, words: list[str]) -> tuple[int, tuple[int, ...]]:
    types = [word for word in words if word in _TYPE_BITS]
    half = mnemonic[0] in "HQ" and types[:1] == ["F16"]
    accumulator_bits = 64 if mnemonic == "DMMA" else 16 if half else 32
    if shape := next(filter(None, map(_GROUP_MMA_SHAPE.fullmatch, words)), None):
        accumulator = int(shape[1]) * accumulator_bits // 64
        return accumulator, (4, accumulator, accumulator, 1)
    shape = next(
        filter(None, (_MMA_SHAPE.fullmatch(word.replace("x", "")) for word in words)), None
    )
    if shape is None or any(word.startswith("STEP") for word in words):
        return 2, (2,)
    m, n, k = (min(int(size), 256) for size in shape.groups())
    bits = {"D": 64, "H": 32 if "TF32" in types else 16, "B": 1, "O": 4}.get(mnemonic[0], 8)
    bits = 4 if "S4" in types or "U4" in types else bits
    per_register = 32 * 32  # bits in one register of a warp
    a = m * k * bits // per_register // (2 if "SP" in words else 1)
    accumulator = m * n * accumulator_bits // per_register
    return accumulator, (max(a, 1), max(n * k * bits // per_register, 1), accumulator, 1)
