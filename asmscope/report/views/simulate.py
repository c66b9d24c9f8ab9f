"""What a launch executes.

gemm_exp (gemm_exp:triton, 256x1024x256, sm_90a)
Grid 4x4x1, block 128x1x1. Counted over 16 blocks.
      Whole grid, once for each warp              Total
      MMA                                         8,192
      sync from MMA to EXP                   128 (3.0%)
      global sectors              663,552 (2.45x ideal)
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from asmscope.analysis.kernel.executed_results import (
    ExecutedInstruction,
    ExecutedSummary,
    Figures,
    SimulatedKernel,
    Simulation,
    Sums,
    Totals,
    Unknown,
)
from asmscope.core.names import short_name
from asmscope.core.numbers import ratio_text, traffic_text
from asmscope.core.text import base_name, plural, shortened
from asmscope.report.csv import to_csv
from asmscope.report.document import Block, Bullets, Cell, Document, Section, Table, Text, Tone
from asmscope.report.views.verify import handoffs_table, hazard_blocks

_TRAFFIC = {"global_sectors": "Sectors", "shared_wavefronts": "Wavefronts"}
_WASTEFUL = 1.5  # times the ideal
_MOST_ROWS = 10
_MOST_UNKNOWNS = 6
_WIDEST_CODE = 44


def _figure(figures: Figures, name: str) -> Cell:
    if name not in figures.bounds:
        count: int = getattr(figures, name)
        return count
    low, high = figures.bounds[name]
    if low == high:
        return low
    return Text(f"{low:,} or more" if high is None else f"{low:,} to {high:,}", "faint")


def _traffic(figures: Figures, name: str, of_what: str = "") -> Cell:
    count, ideal = getattr(figures, name), getattr(figures, f"{name}_ideal")
    if not count or not ideal or count == ideal:
        return _figure(figures, name)
    tone: Tone = "warning" if count >= _WASTEFUL * ideal else "plain"
    return Text(f"{count:,} ({ratio_text(count / ideal)}{of_what})", tone)


def _global_traffic(totals: Totals) -> Cell:
    """Sectors are the threads' own, so a bare 0 would read as if nothing moved."""
    if totals.global_sectors == 0 and totals.tma_bytes:
        return f"0 ({traffic_text(totals.tma_bytes)} by TMA)"
    return _traffic(totals, "global_sectors", " ideal")


def _intensity(totals: Totals) -> Cell:
    if totals.intensity_bounds is None:
        return f"{totals.intensity:,.2f}" if totals.intensity else None
    low, high = totals.intensity_bounds
    if high is not None and f"{low:.2f}" == f"{high:.2f}":
        return f"{low:,.2f}"
    return Text(f"{low:,.2f} or more" if high is None else f"{low:,.2f} to {high:,.2f}", "faint")


def _lanes(figures: Figures) -> Cell:
    if figures.lanes is None or not figures.executions:
        return None
    return f"{figures.lanes / figures.executions:.1f}"


def _window(summary: ExecutedSummary) -> Cell:
    if summary.window_sync_percent is None:
        return None
    if not summary.window_sync:
        return "no barrier"  # a wait for the MMA itself is not counted as sync
    return f"{summary.window_sync:,} ({summary.window_sync_percent:.1f}%)"


def _named(name: str) -> Callable[[ExecutedSummary, Totals], Cell]:
    return lambda _, totals: _figure(totals, name)


_TOTALS: dict[str, Callable[[ExecutedSummary, Totals], Cell]] = {
    "machine instructions": _named("sass_executions"),
    "PTX instructions": _named("executions"),
    "active lanes, on average": lambda _, totals: _lanes(totals),
    "divergent branches": _named("divergent_branches"),
    "MMA": _named("mma"),
    "EXP": _named("exp"),
    "block barriers": _named("barrier"),
    "all sync": _named("sync"),
    "sync from MMA to EXP": lambda summary, _: _window(summary),
    "global sectors": lambda _, totals: _global_traffic(totals),
    "shared wavefronts": lambda _, totals: _traffic(totals, "shared_wavefronts", " ideal"),
    "global bytes": _named("global_bytes"),
    "TMA bytes": _named("tma_bytes"),
    "shared bytes": _named("shared_bytes"),
    "local bytes": _named("local_bytes"),
    "of which spills": _named("spill_bytes"),
    "FLOPs": _named("flops"),
    "FLOPs for each byte": lambda _, totals: _intensity(totals),
}


def executed_rows(columns: Sequence[ExecutedSummary]) -> list[list[Cell]]:
    """A label, then a cell for each kernel. A row with nothing but zeros is left out."""
    rows: list[list[Cell]] = [
        [label, *(cell(each, each.totals) if each.totals else None for each in columns)]
        for label, cell in _TOTALS.items()
    ]
    return [row for row in rows if any(row[1:])]


