"""The map from SASS to the PTX that it was made from, and from both to the source."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from asmscope.isa.libraries import is_library
from asmscope.isa.model import Function, Instruction, Listing, Location

# Instructions that ptxas keeps as they are, and cannot move into code that other warps run.
ANCHORS = frozenset(
    {"mma", "tma", "tcgen05.ld", "tcgen05.st", "setmaxnreg", "mbarrier", "bar.sync", "global-store"}
)
# Line info is a little off in places. For another text, nearly every anchor would be.
_LEAST_AGREEMENT = 0.75


class LineMap:
    """Instructions are named by their index.

    The SASS's line numbers count in the text that ptxas read, and `ptx` may be laid out otherwise.
    `assembled` gives the cubin's own copy of that text. With no copy, the numbers are believed
    only if they lead from the anchors to instructions of their kind.
    """

    def __init__(
        self,
        sass: Function | None,
        ptx: Function | None,
        assembled: Callable[[], Listing | None] = lambda: None,
    ) -> None:
        self._sass, self._ptx, self._assembled = sass, ptx, assembled
        self._made = sass.instructions if sass else ()
        self._written = ptx.instructions if ptx else ()

    @property
    def linked(self) -> bool:
        return self._origins is not None

    @property
    def mismatched(self) -> bool:
        """Whether the SASS has line info, but for other PTX."""
        return self._has_lines and not self.linked

    def origin(self, sass_index: int) -> int | None:
        return self._origins[sass_index] if self._origins else None

    def made_from(self, ptx_index: int) -> list[int]:
        """Those that do its job come first, then those that prepare their operands."""
        made = self._by_origin.get(ptx_index, ())
        return sorted(made, key=lambda index: not self.does_its_job(index))

    def does_its_job(self, sass_index: int) -> bool:
        origin = self.origin(sass_index)
        return origin is not None and _alike(self._made[sass_index], self._written[origin])

    def ptx_location(self, ptx_index: int, same_job: bool = False) -> Location | None:
        """PTX that was embedded in a cubin has lost its locations, but its SASS has them."""
        if self._ptx_has_locations:
            return self._written[ptx_index].location
        made = (i for i in self.made_from(ptx_index) if not same_job or self.does_its_job(i))
        return next(filter(None, (self._made[index].location for index in made)), None)

    def sass_location(self, sass_index: int) -> Location | None:
        """The PTX knows the call site of inlined code, which a SASS listing may not give."""
        own, origin = self._made[sass_index].location, self.origin(sass_index)
        fuller = None if origin is None else self.ptx_location(origin)
        if own and fuller and is_library(own.own.file):
            return fuller
        return fuller if own and fuller and fuller.innermost.line == own.innermost.line else own

    def is_made_up(self, sass_index: int) -> bool:
        """Whether its PTX belongs to no line. The SASS then repeats the last line that it had."""
        origin = self.origin(sass_index) if self._ptx_has_locations else None
        return origin is not None and self._written[origin].location is None

    @cached_property
    def _ptx_has_locations(self) -> bool:
        return any(each.location for each in self._written)

    @cached_property
    def _has_lines(self) -> bool:
        return bool(self._written) and any(each.ptx_line for each in self._made)

    @cached_property
    def _origins(self) -> list[int | None] | None:
        if not (self._ptx and self._has_lines):
            return None
        if copy := self._assembled():
            twins = (each for each in copy.functions if each.name == self._ptx.name)
            twin = next((each for each in twins if _same_code(each, self._ptx)), None)
            return self._by_line(twin) if twin else None
        origins = self._by_line(self._ptx)
        agreed = [
            origin is not None and _alike(made, self._written[origin])
            for made, origin in zip(self._made, origins, strict=True)
            if made.classes & ANCHORS
        ]
        return origins if agreed and sum(agreed) >= _LEAST_AGREEMENT * len(agreed) else None

    def _by_line(self, ptx: Function) -> list[int | None]:
        lines = [instruction.span.line for instruction in ptx.instructions]
        last = ptx.span.line + ptx.span.text.count("\n")
        places = (each.ptx_line or 0 for each in self._made)
        found = [bisect_right(lines, at) - 1 if lines[0] <= at <= last else None for at in places]
        for index, origin in _wgmma_origins(self._made, self._written, found):
            found[index] = origin
        return found

    @cached_property
    def _by_origin(self) -> dict[int | None, list[int]]:
        found = defaultdict(list)
        for index, origin in enumerate(self._origins or ()):
            found[origin].append(index)
        return found


def _wgmma_origins(
    made: Sequence[Instruction], written: Sequence[Instruction], origins: Sequence[int | None]
) -> list[tuple[int, int]]:
    """ptxas often gives a wgmma a neighbour's line, but keeps their order between two branches."""
    wgmmas = [index for index, each in enumerate(written) if "wgmma" in each.classes]
    runs: list[list[int]] = [[]]
    for index, each in enumerate(made if wgmmas else ()):
        if "wgmma" in each.classes:
            runs[-1].append(index)
        elif runs[-1] and "branch" in each.classes:
            runs.append([])
    near = {x: at for run in runs for x in run if (at := origins[x]) is not None}
    if sum(map(len, runs)) != len(wgmmas) or any(near.keys().isdisjoint(x) for x in runs if x):
        return [(x, min(wgmmas, key=lambda each: abs(each - at))) for x, at in near.items()]

    def middle(run: list[int]) -> int:
        known = sorted(near[index] for index in run if index in near)
        return known[len(known) // 2]

    runs = sorted(filter(None, runs), key=middle)
    return list(zip((index for run in runs for index in run), wgmmas, strict=True))


def _alike(made: Instruction, written: Instruction) -> bool:
    return not made.classes.isdisjoint(written.classes)


def _same_code(a: Function, b: Function) -> bool:
    first, second = (["".join(x.code.split()) for x in each.instructions] for each in (a, b))
    return first == second
