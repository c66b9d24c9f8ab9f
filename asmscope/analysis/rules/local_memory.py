"""Values that live in local memory: spilt registers, and arrays."""

from collections.abc import Iterator

from asmscope.analysis.kernel.spills import spills_of
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.evidence.values import address_of, stored_by
from asmscope.analysis.rules.remedies import for_registers, remedy
from asmscope.analysis.rules.rule import Hit, Rule
from asmscope.core.text import plural

_COST = 8
_WORTH_TELLING = 0.01  # of the instructions
_COMPILERS_ARRAY = "The source has no arrays: the compiler keeps a tile here, to index it."
_SMALLEST_COPY = 32  # bytes: fewer may be a call's arguments


def _is_indexed(code: Code, index: int) -> bool:
    """R1 is the stack pointer."""
    address = address_of(code[index])
    return address is not None and (str(address.base) != "R1" or address.index is not None)


def _calls_out(code: Code) -> bool:
    """Arguments and saved registers pass through the stack."""
    calls = [code[index] for index in code.of_class("call")]
    return any("__cuda_" not in each.code and ".L" not in each.code for each in calls)


def _spilt(kernel: Evidence) -> set[int]:
    """Where ptxas left no marks: all local accesses, if none is indexed or may serve a call."""
    code, known = kernel.sass, spills_of(kernel.subject)
    local = code.of_class("local-load", "local-store")
    if known is not None:
        return set(known).intersection(local)
    if not kernel.subject.entry or _calls_out(code) or any(_is_indexed(code, i) for i in local):
        return set()
    return set(local)


def _counted(code: Code, indices: list[int]) -> str:
    loads = sum("local-load" in code[index].classes for index in indices)
    return f"{loads:,} LDL and {len(indices) - loads:,} STL"


def _spills(kernel: Evidence) -> Iterator[Hit]:
    code, used = kernel.sass, kernel.subject.resources
    limit = f", at {used.registers} registers" if used and used.registers else ""
    groups = code.by_loop(sorted(_spilt(kernel)))
    for loop, indices in groups.items():
        if loop or len(groups) == 1:
            size = code.size_of(loop)
            yield Hit(
                f"registers are spilt {'in a loop' if loop else 'outside any loop'}",
                f"{_counted(code, indices)} among {plural(size, 'instruction')}{limit}",
                _COST * code.runs(*indices),
                code,
                indices,
                advice=loop is None and _COST * len(indices) < size / 4,
                faint=loop is None and _COST * len(indices) < _WORTH_TELLING * size,
                fix=for_registers(kernel),
            )


def _copied_parameters(code: Code, local: list[int]) -> list[int]:
    """Stores of what comes straight from the bank that holds the parameters."""

    def is_copy(store: int) -> bool:
        made = [i for each in stored_by(code[store]) for i in code.values.origins(store, each)]
        if not made:  # moves that take a constant as their operand
            made = [
                i for each in stored_by(code[store]) for i in code.values.ancestors(store, each)
            ]
            return any("c[0x0]" in code[i].code for i in made)
        return all("constant-load" in code[i].classes and "c[0x0]" in code[i].code for i in made)

    stores = [index for index in local if "local-store" in code[index].classes and is_copy(index)]
    size = sum(code[index].effects.lane_bytes or 0 for index in stores)
    return stores if size >= _SMALLEST_COPY or any(map(code.flow.work_loop_of, stores)) else []


def _parameter_copy(kernel: Evidence, local: list[int]) -> Hit | None:
    code, subject = kernel.sass, kernel.subject
    copies = _copied_parameters(code, local) if subject.entry else []
    if not copies or kernel.front_end.tiled:
        return None
    which = "a parameter"
    if subject.ptx:
        structs = [(n, x) for n, x in enumerate(subject.ptx.parameters, 1) if (x.size or 0) > 8]
        if not structs:
            return None
        which = f"parameter {structs[0][0]}" if len(structs) == 1 else which
    elif code.of_class("external-call"):
        return None  # they may be the arguments of printf
    stack = subject.resources and subject.resources.stack_bytes
    return Hit(
        f"every thread copies {which} to its stack",
        f"{len(copies):,} STL of the parameter's words"
        + (f", in a stack of {stack:,} bytes" if stack else ""),
        _COST * code.runs(*copies),
        code,
        copies,
        cause="The kernel takes the address of a by-value parameter, or writes to it.",
        fix="Declare the parameter const __grid_constant__, and keep what changes in variables.",
    )


def _arrays(kernel: Evidence) -> Iterator[Hit]:
    code, used, spilt = kernel.sass, kernel.subject.resources, _spilt(kernel)
    local = [index for index in code.of_class("local-load", "local-store") if index not in spilt]
    indexed = [index for index in local if _is_indexed(code, index)]
    read = any("local-load" in code[index].classes for index in local)
    if kernel.front_end.tiled and not indexed:
        return  # a tile program has no arrays, and ptxas does not mark every spill
    if read and (copy := _parameter_copy(kernel, local)):
        yield copy
    elif read and (indexed or (kernel.subject.entry and not _calls_out(code))):
        stack = f", in a stack of {used.stack_bytes:,} bytes" if used and used.stack_bytes else ""
        yield Hit(
            "an array is kept in local memory",
            f"{_counted(code, local)}, {len(indexed):,} at a computed address{stack}",
            _COST * code.runs(*local),
            code,
            local,
            cause=_COMPILERS_ARRAY if kernel.front_end.tiled else None,
            fix=remedy(kernel, "smaller-tile") if kernel.front_end.tiled else None,
        )


RULES = (
    Rule(
        name="register-spill",
        title="Registers are spilt to local memory",
        severity="warning",
        check=_spills,
        detects="Loads and stores that ptxas marks as spills, loop by loop. A few outside any loop "
        "are advice, or are left out if they cost under 1% of the kernel.",
        cause="More values are live at once than the register limit allows.",
        fix="Raise the register limit, or give each thread a smaller tile.",
    ),
    Rule(
        name="local-array",
        title="An array is left in local memory",
        severity="warning",
        check=_arrays,
        detects="Local loads and stores in the machine code that are no spills. The arguments of "
        "calls and the table walk of sinf and cosf are left out. A parameter that is copied to the "
        "stack is named as such.",
        cause="Registers cannot be indexed, and this array's index is not a compile-time constant.",
        fix="Make each index a constant (#pragma unroll, or select by comparing), or "
        "move the array to shared memory.",
    ),
)