def basis_of(summary: ExecutedSummary) -> str:
    """One sentence on where the figures come from."""
    if summary.blocks is None:
        return f"Not simulated: {summary.reason}."
    if not summary.finished:
        return "Stopped at the step limit: the figures are lower bounds."
    if summary.basis == "counted":
        return f"Counted over {plural(summary.blocks, 'block')}."
    sampled = f"Estimated from {summary.blocks_simulated:,} of {summary.blocks:,} blocks"
    error = f"a standard error of {summary.standard_error_percent:.2f}%"
    sampled += "" if error.endswith(" 0.00%") else f", with {error}"
    bounded = bool(summary.totals and summary.totals.bounds)
    return f"{sampled}." + " Ranges stand for figures that are not known exactly." * bounded


def document(result: Simulation, every_instruction: bool = False) -> Document:
    sections = [each for kernel in result.kernels for each in _sections(kernel, every_instruction)]
    failures = Section("Not simulated", [Bullets(result.failures)])
    return Document("Simulation", [*sections, failures])


def _sections(kernel: SimulatedKernel, every_instruction: bool) -> list[Section]:
    grid, block = ("x".join(map(str, sizes)) for sizes in (kernel.grid, kernel.block))
    about = ", ".join(filter(None, (kernel.label, kernel.shape, kernel.arch)))
    percent = kernel.totals.occupancy_percent if kernel.totals else None
    rows = executed_rows([kernel])
    rows.append(["occupancy", None if percent is None else f"{percent:g}%"])
    head: list[Block] = [
        Text(
            f"Grid {grid}, block {block}. {basis_of(kernel)}", "plain" if kernel.finished else "bad"
        ),
        *_bad_waits(kernel),
        Table(("Whole grid, once for each warp", "Total"), rows),
    ]
    # The machine code may settle what the PTX leaves open.
    still_open = {x.removeprefix("sass_") for x in (kernel.totals.bounds if kernel.totals else ())}
    causes = [each for each in kernel.unknowns if not still_open.isdisjoint(each.figures)]
    unknowns = [_unknown(each) for each in causes[:_MOST_UNKNOWNS]]
    if len(causes) > _MOST_UNKNOWNS:
        unknowns.append(f"{len(causes) - _MOST_UNKNOWNS:,} more: see --json.")
    listings = {"PTX": kernel.instructions, "Machine": kernel.sass_instructions}
    roles = [(f"{each.name} ({plural(len(each.warps), 'warp')})", each) for each in kernel.roles]
    lines = sorted(kernel.lines, key=_weight, reverse=True)[:_MOST_ROWS]
    lines.sort(key=lambda each: (each.source_file, each.source_line))
    return [
        Section(f"{short_name(kernel.name)} ({about})", head),
        Section("Not known", [Bullets(unknowns)]),
        Section(
            "Accesses that cost more than the ideal",
            _wasteful(_best_listing(kernel)),
        ),
        Section("Loops", _loops(kernel)),
        Section("Warp roles", _table("Role", roles) if len(roles) > 1 else []),
        Section("Hand-offs between roles", handoffs_table(kernel.handoffs)),
        Section(
            "Busiest source lines",
            _table("Line", [(_place(each.source_file, each.source_line), each) for each in lines]),
        ),
        *(
            Section(f"{title} instructions", _listing(rows) if every_instruction else [])
            for title, rows in listings.items()
        ),
        Section("Notes", [Bullets(kernel.notes)]),
    ]


def _bad_waits(kernel: SimulatedKernel) -> list[Block]:
    if not kernel.bad_waits:
        return []
    hangs = any(each.kind == "hang" for each in kernel.bad_waits)
    warning = "THIS LAUNCH HANGS." if hangs else "A BARRIER IS MISUSED."
    caveat = Text(f"{warning} The counts are those of a run in which every wait ends.", "bad")
    return [caveat, *hazard_blocks(kernel.bad_waits, False)]


def _least(figures: Figures, name: str) -> int:
    return figures.bounds[name][0] if name in figures.bounds else getattr(figures, name) or 0


def _weight(sums: Sums) -> int:
    executions = _least(sums, "sass_executions") or _least(sums, "executions")
    return executions + sum(_least(sums, name) for name in _TRAFFIC)


def _place(file: str | None, line: int | None) -> str:
    return f"{base_name(file)}:{line}" if file else ""


def _span(lines: Sequence[int], addresses: Sequence[int | None]) -> str:
    """Machine code is found by its addresses, and PTX by its lines."""
    places = [each for each in addresses if each is not None]
    ends = dict.fromkeys((min(places or lines), max(places or lines)))
    return "-".join(f"{each:04x}" if places else str(each) for each in ends)


def _unknown(unknown: Unknown) -> str:
    names = (name.replace("_", " ") for name in unknown.figures if not name.endswith("_ideal"))
    figures = "all figures" if "executions" in unknown.figures else ", ".join(names)
    place = "SASS address" if unknown.addresses else f"{unknown.isa.upper()} line"
    span = _span(unknown.lines, unknown.addresses)
    return f"At {place} {span}, {figures} depend on {unknown.depends_on}."


