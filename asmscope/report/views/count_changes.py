"""The counts that differ between two kernels, in total and loop by loop.

PTX counts       A    B  change
bar.sync        43   19     -24

PTX loop L1, per MMA (4 and 4 in a pass)    A    B  per MMA
bar.sync                                   10    2  2.5 -> 0.5
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from asmscope.analysis.diff.count_changes import CodeChange, LoopChange
from asmscope.report.document import Block, Cell, Section, Table, Text

_MOST_OPCODES = 6
_MOST_LOOPS = 3
_MOST_CLASSES = 4  # for each loop
_MAIN_CLASSES = ("instructions", "mma", "exp", "bar.sync", "fence", "mbarrier", "cp.async", "sync")
_UNITS = {"mma": "MMA", "byte": "byte"}
# Each is a sum of other classes, or another name for one.
_REPEATS = ("load", "store", "ex2", "mma.sync", "wgmma", "tcgen05.mma", "nop")


def change_cell(before: float | None, after: float | None) -> Cell:
    if before is None or after is None:
        return None
    return Text(f"{round(after - before, 2):+,}", "strong") if after != before else ""


def changes_table(title: str, figures: Mapping[str, tuple[float, float]]) -> Table:
    rows = [[name, *map(_number, both), change_cell(*both)] for name, both in figures.items()]
    return Table([title, "A", "B", "change"], rows)


def _number(value: float) -> Cell:
    return f"{value:.4g}%" if isinstance(value, float) else value


def count_sections(
    isa: str, change: CodeChange, everything: bool, detailed: bool
) -> Iterator[Section]:
    """With `detailed`, every class, and also by opcode and by loop."""
    classes = {"instructions": change.instructions, **_shown(change.counts, everything)}
    if not detailed:
        classes = {name: both for name, both in classes.items() if name in _MAIN_CLASSES}
    blocks: list[Block] = [replace(changes_table("", classes), foldable=True)]
    blocks += _opcodes(change, everything) if detailed else ()
    yield Section(f"{isa} counts", blocks if change.opcodes else [Text("The same.", "faint")])
    if detailed:
        yield Section(f"{isa} by loop and per unit of work", list(_loops(change, everything)))


def _shown(counts: Mapping[str, tuple[int, int]], everything: bool) -> dict[str, tuple[int, int]]:
    return {name: both for name, both in counts.items() if everything or name not in _REPEATS}


def _opcodes(change: CodeChange, everything: bool) -> Iterator[Block]:
    ranked = sorted(change.opcodes.items(), key=lambda each: -abs(each[1][0] - each[1][1]))
    shown = ranked if everything else ranked[:_MOST_OPCODES]
    yield replace(changes_table("opcode", dict(shown)), foldable=True)
    if len(shown) < len(ranked):
        yield Text(f"and {len(ranked) - len(shown):,} more opcodes, with --all", "faint")


def _loops(change: CodeChange, everything: bool) -> Iterator[Block]:
    differing = [loop for loop in change.loops if any(x != y for x, y in loop.counts.values())]
    if change.loops and not differing and change.opcodes:
        yield Text("The loops' counts are the same.", "faint")
    differing.sort(key=lambda loop: (loop.unit != "mma", -max(loop.counts["instructions"])))
    shown = differing if everything else differing[:_MOST_LOOPS]
    rows = [row for loop in shown for row in _rows(_title(loop), loop, everything)]
    outside = change.outside_loops
    if (outside.unit or (everything and change.loops)) and change.opcodes:
        rows += _rows("outside loops" if change.loops else "no loops", outside, everything)
    if rows:
        yield Table(["", "", "A", "B", "per unit"], rows, "llrrl")
    if len(shown) < len(differing):
        yield Text(f"and {len(differing) - len(shown):,} more loops, with --all", "faint")
    if not all(loop.same_unit for loop in (*shown, outside)):
        yield Text("The MMAs differ in shape or type, so one is not worth the same on both sides.")


def _title(loop: LoopChange) -> str:
    if loop.a and loop.b:
        return loop.a if loop.a == loop.b else f"{loop.a} -> {loop.b}"
    return f"{loop.a}, only in A" if loop.a else f"{loop.b}, only in B"


def _rows(title: str, loop: LoopChange, everything: bool) -> list[list[Cell]]:
    """A class that changed only in step with the work is left out: that is unrolling."""
    one_sided = bool(loop.a) != bool(loop.b)
    rows: list[list[Cell]] = []
    if loop.unit and loop.units:
        rows.append([f"{_UNITS[loop.unit]}s of work", *loop.units, ""])
    growth = {}
    for name, counts in _shown(loop.counts, everything).items():
        before, after = loop.per_unit.get(name, counts)
        if name != "instructions" and (everything or (before != after and not one_sided)):
            growth[name] = abs((after or 0) - (before or 0))
    kept = sorted(growth, key=lambda name: -growth[name])[: None if everything else _MOST_CLASSES]
    names = ["instructions", *(name for name in growth if name in kept)]
    rows += ([name, *loop.counts[name], _per_unit(loop, name)] for name in names)
    if len(kept) < len(growth):
        rows.append([Text(f"{len(growth) - len(kept)} more, with --all", "faint"), "", "", ""])
    return [["" if number else title, *row] for number, row in enumerate(rows)]


def _per_unit(loop: LoopChange, name: str) -> Cell:
    if loop.unit is None:
        return ""
    figures = dict.fromkeys(f"{each:.4g}" for each in loop.per_unit[name] if each is not None)
    return f"{' -> '.join(figures)} per {_UNITS[loop.unit]}"
