"""Where a finding is: in the source, the PTX and the machine code."""

import re

from asmscope.analysis.findings.finding import Place
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.rules.rule import Hit
from asmscope.isa.model import Location, SourceLine

_JOBS = {"ieee-division", "multiply-add", "mma", "global-load", "global-store", "async-copy"}
_NEXT_LINES = 6
_COMMENT = re.compile(r"#.*|(^|[;{}])\s*//.*")  # in Python, // divides
_REACH = 16  # lines from a product to the end of its loop


def place_of(hit: Hit, kernel: Evidence) -> Place:
    if hit.code is None:
        return Place()
    subject, lines, in_ptx = kernel.subject, kernel.subject.line_map, hit.code.isa == "ptx"
    placed = [
        i for i in hit.indices if (lines.ptx_location(i) if in_ptx else not lines.is_made_up(i))
    ]
    index = hit.code.hottest(placed or hit.indices)
    loop = hit.code.flow.work_loop_of(index)
    if in_ptx:
        ptx_index: int | None = index
        sass_index, location = next(iter(lines.made_from(index)), None), lines.ptx_location(index)
    else:
        ptx_index, sass_index, location = lines.origin(index), index, lines.sass_location(index)
        location = location if placed else _next_spelt(kernel, location, hit.spelt)
        if (true := _same_job(kernel, index)) is not None and kernel.ptx[true].location:
            ptx_index, location = true, lines.ptx_location(true)
    source, ptx, sass = location and location.own, subject.ptx, subject.sass
    return Place(
        source_file=source.file if source else None,
        source_line=_mended(kernel, hit.code, index, source) if source else None,
        ptx_line=ptx.instructions[ptx_index].span.line if ptx and ptx_index is not None else None,
        ptx_index=ptx_index,
        sass_address=sass.instructions[sass_index].address
        if sass and sass_index is not None
        else None,
        loop=loop.name if loop else None,
        isa=hit.code.isa,
        indices=tuple(sorted(hit.indices)),
    )


def _next_spelt(
    kernel: Evidence, last: Location | None, spelt: re.Pattern[str] | None
) -> Location | None:
    """For code with no line: the first that could have made it, from the `last` known one on."""
    text = kernel.subject.kernel.module.sources.get(last.own.file) if last else None
    if not (last and text and spelt):
        return None
    file, first = last.own
    near = enumerate(text.split("\n")[first - 1 : first - 1 + _NEXT_LINES], first)
    found = (SourceLine(file, n) for n, line in near if spelt.search(_COMMENT.sub("", line)))
    return next((Location(each, each) for each in found), None)


def _same_job(kernel: Evidence, index: int) -> int | None:
    """ptxas ties some instructions to a neighbour in the PTX: the nearest that does their job."""
    origin, jobs = kernel.subject.line_map.origin(index), kernel.sass[index].classes & _JOBS
    if origin is None or not jobs or jobs & kernel.ptx[origin].classes:
        return None
    return min(kernel.ptx.of_class(*jobs), key=lambda each: abs(each - origin), default=None)


def _mended(kernel: Evidence, code: Code, index: int, at: SourceLine) -> int:
    """A compiler may give the last step of a loop a line after the loop, even an empty one."""
    call, text = kernel.front_end.late_product, kernel.subject.kernel.module.sources.get(at.file)
    if not (call and text):
        return at.line
    lines = text.split("\n")[: at.line]
    beside_mma = any(code[i].source == code[index].source for i in code.of_class("mma"))
    wanted = [call] * (beside_mma or "wgmma.wait" in code[index].classes) + [r"\S"]
    near = range(len(lines), max(0, len(lines) - _REACH), -1)
    found = (n for x in wanted for n in near if re.search(x, lines[n - 1].partition("#")[0]))
    return next(found, at.line)