def _table(first: str, parts: Sequence[tuple[str, Sums]], **extra: Sequence[Cell]) -> list[Block]:
    """A column of nothing but zeros is left out. Machine instructions are counted if they ran."""
    executed = "sass_" * any(_figure(part, "sass_executions") for _, part in parts) + "executions"
    columns: dict[str, Sequence[Cell]] = {
        **extra,
        "Executed": [_figure(part, executed) for _, part in parts],
        "MMA": [_figure(part, "mma") for _, part in parts],
        "Sync": [_figure(part, "sync") for _, part in parts],
        "Divergent": [_figure(part, "divergent_branches") for _, part in parts],
        **{title: [_traffic(part, name) for _, part in parts] for name, title in _TRAFFIC.items()},
        "Spill bytes": [_figure(part, "spill_bytes") for _, part in parts],
    }
    kept = {title: cells for title, cells in columns.items() if any(cells)}
    rows = list(zip((name for name, _ in parts), *kept.values(), strict=True))
    return [Table((first, *kept), rows)]


def _loops(kernel: SimulatedKernel) -> list[Block]:
    in_sass = bool(kernel.sass_instructions)
    loops = [each for each in (kernel.sass_loops if in_sass else kernel.loops) if each.passes != 0]
    spans = (_span((x.first_line, x.last_line), (x.first_address, x.last_address)) for x in loops)
    parts = [(f"{each.name} ({span})", each) for each, span in zip(loops, spans, strict=True)]
    trips = [
        f"{each.passes / each.entries:,.1f}".removesuffix(".0")
        if each.passes and each.entries
        else Text("unknown", "faint")
        for each in loops
    ]
    return _table(f"Loop ({'SASS addresses' if in_sass else 'PTX lines'})", parts, Trips=trips)


def _best_listing(kernel: SimulatedKernel) -> Sequence[ExecutedInstruction]:
    """One whose traffic adds up to the totals; if both do, one that knows its source lines."""
    totals = kernel.totals
    assert totals is not None

    def merit(rows: Sequence[ExecutedInstruction]) -> tuple[bool, bool]:
        gaps = (_least(totals, name) - sum(_least(x, name) for x in rows) for name in _TRAFFIC)
        # Each row of a sample is rounded.
        return all(abs(gap) <= len(rows) / 2 for gap in gaps), any(x.source_file for x in rows)

    return max(filter(None, (kernel.sass_instructions, kernel.instructions)), key=merit, default=())


def _wasteful(instructions: Sequence[ExecutedInstruction]) -> list[Block]:
    """Copies of one access, which share an opcode, a source line and a loop, make one row."""
    groups = defaultdict(list)
    for each in instructions:
        for name in _TRAFFIC:
            count, ideal = getattr(each, name), getattr(each, f"{name}_ideal")
            if count and ideal and count > ideal:
                place = _place(each.source_file, each.source_line)
                groups[each.opcode, place, each.loop, name].append((each, count, ideal))
    rows = []
    for (opcode, place, loop, name), found in groups.items():
        copies, counts, ideals = zip(*found, strict=True)
        span = _span([each.line for each in copies], [each.address for each in copies])
        cost = f"{sum(counts):,} {_TRAFFIC[name].lower()}"
        times = ratio_text(sum(counts) / sum(ideals))
        rows.append((sum(ideals) - sum(counts), (opcode, span, place, loop, cost, times)))
    rows.sort(key=lambda row: row[0])
    in_sass = any(each.address is not None for each in instructions)
    header = (
        "Access",
        "Addresses" if in_sass else "PTX lines",
        "Source",
        "Loop",
        "Cost",
        "Of ideal",
    )
    return [Table(header, [row for _, row in rows[:_MOST_ROWS]], "lrllrr")]


def _listing(instructions: Sequence[ExecutedInstruction]) -> list[Block]:
    rows = [
        (
            _span([each.line], [each.address]),
            shortened(each.text, _WIDEST_CODE),
            _figure(each, "executions"),
            _lanes(each),
            *(_traffic(each, name) or "" for name in _TRAFFIC),
        )
        for each in instructions
        if each.executions != 0
    ]
    return [Table(("At", "Instruction", "Executed", "Lanes", *_TRAFFIC.values()), rows, "rlrrrr")]


def instruction_csv(result: Simulation) -> str:
    """The PTX's instructions, or the machine's where there is no PTX."""
    counts = [name for name in Figures.model_fields if name != "bounds"]
    about = [x for x in ExecutedInstruction.model_fields if x not in (*counts, "bounds", "address")]
    columns = ["label", "shape", "kernel", "basis", *about, *counts, "address"]
    rows = (
        {"label": kernel.label, "shape": kernel.shape, "kernel": kernel.name, "basis": kernel.basis}
        | each.model_dump(exclude={"bounds"})
        for kernel in result.kernels
        for each in kernel.instructions or kernel.sass_instructions
    )
    return to_csv(columns, rows)
