"""Sentences on what two builds of a kernel were given by the assembler, where that differs."""

from collections.abc import Iterator

from asmscope.analysis.diff.sameness import same_ptx
from asmscope.analysis.kernel.demand import occupancy_of
from asmscope.analysis.kernel.spills import spills_of
from asmscope.analysis.subject import Subject
from asmscope.core.arch import same_arch
from asmscope.core.text import plural

_SPECIAL_WORD = "cutlass"
_AMPLE_PERCENT = 50  # occupancy above which more blocks seldom help


def resource_changes(a: Subject, b: Subject, titles: tuple[str, str]) -> list[str]:
    if not (a.sass and b.sass and a.arch and b.arch and same_arch(a.arch, b.arch)):
        return []
    return [*_assembled_otherwise(a, b), *_spills(a, b, titles), *_cliff(a, b, titles)]


def _assembled_otherwise(a: Subject, b: Subject) -> Iterator[str]:
    if not (a.sass and b.sass) or a.sass.opcodes == b.sass.opcodes or not same_ptx(a, b):
        return
    one, other = (each.kernel.module.build.ptxas for each in (a, b))
    if one and other and one != other:
        why = f"by ptxas {one} and by ptxas {other}"
    elif (_SPECIAL_WORD in a.name) != (_SPECIAL_WORD in b.name):
        why = f"only one name holds `{_SPECIAL_WORD}`, a word that ptxas treats specially"
    else:
        why = "compare the options" + " and the release" * (not (one and other)) + " of ptxas"
    yield f"The same PTX was assembled differently: {why}."


def _spills(a: Subject, b: Subject, titles: tuple[str, str]) -> Iterator[str]:
    one, other = spills_of(a), spills_of(b)
    if one is not None and other is not None:
        (few, lighter), (many, heavier) = sorted(zip((len(one), len(other)), titles, strict=True))
        if many >= 2 * max(few, 1):
            yield f"{heavier} has {many:,} spill instructions, where {lighter} has {few:,}."


def _cliff(a: Subject, b: Subject, titles: tuple[str, str]) -> Iterator[str]:
    if a.threads != b.threads:
        return
    sides = zip(map(occupancy_of, (a, b)), titles, strict=True)
    (low, fewer), (high, more) = sorted(sides, key=lambda side: side[0].blocks or 0)
    if (
        not (low.blocks and high.blocks)
        or low.blocks == high.blocks
        or (low.percent or 0) > _AMPLE_PERCENT
    ):
        return
    for kind, unit, own, other in (
        ("register", "registers", low.registers, high.registers),
        ("shared-memory", "shared bytes", low.shared_bytes, high.shared_bytes),
    ):
        if own and other and own.gain and other.used <= own.gain.at:
            yield (
                f"{fewer} is over a {kind} cliff: it uses {own.used:,} {unit}, so an SM holds "
                f"{plural(low.blocks, 'block')}; {more} uses {other.used:,}, so an SM holds "
                f"{high.blocks}."
            )
