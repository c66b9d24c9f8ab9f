"""The sync operations between two kinds of instruction: by default, the MMAs and the EXP."""

import re
from functools import lru_cache
from typing import Literal

from asmscope.analysis.subject import Subject
from asmscope.core.errors import InputError
from asmscope.core.result import Result
from asmscope.flow.structure import Flow
from asmscope.flow.sync.roles import ALL
from asmscope.flow.sync.waits import Effect, effect_of, is_retry
from asmscope.flow.window.path import DataPath, Step, Tracker
from asmscope.flow.window.query import TooLargeError
from asmscope.isa.classes import CLASSES, Isa, classes_of, isa_of, matches, selects
from asmscope.isa.model import Instruction

Status = Literal["found", "no-mma", "no-exp", "unresolved"]

_OPCODE = re.compile(r"[A-Za-z]\w*(\.[\w:]+)*")
_SPOKEN = {
    "mma": "MMA",
    "exp": "EXP",
    "tma": "TMA copy",
    "sync": "sync operation",
    "convert": "conversion",
}


class Operation(Result):
    line: int  # in the PTX; for a kernel that has none, in the SASS listing
    opcode: str
    index: int  # among the function's instructions
    effect: Effect | None  # None for a window's start or end that is no sync operation
    role: str | None
    source_file: str | None
    source_line: int | None
    needed: bool | None = None  # as `verify` finds at the kernel's launch


class Window(Result):
    """`no-mma` and `no-exp` mean that there is no instruction to start from, or to end at."""

    status: Status
    reason: str | None = None  # why it was not found, or what limits the one that was
    start: str
    end: str
    isa: Isa | None = None
    text: tuple[Operation, ...] | None = None  # by line order; None if the end stands first
    flow: tuple[Operation, ...] | None = None  # by execution
    flow_start: Operation | None = None
    flow_end: Operation | None = None


def spoken(name: str) -> str:
    """A class or an opcode as a noun, which can follow "the" or "no"."""
    return _SPOKEN.get(name, name.replace("-", " "))


def find_window(subject: Subject, start: str = "mma", end: str = "exp") -> Window:
    """`start` and `end` are classes or opcodes. Raises InputError for one that is neither."""
    for name in (start, end):
        _check(name, subject)
    wants_sass = any(name[0].isupper() for name in (start, end))
    flow = subject.sass_flow if wants_sass else subject.ptx_flow or subject.sass_flow
    if flow is None:
        reason = f"there is no {'SASS' if wants_sass else 'code'} to read"
        return Window(status="unresolved", reason=reason, start=start, end=end)
    window = window_in(flow, start, end)
    return _with_sources(window, subject) if flow is subject.ptx_flow else window


def window_in(flow: Flow, start: str = "mma", end: str = "exp") -> Window:
    return _window_in(flow, start, end)


@lru_cache(maxsize=2)  # a report, its simulation and a rule all ask
def _window_in(flow: Flow, start: str, end: str) -> Window:
    window = Window(status="unresolved", start=start, end=end, isa=flow.function.isa)
    starts, ends = _instances(flow, start), _instances(flow, end)
    if not starts or not ends:
        status, absent = ("no-exp", end) if starts else ("no-mma", start)
        missing = f"it has no {spoken(absent)}"
        missing += " outside the functions that it calls" if _calls(flow) else ""
        return window.model_copy(update={"status": status, "reason": missing})
    try:
        path, reason = _path(flow, starts, ends, start, end)
    except TooLargeError:
        path, reason = None, "there are too many values to follow"
    found: dict[str, object] = {"reason": reason, "text": _by_line(flow, max(starts), min(ends))}
    if path:
        found |= {
            "status": "found",
            "flow": tuple(_operation(flow, x) for x in path.steps if _is_listed(flow, x[0])),
            "flow_start": _operation(flow, path.start),
            "flow_end": _operation(flow, path.end),
        }
    return window.model_copy(update=found)


def _calls(flow: Flow) -> bool:
    return flow.function.isa == "ptx" and flow.function.count("call") > 0


def _with_sources(window: Window, subject: Subject) -> Window:
    """PTX that was embedded in a cubin has lost its source lines. The machine code has them."""
    if all(each.source_file for each in (*(window.text or ()), *(window.flow or ()))):
        return window

    def placed(operation: Operation) -> Operation:
        location = subject.line_map.ptx_location(operation.index, same_job=True)
        if location is None:
            return operation
        source = location.outermost
        return operation.model_copy(update={"source_file": source.file, "source_line": source.line})

    return window.model_copy(
        update={
            "text": window.text and tuple(map(placed, window.text)),
            "flow": window.flow and tuple(map(placed, window.flow)),
            "flow_start": window.flow_start and placed(window.flow_start),
            "flow_end": window.flow_end and placed(window.flow_end),
        }
    )


