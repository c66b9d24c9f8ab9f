"""Draws a Document on a terminal."""

import io
import sys
from dataclasses import replace

from rich import table, text
from rich.console import Console, RenderableType
from rich.padding import Padding

from asmscope.core.text import printable
from asmscope.report.document import Bullets, Cell, Code, Document, Printed, Table, as_text

_STYLES = {
    "plain": "",
    "strong": "bold",
    "faint": "dim",
    "good": "green",
    "warning": "yellow",
    "bad": "bold red",
}
_PIPED_WIDTH = 100
_WIDEST_ROW = 400
_FEWEST_FOLDED = 6  # rows
_GUTTER = 6


def show(document: Document, console: Console | None = None) -> None:
    console = console or Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    console.print(text.Text(printable(document.title), "bold"))
    for section in document.sections:
        if not section.printed:
            continue
        console.print()
        if section.title:
            console.print(text.Text(printable(section.title), "bold cyan"))
        for block in section.printed:
            if isinstance(block, Code):
                # Wrapping would break a command that is copied, and a listing's columns.
                lines = (text.Text("  ") + _styled(line) for line in block.lines)
                console.print(text.Text("\n").join(lines), soft_wrap=True)
            else:
                _print_trimmed(console, block)


def to_text(document: Document) -> str:
    """As it is printed to a pipe."""
    text_file = io.StringIO()
    plain = Console(file=text_file, width=_PIPED_WIDTH, force_terminal=False, force_jupyter=False)
    show(document, plain)
    return text_file.getvalue().rstrip()


def _print_trimmed(console: Console, block: Printed) -> None:
    drawn = Padding(_fitted(block, console), (0, 0, 0, 2), expand=False)
    unwrapped = isinstance(block, Table) and block.line_per_row and not console.is_terminal
    options = console.options.update_width(_WIDEST_ROW) if unwrapped else None
    lines = [
        text.Text.assemble(*((part.text, part.style or "") for part in segments))
        for segments in console.render_lines(drawn, options, pad=False)
    ]
    for line in lines:
        line.rstrip()
    if lines:
        console.print(text.Text("\n").join(lines), soft_wrap=True)


def _styled(cell: Cell) -> text.Text:
    content = as_text(cell)
    return text.Text(printable(content.text), _STYLES[content.tone])


def _fitted(block: Printed, console: Console) -> RenderableType:
    if not (isinstance(block, Table) and block.foldable and len(block.rows) >= _FEWEST_FOLDED):
        return _drawn(block)
    middle = -(-len(block.rows) // 2)
    halves = [_drawn(replace(block, rows=r)) for r in (block.rows[:middle], block.rows[middle:])]
    if sum(console.measure(half).maximum for half in halves) + 2 + _GUTTER > console.width:
        return _drawn(block)
    both = table.Table.grid(padding=(0, _GUTTER))
    both.add_row(*halves)
    return both


def _drawn(block: Printed) -> RenderableType:
    if isinstance(block, Table):
        grid = table.Table(
            box=None, pad_edge=False, header_style="dim", show_header=any(block.header)
        )
        for column, title in enumerate(block.header):
            side = block.is_right(column)
            grid.add_column(_styled(title), justify="right" if side else "left", overflow="fold")
        for row in block.rows:
            grid.add_row(*map(_styled, row))
        return grid
    if isinstance(block, Bullets):
        grid = table.Table.grid(padding=(0, 1))
        grid.add_column()
        grid.add_column(overflow="fold")
        for item in block.items:
            grid.add_row("-", _styled(item))
        return grid
    assert not isinstance(block, Code)
    return _styled(block)
