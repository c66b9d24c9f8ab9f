"""The sync operations between the MMAs and the EXP.

Between the MMA and the EXP
  cutile: 4 sync operations (2 blocking, 2 signalling) between tcgen05.mma (line 917, mma warps)
  and ex2 (line 242, epilogue warps). In the listing the EXP comes first.
  PTX line  operation          effect   role
       923  tcgen05.commit     signals  mma
       941  tcgen05.commit     signals  mma
       203  mbarrier.try_wait  blocks   epilogue
       221  tcgen05.wait::ld   blocks   epilogue
"""

from collections import Counter
from collections.abc import Sequence

from asmscope.analysis.kernel.window import Operation, Window, spoken
from asmscope.core.text import base_name
from asmscope.flow.sync.waits import Effect
from asmscope.isa.vocabulary import short_opcode
from asmscope.report.document import Block, Cell, Section, Table, Text, Tone
from asmscope.report.views.verify import NEEDED

_MOST_ROWS = 12

_TONES: dict[str | None, Tone] = {"blocks": "warning", "tidies": "faint"}
_KINDS: dict[Effect, str] = {"blocks": "blocking", "signals": "signalling", "tidies": "tidying"}


def window_section(
    windows: Sequence[tuple[str, Window]], everything: bool = False, tables: bool = True
) -> Section:
    """One section for windows between the same two classes, each with its kernel's label."""
    first, most_rows = windows[0][1], None if everything else _MOST_ROWS
    blocks = [
        block
        for label, window in windows
        for block in _blocks(label, window, most_rows)[: None if tables else 1]
    ]
    return Section(f"Between the {spoken(first.start)} and the {spoken(first.end)}", blocks)


def _blocks(label: str, window: Window, most_rows: int | None) -> list[Block]:
    if window.status in ("no-mma", "no-exp"):
        tone: Tone = "bad" if window.status == "no-exp" else "faint"
        return [Text(f"{label}: {window.reason}.", tone)]
    if window.flow is None or window.flow_start is None or window.flow_end is None:
        by_line = f" {_by_line(window)}" if window.isa else ""
        summary = Text(
            f"{label}: the way between them is not known: {window.reason}.{by_line}", "warning"
        )
        return [summary, *_table(window, window.text or (), most_rows)]
    ends = f"{_place(window.flow_start)} and {_place(window.flow_end)}"
    caveat = f" ({window.reason})" if window.reason else ""
    effects = Counter(operation.effect for operation in window.flow)
    parts = [f"{effects[effect]} {word}" for effect, word in _KINDS.items() if effect in effects]
    tally = f" ({', '.join(parts)})" if parts else ""
    count = f"{len(window.flow) or 'no'} sync operation{'s' * (len(window.flow) != 1)}"
    summary = Text(f"{label}: {count}{tally} between {ends}{caveat}. {_by_line(window)}".rstrip())
    return [summary, *_table(window, window.flow, most_rows)]


def _by_line(window: Window) -> str:
    if window.text is None:
        first, last = window.flow_start, window.flow_end
        # With several of each, the pair that was named may well stand in order.
        in_order = first and last and first.line < last.line
        return "" if in_order else f"In the listing the {spoken(window.end)} comes first."
    run = {operation.index for operation in window.flow or ()}
    others = [str(each.line) for each in window.text if each.index not in run]
    stand = "stands" if len(window.text) <= 1 else "stand"
    if window.flow is None or not window.text:
        return f"In the listing, {len(window.text) or 'none'} {stand} between them."
    more = ", ..." if len(others) > _MOST_ROWS else ""
    rest = f"; off this path: line {', '.join(others[:_MOST_ROWS])}{more}" if others else ""
    return f"In the listing, {len(window.text)} {stand} between them (*){rest}."


def _place(operation: Operation) -> str:
    role = f", {operation.role} warps" if _is_named(operation) else ""
    return f"{short_opcode(operation.opcode)} (line {operation.line}{role})"


def _is_named(operation: Operation) -> bool:
    return operation.role not in (None, "all")


def _table(window: Window, operations: Sequence[Operation], most_rows: int | None) -> list[Block]:
    if not operations:
        return []
    by_line = {each.index for each in window.text or ()} if window.flow is not None else set()
    shown = operations[:most_rows]
    columns: dict[str, list[Cell]] = {
        f"{(window.isa or '').upper()} line": [str(each.line) for each in shown],
        "operation": [
            Text(short_opcode(each.opcode) + " *" * (each.index in by_line), about=each)
            for each in shown
        ],
        "effect": [Text(each.effect or "", _TONES.get(each.effect, "plain")) for each in shown],
    }
    if any(each.needed is not None for each in shown):
        columns["at this launch"] = [NEEDED[each.needed] for each in shown]
    if any(map(_is_named, shown)):
        columns["role"] = [each.role for each in shown]
    if any(each.source_file for each in shown):
        columns["source"] = [_source(each) for each in shown]
    rows = list(zip(*columns.values(), strict=True))
    table = Table(list(columns), rows, "r" + "l" * (len(columns) - 1))
    hidden = len(operations) - len(shown)
    return [table, Text(f"and {hidden} more; --all lists them", "faint")] if hidden else [table]


def _source(operation: Operation) -> str | None:
    file = operation.source_file
    return None if file is None else f"{base_name(file)}:{operation.source_line}"
