"""Instruction counts side by side, and where in each kernel they stand.

              triton  cutile  difference
PTX bar.sync      19       1         -18

                        instr.  mma  exp  sync  bar.sync  mbarrier  cp.async
triton  PTX L1 662-881     143    4    0     3         2         1        23
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from asmscope.analysis.kernel.counts import CodeCounts, Counts, LoopCounts
from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.core.grouping import group_by
from asmscope.report.document import Block, Cell, Section, Table, Text
from asmscope.report.views.count_changes import change_cell
from asmscope.report.views.show import warps_text
from asmscope.report.views.simulate import basis_of, executed_rows

_MOST_LOOPS = 6
_BRIEF_EXECUTED = (
    "machine instructions",
    "PTX instructions",
    "MMA",
    "EXP",
    "all sync",
    "sync from MMA to EXP",
    "global sectors",
    "shared wavefronts",
)
_COLUMNS = ("mma", "exp", "sync", "bar.sync", "mbarrier", "cp.async")


def _codes(kernel: KernelSummary) -> dict[str, CodeCounts]:
    return {isa: code for isa, code in (("PTX", kernel.ptx), ("SASS", kernel.sass)) if code}


def counts_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    """A row that is zero in every kernel is only named."""
    rows = _compared(kernels, lambda code: {"instructions": code.instructions, **code.counts})
    zero = [] if everything else [name for name, values in rows.items() if not any(values)]
    shown = {name: values for name, values in rows.items() if name not in zero}
    blocks: list[Block] = [replace(_table(kernels, shown), foldable=True)] if shown else []
    if zero:
        blocks.append(Text(f"None of: {', '.join(zero)}.", "faint"))
    return Section("Instructions in the code", blocks)


def opcodes_section(kernels: Mapping[str, KernelSummary]) -> Section:
    rows = dict(sorted(_compared(kernels, lambda code: code.opcodes).items()))
    return Section("Every opcode", [_table(kernels, rows)])


def _compared(
    kernels: Mapping[str, KernelSummary], figures: Callable[[CodeCounts], Mapping[str, int]]
) -> dict[str, list[int | None]]:
    rows = {}
    for isa in ("PTX", "SASS"):
        codes = [_codes(kernel).get(isa) for kernel in kernels.values()]
        columns = [figures(code) if code else None for code in codes]
        for name in dict.fromkeys(name for column in columns for name in column or ()):
            rows[f"{isa} {name}"] = [None if c is None else c.get(name, 0) for c in columns]
    return rows


def _table(kernels: Mapping[str, KernelSummary], rows: Mapping[str, Sequence[int | None]]) -> Table:
    titles = [title if k.complete else f"{title} (incomplete)" for title, k in kernels.items()]
    if len(kernels) != 2:
        return Table(["", *titles], [[name, *values] for name, values in rows.items()])
    body = [[name, *values, change_cell(*values)] for name, values in rows.items()]
    return Table(["", *titles, "difference"], body)


def executed_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    """In a comparison, only the main figures that differ."""
    rows = executed_rows([kernel.executed for kernel in kernels.values()])
    if len(kernels) > 1 and not everything:
        rows = [row for row in rows if row[0] in _BRIEF_EXECUTED and len({*row[1:]}) > 1]
        if [row[0] for row in rows[:2]] == [*_BRIEF_EXECUTED[:2]] and all(rows[0]):
            del rows[1]  # the machine code is what runs
    bases = group_by(kernels, lambda title: basis_of(kernels[title].executed))
    said = bases if len(bases) == 1 else (f"{', '.join(t)}: {basis}" for basis, t in bases.items())
    blocks: list[Block] = [Table(["", *kernels], rows)]
    if any(kernel.launch for kernel in kernels.values()):
        blocks.append(Text(" ".join(said), "faint"))
    return Section("Executed over the whole grid, counted once for each warp", blocks)


def places_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    """A table for each kernel."""
    header = ["instr.", *_COLUMNS, *["others"] * everything]
    blocks: list[Block] = []
    for title, kernel in kernels.items():
        rows = [
            [f"{isa} {where}", *_cells(place), *[_others(place)] * everything]
            for isa, code in _codes(kernel).items()
            for where, place in _places(isa, code, everything, alone=kernel.ptx is None)
        ]
        if rows:
            blocks.append(Table([title, *header], rows, "l" + "r" * (len(_COLUMNS) + 1) + "l"))
        for isa, code in _codes(kernel).items():
            if (left := len(code.loops) - _MOST_LOOPS) > 0 and not everything:
                blocks.append(Text(f"{left:,} more {isa} loops with --all.", "faint"))
        main = kernel.ptx or kernel.sass
        if main and main.roles_unknown:
            blocks.append(Text(f"{title}: warp roles are unknown: {main.roles_unknown}.", "faint"))
    return Section("Loops (one pass) and warp roles", blocks)


def _places(
    isa: str, code: CodeCounts, everything: bool, alone: bool
) -> Iterator[tuple[str, Counts]]:
    in_full = everything or isa == "PTX"
    if code.loops and in_full:
        yield "outside loops", code.outside_loops
    # Loops with an MMA come first when some must be left out, then the longest.
    ranked = sorted(code.loops, key=lambda loop: (not loop.counts["mma"], -loop.instructions))
    kept = {loop.name for loop in (ranked if everything else ranked[:_MOST_LOOPS])}
    yield from ((_loop_title(isa, loop), loop) for loop in code.loops if loop.name in kept)
    if code.roles and len(code.roles) > 1 and (in_full or alone):
        roles = (role for role in code.roles if everything or role.name != "idle")
        for role in roles:
            budget = f", {role.registers} registers" if role.registers else ""
            yield f"{role.name} role" + warps_text(role.warps, ", {}", ",") + budget, role


def _loop_title(isa: str, loop: LoopCounts) -> str:
    span = ""
    if loop.first is not None and loop.last is not None:
        span = f" {loop.first}-{loop.last}" if isa == "PTX" else f" {loop.first:#x}-{loop.last:#x}"
    inside = f" in {loop.parent}" if loop.parent else ""
    roles = ", ".join(role for role in loop.roles if role != "all")
    return f"{loop.name}{inside}{span}" + (f" ({roles})" if roles else "")


def _cells(place: Counts) -> list[Cell]:
    """SASS has no count for a row that is PTX's alone."""
    counts = {"exp": place.counts.get("ex2"), **place.counts}
    return [place.instructions, *(counts.get(column, "") for column in _COLUMNS)]


def _others(place: Counts) -> str:
    others = ((row, n) for row, n in place.counts.items() if n and row not in (*_COLUMNS, "ex2"))
    return ", ".join(f"{row} {count}" for row, count in others)
