"""The report of `estimate`: a ranked table, then why the fastest or the only few take that long.

gemm_exp:triton at 1024x1024x1024, on the H100
  Estimated: 51.2 µs (42.7 to 61.4), limited by L1 and shared memory (78% busy).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from asmscope.analysis.estimates.results import (
    LIMITS,
    Estimate,
    Estimates,
    KernelEstimate,
    Outlook,
    RoleEstimate,
    Unit,
)
from asmscope.core.grouping import group_by
from asmscope.core.names import short_name
from asmscope.core.numbers import figure, percent, traffic_text
from asmscope.core.problem import setting_text, settings_text, shape_text
from asmscope.core.text import plural
from asmscope.report.document import Block, Bullets, Cell, Document, Section, Table, Text
from asmscope.report.timeline import timeline_picture

_MOST_EXPLAINED = 3
_MOST_WAITS = 4
_MOST_LOADS = 3
_MOST_ASSUMED = 2
_UNTRIED = "never checked"


def document(result: Estimates, everything: bool = False) -> Document:
    entries = [each for each in result.estimates if each.kernels]
    sections = []
    for (workload, shape), rivals in group_by(entries, _task).items() if entries[1:] else ():
        title = " at ".join(filter(None, (workload, shape))) or "Launches"
        sections.append(Section(f"{title}, on the {rivals[0].gpu or 'GPU'}", [_table(rivals)]))
    few = everything or len(entries) <= _MOST_EXPLAINED
    for entry in entries if few else ():
        for kernel in entry.kernels:
            name = f": {short_name(kernel.name)}" if entry.kernels[1:] or not entry.variant else ""
            case = f"{shape_text(entry.shape)} {settings_text(entry.changed)}".strip()
            title = (
                entry.label
                + name
                + f" at {case}" * bool(case)
                + f", on the {entry.gpu}" * bool(entry.gpu)
            )
            sections.append(Section(title, list(explanation(kernel, everything))))
    closing: list[Block] = []
    if not few:
        assumed = (text for each in entries for x in each.kernels for text in x.assumptions)
        closing.append(
            Bullets([Text(x, "warning") for x in dict.fromkeys(assumed) if _UNTRIED in x])
        )
        closing.append(Text("--all explains each; --shape, --set and --kernel pick some.", "faint"))
    closing.append(Text("These are estimates from the machine code. `bench` measures.", "faint"))
    sections.append(Section("Not estimated", [Bullets(result.failures)]))
    return Document("Estimated time", [*sections, Section("", closing)])


def outlook_section(titles: Iterable[str], outlook: Outlook | None, everything: bool) -> Section:
    """For `analyze` and `diff`, after whatever was measured."""
    if outlook is None:
        return Section("", [])
    blocks: list[Block] = []
    for title, kernel in zip(titles, outlook.kernels, strict=False):
        first, *rest = explanation(kernel, everything)
        assert isinstance(first, Text)
        said = first.text.removeprefix("Estimated: ")
        if not (everything or outlook.difference):
            said += _window_text(kernel)
        blocks.append(Text(f"{title}: " * bool(outlook.kernels[1:]) + said, first.tone))
        blocks += (block for block in rest if everything)
    blocks += [Text(" ".join(outlook.difference))] * bool(outlook.difference)
    assumed = [each for kernel in outlook.kernels for each in kernel.assumptions]
    if assumed and not everything:
        blocks.append(Text(f"Assumed: {'; '.join(_some_assumptions(assumed))}.", "warning"))
    return Section(f"Estimated time on the {outlook.gpu} (see asmscope estimate)", blocks)


def timelines_section(titles: Iterable[str], outlook: Outlook | None) -> Section:
    """Only a page shows it."""
    kernels = outlook.kernels if outlook else ()
    pictures = [
        timeline_picture(kernel.timeline, title, kernel.resident_blocks)
        for title, kernel in zip(titles, kernels, strict=False)
        if kernel.timeline
    ]
    return Section("Timeline of the main loop (estimated)", pictures)


def _some_assumptions(assumptions: Iterable[str]) -> list[str]:
    """That the model was never checked on a GPU is always said."""
    ranked = sorted(dict.fromkeys(assumptions), key=lambda each: _UNTRIED not in each)
    hidden = len(ranked[_MOST_ASSUMED:])
    return ranked[:_MOST_ASSUMED] + [f"and {hidden:,} more, with --all"] * bool(hidden)


def _window_text(kernel: KernelEstimate) -> str:
    if not kernel.window_us:
        return ""
    return f" Between the MMA and the EXP it spends {figure(kernel.window_us)} µs."


def _task(entry: Estimate) -> tuple[str, str]:
    return entry.workload or short_name(entry.kernels[0].name), shape_text(entry.shape)


def range_text(span: tuple[float, float] | None) -> str | None:
    return span and f"{figure(span[0])} to {figure(span[1])}"


def _table(rivals: Sequence[Estimate]) -> Table:
    """Rows are named by the settings in which they differ."""
    names = dict.fromkeys(name for each in rivals for name in each.settings)
    varied = [x for x in names if len({setting_text(each.settings.get(x)) for each in rivals}) > 1]
    several = len({each.variant for each in rivals}) > 1

    def row(entry: Estimate) -> list[Cell]:
        settings = settings_text({x: entry.settings[x] for x in varied if x in entry.settings})
        name = f"{entry.variant or ''} " * several + settings
        limit = LIMITS[entry.limit] if entry.limit else Text(f"unknown: {entry.reason}", "warning")
        times = figure(entry.time_us), range_text(entry.range_us)
        return [entry.rank, name.strip() or entry.label, *times, limit]

    ordered = sorted(rivals, key=lambda each: (each.time_us is None, each.time_us))
    header = ["Rank", "", "estimated µs", "range", "limited by"]
    return Table(header, list(map(row, ordered)), "rlrrl", line_per_row=True)


def _loads_text(loads: Mapping[Unit, float], most: int | None) -> str:
    return ", ".join(f"{unit} {percent(load, of=100)}" for unit, load in list(loads.items())[:most])


def headline(kernel: KernelEstimate) -> Text:
    if kernel.limit is None:
        least = f" It takes {figure(kernel.at_least_us)} µs or more." * bool(kernel.at_least_us)
        return Text(f"The time is unknown: {kernel.reason}.{least}", "warning")
    unit, load = next(iter(kernel.loads.items()), ("issue", 0))
    why = f" ({percent(load, of=100)} busy)" if unit == kernel.limit else ""
    if kernel.limit == "latency":
        waits = [wait for role in kernel.roles[-1:] for wait in role.waits]
        why = f": no unit is more than {percent(load, of=100)} busy"
        why += (
            f", and warps wait longest for {waits[0].cause}"
            if waits and not kernel.roles[1:]
            else ""
        )
    time = f"{figure(kernel.time_us)} µs ({range_text(kernel.range_us)})"
    return Text(f"Estimated: {time}, limited by {LIMITS[kernel.limit]}{why}.", "strong")


def explanation(kernel: KernelEstimate, everything: bool) -> Iterator[Block]:
    yield headline(kernel)
    assumed = kernel.assumptions if everything else _some_assumptions(kernel.assumptions)
    said = assumed if everything else ["; ".join(assumed)] * bool(assumed)
    yield Bullets([Text(f"Assumed: {each}.", "warning") for each in said])
    if (parts := kernel.parts) is None:
        return
    yield Text(
        f"The launch takes {figure(parts.launch_us)} µs, the main loop "
        f"{figure(parts.main_loop_us)} and the rest {figure(parts.rest_us)}.{_window_text(kernel)}"
    )
    yield Text(
        f"{plural(kernel.resident_blocks or 0, 'block')} at once on an SM, {figure(kernel.waves)} "
        f"waves, at {figure(kernel.clock_mhz)} MHz. DRAM moves {traffic_text(kernel.dram_bytes)}, "
        f"and L2 {traffic_text(kernel.l2_bytes)}."
    )
    yield Text(f"Busy: {_loads_text(kernel.loads, None)}.")
    yield _loops(kernel.roles, everything)
    yield _waits(kernel.roles, everything)


def _loops(roles: Sequence[RoleEstimate], everything: bool) -> Table:
    rows: list[list[Cell]] = [
        [
            loop.name,
            role.name,
            loop.source,
            round(loop.passes),
            round(loop.cycles_per_pass),
            percent(loop.percent, of=100),
            _loads_text(loop.loads, None if everything else _MOST_LOADS),
        ]
        for role in roles
        for loop in role.loops
        if everything or loop.percent >= 2
    ]
    header = ["Loop", "role", "source", "passes", "cycles a pass", "of its time", "keeps busy"]
    return Table(header, rows, "lllrrrl")


def _waits(roles: Sequence[RoleEstimate], everything: bool) -> Table:
    rows: list[list[Cell]] = [
        [x.cause, role.name, x.source, f"{x.opcode} (line {x.line})", percent(x.percent, of=100)]
        for role in roles
        for x in role.waits[: None if everything else _MOST_WAITS]
    ]
    return Table(["Waits for", "role", "source", "SASS", "of its time"], rows, "llllr")