def _is_listed(flow: Flow, index: int) -> bool:
    """A wait is listed once, though ptxas writes its retries out again elsewhere."""
    syncs = effect_of(flow.function.instructions[index]) is not None
    return syncs and not is_retry(flow.graph, flow.loop_of(index), index)


def _check(name: str, subject: Subject) -> None:
    """An opcode is real if the table of classes or the kernel's own module has one like it."""
    if name in CLASSES:
        return
    if _OPCODE.fullmatch(name):
        listing = subject.sass_listing if name[0].isupper() else subject.ptx_listing
        functions = listing.functions if listing else ()
        if any(matches(name, opcode) for each in functions for opcode in each.opcodes):
            return
        # A class that ignores a word would let a misspelling of it pass.
        isa, stem = isa_of(name), name.rpartition(".")[0]
        if classes_of(isa, name) - classes_of(isa, stem):
            return
    raise InputError(
        f"{name!r} is neither a class nor an opcode of {subject.label}; "
        f"the classes are {', '.join(CLASSES)}"
    )


def _instances(flow: Flow, name: str) -> set[int]:
    function = flow.function
    opcodes = {opcode for opcode in function.opcodes if selects(name, function.isa, opcode)}
    return {
        index
        for index, instruction in enumerate(function.instructions if opcodes else ())
        if instruction.opcode in opcodes and not instruction.never_runs
    }


def _by_line(flow: Flow, last_start: int, first_end: int) -> tuple[Operation, ...] | None:
    if first_end <= last_start:
        return None
    return tuple(
        _operation(flow, (index, flow.warps_of(index)))
        for index in range(last_start + 1, first_end)
        if "sync" in flow.function.instructions[index].classes
    )


def _path(
    flow: Flow, starts: set[int], ends: set[int], start: str, end: str
) -> tuple[DataPath | None, str | None]:
    instructions = flow.function.instructions
    if flow.function.unparsed:
        return None, f"line {flow.function.unparsed[0].span.line} could not be read"
    if flow.too_deep:
        return None, flow.too_deep
    tracker = Tracker(flow, starts, ends, by_data=True)
    path = tracker.find()
    if path:
        doubt = _doubt_about(flow, path)
        return (None, doubt) if doubt else (path, _unseen_call(flow, path))
    uses = "is proved to wait for and use" if flow.specialised else "uses"
    unused = f"no {spoken(end)} {uses} the result of any {spoken(start)}"
    unused += ", unless through a call" if _calls(flow) else ""
    if "mma" in instructions[min(starts)].classes and "exp" in instructions[min(ends)].classes:
        hidden = _needs_roles(flow, instructions[min(starts)])
        return None, hidden or tracker.doubt or unused
    tracker = Tracker(flow, starts, ends, by_data=False)
    if path := tracker.find():
        return path, f"{unused}, so this follows control flow alone"
    return None, tracker.doubt or f"no {spoken(end)} can run after any {spoken(start)}"


def _unseen_call(flow: Flow, path: DataPath) -> str | None:
    """A call in SASS is mostly to a helper such as a division's, which has no sync operation."""
    on_the_way = (flow.function.instructions[index] for index, _ in path.steps)
    call = next((each for each in on_the_way if each.mnemonic == "call"), None)
    return f"what runs inside the call at line {call.span.line} is not listed" if call else None


def _needs_roles(flow: Flow, start: Instruction) -> str | None:
    if "tcgen05.mma" not in start.classes:
        return None
    return flow.roles_unknown and f"its roles are unknown: {flow.roles_unknown}"


def _doubt_about(flow: Flow, path: DataPath) -> str | None:
    """Without roles, a way through tensor memory may join code that no one warp runs."""
    instructions = flow.function.instructions
    doubt = _needs_roles(flow, instructions[path.start[0]])
    loop = flow.work_loop_of(path.start[0])
    if doubt and loop and any(_meets_all(instructions[x]) for x in loop.indices(flow.graph)):
        return None
    return doubt


def _meets_all(instruction: Instruction) -> bool:
    """A barrier with no thread count. Every warp runs a loop that has one."""
    return "bar.sync" in instruction.classes and len(instruction.operands) == 1


def _operation(flow: Flow, step: Step) -> Operation:
    index, warps = step
    instruction = flow.function.instructions[index]
    roles = [role.name for role in flow.roles_of(index) if role.mask & warps]
    source = instruction.source
    return Operation(
        line=instruction.span.line,
        opcode=instruction.opcode,
        index=index,
        effect=effect_of(instruction),
        role=(ALL if len(roles) == len(flow.roles) else "+".join(roles)) if roles else None,
        source_file=source.file if source else None,
        source_line=source.line if source else None,
    )
