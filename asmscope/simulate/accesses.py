"""Reads from an instruction which memory it touches, and how many bytes for each lane."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from asmscope.core.launch import WARP_SIZE
from asmscope.flow.values.lanes.sass_step import address_of, moved_by, plain
from asmscope.flow.values.lanes.step import Source, Sum
from asmscope.flow.values.lanes.values import Bits
from asmscope.isa.classes import classes_of, words_of
from asmscope.isa.model import Address, Function, Immediate, Instruction, Operand, Register, Vector

Kind = Literal["load", "store", "atomic", "tally", "matrix", "copy", "opaque", "side", "bulk"]
Amount = TypeVar("Amount", int, Bits)

TENSOR_COLUMNS = 512
COLUMNS_A_UNIT = 32  # SASS allocates tensor memory in these

_SPACES = ("global", "shared", "local", "const", "param")
_KINDS: dict[str, Kind] = {
    "load": "load",
    "constant-load": "load",
    "store": "store",
    "atomic": "atomic",
    "async-copy": "copy",
}
_MATRIX_ROW_BYTES = 16
_LEAST_BULK, _MOST_BULK = 16, 4096  # how much of a bulk copy's destination is marked outright


@dataclass(frozen=True)
class Access:
    """`opaque` is an access whose lanes' addresses the ISA leaves to the assembler.

    A `tally` adds 1 and returns nothing, so lanes on one address are served together. A `side`
    store and the destination of a `bulk` copy are no accesses that a profiler counts.
    """

    kind: Kind
    space: str  # "" for a generic address
    address: Source
    size: int
    writes: bool
    data: tuple[Operand, ...] = ()  # the elements of a plain load or store
    rows: int = 32  # the lanes that supply an address
    passes: int = 1  # over the banks
    retries: bool = False  # in shared memory it is a loop around a compare-and-swap
    bypasses: bool = False  # a copy that goes past L1
    source: Source | None = None  # where a copy reads, in global memory
    source_size: Operand | None = None  # the bytes that it reads, or the predicate "none"
    skips: bool = False  # the low bits of `source` say how many bytes it leaves unread
    remote: bool = False  # it may be in another block's shared memory


def _space(instruction: Instruction) -> str:
    words = words_of(instruction.opcode)
    return next((each for each in _SPACES if each in words), "")


def access_of(instruction: Instruction, function: Function) -> Access | None:
    if instruction.isa == "sass":
        return _sass_access(instruction, function)
    classes, effects = instruction.classes, instruction.effects
    kinds = (kind for name, kind in _KINDS.items() if name in classes)
    kind = "store" if "param" in effects.writes else next(kinds, None)
    operands = instruction.operands if kind else ()
    addresses = [each for each in operands if isinstance(each, Address)]
    if not (kind and addresses):
        return None
    address, space = addresses[0], _space(instruction)
    size, writes = effects.lane_bytes or 0, bool(effects.writes)
    if kind == "copy":
        return _copy(instruction, addresses, size)
    remote = "shared::cluster" in instruction.modifiers
    if not size or instruction.mnemonic == "wmma" or remote:
        return Access("opaque", space, address, size, writes, remote=remote)
    if "matrix-move" in classes:
        return _matrices(space, address, size, writes)
    if kind == "atomic":
        return _atomic(instruction, function, Access(kind, space, address, size, True))
    value = operands[0 if kind == "load" else min(1, len(operands) - 1)]
    data = value.items if isinstance(value, Vector) else (value,)
    return Access(kind, space, address, size, writes, data)


def _matrices(space: str, address: Source, size: int, writes: bool) -> Access:
    rows = size * WARP_SIZE // _MATRIX_ROW_BYTES
    return Access("matrix", space, address, _MATRIX_ROW_BYTES, writes, rows=rows)


def _sass_access(instruction: Instruction, function: Function) -> Access | None:
    classes, effects, words = instruction.classes, instruction.effects, instruction.modifiers
    kind = next((kind for name, kind in _KINDS.items() if name in classes), None)
    operands = instruction.operands if kind else ()
    addresses = [each for each in operands if isinstance(each, Address)]
    if not (kind and addresses):
        return None
    size, writes, spaces = (
        effects.lane_bytes or 0,
        bool(effects.writes),
        effects.reads | effects.writes,
    )
    if kind == "copy":
        return _sass_copy(instruction, addresses, size)
    space = min(spaces) if len(spaces) == 1 else ""
    address = address_of(addresses[0], wide="E" in words)
    if effects.completion:  # it is a pair of addresses: the place, and a barrier
        place, data = Sum(address.terms[:1], address.offset), moved_by(instruction)
        return Access("opaque", "shared", place, size, True, data * (kind == "store"), remote=True)
    if not space and any("barrier.cluster" in classes_of("sass", x) for x in function.opcodes):
        return Access("opaque", space, address, size, writes, remote=True)
    if "matrix-move" in classes:
        return _matrices(space, address, size, writes)
    if kind == "atomic":
        passes, kind = 1 + ("compare-and-swap" in classes), "tally" if "tally" in classes else kind
        return Access(kind, space, address, size, True, passes=passes, retries="SPIN" in words)
    return Access(kind, space, address, size, writes, moved_by(instruction))


def _sass_copy(instruction: Instruction, addresses: list[Address], size: int) -> Access | None:
    if len(addresses) != 2:
        return None
    reads, words = instruction.operands[-1], instruction.modifiers
    return Access(
        "copy",
        "shared",
        address_of(addresses[0]),
        size,
        True,
        bypasses="BYPASS" in words,
        source=address_of(addresses[1], wide=True),
        source_size=plain(replace(reads, negated=not reads.negated))
        if isinstance(reads, Register)
        else None,
        skips="ZFILL" in words,
    )


def _atomic(instruction: Instruction, function: Function, access: Access) -> Access:
    words = instruction.modifiers
    if "add" in words and str(instruction.operands[-1]) == "1":
        read = (key for each in function.instructions for key in each.reads)
        access = (
            replace(access, kind="tally") if set(instruction.writes).isdisjoint(read) else access
        )
    native = {"u32", "s32", "b32", "cas", "exch"}.intersection(words)
    return replace(access, passes=2 if "cas" in words else 1, retries=not native)


def side_store(instruction: Instruction, function: Function) -> Access | None:
    """What an instruction overwrites, where that is no access that a profiler counts."""
    effects, operands = instruction.effects, instruction.operands
    if not (effects.writes - {"tensor"} and operands and isinstance(operands[0], Address)):
        return None
    if instruction.isa == "sass":
        bulk = "tma" in instruction.classes and "shared" in effects.writes
        return (
            Access("bulk", "shared", address_of(operands[0]), _LEAST_BULK, True) if bulk else None
        )
    if "tma" in instruction.classes and "shared" in effects.writes:
        size = next((x.value for x in operands[2:3] if isinstance(x, Immediate)), _LEAST_BULK)
        size = _LEAST_BULK if "tensor" in instruction.modifiers else int(size)
        return Access("bulk", "shared", operands[0], min(max(size, 1), _MOST_BULK), True)
    data: tuple[Operand, ...] = ()
    if "tmem-alloc" in instruction.classes:
        # Each allocation gets a made-up address, far enough from the next to show an overrun.
        earlier = [each for each in function.instructions if each.opcode == instruction.opcode]
        first = TENSOR_COLUMNS * earlier.index(instruction)
        data = (Immediate(str(first), first),)
    size = effects.lane_bytes or 0
    return Access("side", _space(instruction), operands[0], size, True, data) if size else None


def _copy(instruction: Instruction, addresses: list[Address], size: int) -> Access | None:
    if len(addresses) != 2 or size not in (4, 8, 16):
        return None
    limits = instruction.operands[3 : -1 if "L2::cache_hint" in instruction.modifiers else None]
    return Access(
        "copy",
        "shared",
        addresses[0],
        size,
        True,
        bypasses="cg" in instruction.modifiers,
        source=addresses[1],
        source_size=next(iter(limits), None),
    )


def bulk_bytes(operand: Amount) -> Amount:
    """A SASS bulk copy has its size in the low half of a register, in units of 16 bytes."""
    return (operand & 0xFFFF) * _LEAST_BULK


def ignores_source(access: Access) -> bool:
    """Whether `source_size` is a predicate. In SASS it always is."""
    limit = access.source_size
    return isinstance(access.source, Sum) or (isinstance(limit, Register) and limit.predicate)
