"""Whether a launch is free of hazards, and which of its sync is needed.

mirror_sum (bad.ptx, sm_90a)
  HAZARD: 1 race.
  - Race: nothing orders a load and a store in shared memory.
    ld.shared.f32 at kernel.cu:10 (PTX line 67), warp 0, pass 1
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from asmscope.analysis.sync.results import (
    Correctness,
    HandOff,
    Hazard,
    Involved,
    Remark,
    SyncOperation,
    Verification,
    VerifiedKernel,
)
from asmscope.core.grouping import group_by
from asmscope.core.names import short_name
from asmscope.core.text import base_name, first_few, listed, plural, shortened
from asmscope.isa.vocabulary import short_opcode
from asmscope.report.document import Block, Bullets, Cell, Code, Document, Section, Table, Text

_MOST_HAZARDS = 5
_MOST_REMARKS = 4
_MOST_LINES = 8
_MOST_ROWS = 12
_WIDEST_VARIABLE = 11
_KINDS = {
    "proxy-fence": "missing proxy fence",
    "mma-registers": "misuse of an MMA's registers",
    "schedule": "barrier that depends on the schedule",
    "barrier": "misused barrier",
    "misaligned": "misaligned access",
    "out-of-bounds": "access out of bounds",
    "index-wrap": "index that wraps",
    "tensor-memory": "misuse of tensor memory",
}
NEEDED = {True: Text("needed"), False: Text("not needed", "good"), None: Text("unknown", "faint")}


def document(result: Verification, everything: bool = False) -> Document:
    sections = [each for kernel in result.kernels for each in _sections(kernel, everything)]
    return Document(
        "Verification", [*sections, Section("Not verified", [Bullets(result.failures)])]
    )


def _sections(kernel: VerifiedKernel, everything: bool) -> Iterator[Section]:
    about = ", ".join(filter(None, (kernel.label, kernel.shape, kernel.arch)))
    blocks = [status_of(kernel), *hazard_blocks(kernel.hazards, everything)]
    if kernel.status == "incomplete" or everything:
        blocks.append(
            Bullets(
                first_few(
                    [_remark(x) for x in kernel.unknown], None if everything else _MOST_REMARKS
                )
            )
        )
    yield Section(f"{short_name(kernel.name)} ({about})", blocks)
    if kernel.status == "clean" or everything:
        yield Section("Sync", _needs(kernel, everything))
    yield Section(
        "Departures from the manual that compilers rely on",
        [Bullets([_remark(x) for x in kernel.notes])],
    )
    if kernel.status == "clean":
        yield Section("Not checked", [Bullets([f"{_sentence(x)}." for x in kernel.not_checked])])


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def kind_of(hazard: Hazard) -> str:
    return _KINDS.get(hazard.kind, hazard.kind)


def status_of(result: Correctness) -> Text:
    if result.hazards:
        return Text(f"HAZARD: {listed(list(dict.fromkeys(map(kind_of, result.hazards))))}.", "bad")
    if result.status == "clean":
        count = len(result.blocks_replayed)
        blocks = "block" if count == 1 else f"{count} blocks"
        return Text(
            f"Clean: no race, hang or bad access in any schedule of the {blocks} replayed.", "good"
        )
    if result.status is None:
        return Text(f"Correctness was not checked: {result.unknown[0].text}.", "faint")
    return Text("Incomplete: no hazard was found, but not everything could be followed.", "warning")


def _line_list(lines: Sequence[int]) -> str:
    return ", ".join(first_few(list(map(str, lines)), _MOST_LINES))


def _remark(remark: Remark) -> str:
    place = f"PTX line {_line_list(remark.lines)}: " if remark.lines else ""
    return f"{place}{remark.text if place else _sentence(remark.text)}".removesuffix(".") + "."


def _source(item: Involved | SyncOperation) -> str:
    return f"{base_name(item.source_file)}:{item.source_line}" if item.source_file else ""


def _named(opcode: str) -> str:
    spaces = [each for each in opcode.split(".") if each.startswith(("shared", "global"))]
    short = short_opcode(opcode)
    return f"{short}.{spaces[0].partition(':')[0]}" if spaces and "." not in short else short


def _involved(each: Involved) -> str:
    places = [_source(each), f"PTX line {each.line}" if each.line else ""]
    places.append("" if each.address is None else f"SASS {each.address:#06x}")
    run = f"block {each.block:,}, warp {each.warp}" + f", pass {each.pass_number}" * bool(
        each.pass_number
    )
    return f"{_named(each.opcode)} at {', '.join(x for x in places if x)} ({run})"


def likeness(hazard: Hazard) -> tuple[object, ...]:
    """The same for the copies of a hazard that unrolling makes."""
    return hazard.kind, frozenset((_source(each), each.opcode) for each in hazard.instructions)


def hazard_blocks(
    hazards: Sequence[Hazard], everything: bool, most: int = _MOST_HAZARDS
) -> list[Block]:
    """Copies of one hazard, as unrolling makes them, are shown once."""

    def alike(hazard: Hazard) -> tuple[object, ...]:
        return (hazard.kind, hazard.lines) if everything else likeness(hazard)

    groups, blocks = list(group_by(hazards, alike).values()), list[Block]()
    for first, *copies in groups if everything else groups[:most]:
        details = [_involved(each) for each in first.instructions]
        if extent := first.extent:
            details.append(f"{extent.unit} {extent.first:,} to {extent.last:,} of {extent.memory}")
        details += [f"and {len(copies)} more of the same"] * bool(copies)
        blocks += [
            Text(f"{_sentence(first.reason)}.", "strong", first),
            Code(details),
            Text(first.fix),
        ]
    if not everything and len(groups) > most:
        blocks.append(Text(f"{len(groups) - most} more: see asmscope verify --all.", "faint"))
    return blocks


def _needs(kernel: VerifiedKernel, everything: bool) -> list[Block]:
    if not kernel.sync:
        return []
    counts = Counter(each.needed for each in kernel.sync)
    words = (f"{counts[each]:,} {NEEDED[each].text}" for each in NEEDED if counts[each])
    shown = [x for x in kernel.sync if everything or x.needed is False]
    shown = (
        shown
        if everything
        else sorted(shown, key=lambda x: x.line not in kernel.removable)[:_MOST_ROWS]
    )
    rows: list[list[Cell]] = [
        [
            str(x.line),
            _named(x.opcode),
            _source(x),
            NEEDED[x.needed],
            _why(x),
        ]
        for x in sorted(shown, key=lambda each: each.line)
    ]
    blocks: list[Block] = [
        Text(
            f"Of {plural(len(kernel.sync), 'instruction')}: {listed(list(words))}."
            + " --all lists each." * (not everything)
        ),
        Table(("PTX line", "Instruction", "Source", "", "Without it"), rows, "rllll"),
    ]
    if kernel.removable:
        lines = listed(list(map(str, kernel.removable)))
        blocks.append(
            Text(f"At this launch, the sync at these PTX lines can all go together: {lines}.")
        )
    return blocks


def _why(operation: SyncOperation) -> str:
    if hazard := operation.hazard:
        return f"{kind_of(hazard)} at {listed(list(map(str, dict.fromkeys(hazard.lines))))}"
    return operation.reason.replace(" appears without it at this launch", "")


def correctness_section(kernels: Mapping[str, Correctness], everything: bool) -> Section:
    """For reports on something else: a hazard in brief, or a line on what was checked."""
    blocks: list[Block] = []
    # Kernels share an entry only if their hazards are the same ones.
    alike = group_by(
        kernels, lambda x: (status_of(kernels[x]), tuple(h.lines for h in kernels[x].hazards))
    )
    for (text, _), titles in alike.items():
        result = kernels[titles[0]]
        why = (
            f" {_remark(result.unknown[0])}"
            if result.status == "incomplete" and len(titles) == 1
            else ""
        )
        who = (
            ""
            if len(titles) == len(kernels)
            else f"{', '.join(first_few(titles, _MOST_REMARKS))}: "
        )
        if who and result.status == "clean" and len(titles) > 2:
            who = f"{len(titles):,} of the {len(kernels):,} kernels: "
        blocks.append(Text(f"{who}{text.text}{why}", text.tone))
        blocks += hazard_blocks(result.hazards, everything, 1)
    return Section("Correctness", blocks)


def _barrier(name: str) -> str:
    """A long variable's name would crowd out the offsets, which are what tell barriers apart."""
    variable, plus, offsets = name.rpartition("+")
    return f"{shortened(variable, _WIDEST_VARIABLE)}{plus}{offsets}"


def handoffs_table(handoffs: Sequence[HandOff]) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            x.producer,
            x.consumer,
            _barrier(x.barrier),
            _line_list(x.signal_lines),
            _line_list(x.wait_lines),
            x.times,
        ]
        for x in handoffs
    ]
    return [Table(("From", "To", "Barrier", "Signalled at", "Awaited at", "Times"), rows, "lllllr")]
