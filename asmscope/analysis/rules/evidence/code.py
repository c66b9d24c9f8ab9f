"""What the rules read: a kernel's listings, and how often each instruction runs."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from asmscope.analysis.rules.evidence.frequency import (
    ASSUMED_TRIPS,
    runs_by_depth,
    runs_simulated,
    unlikely_blocks,
)
from asmscope.analysis.rules.evidence.values import Values
from asmscope.analysis.subject import Subject
from asmscope.core.arch import arch_number
from asmscope.core.cubin import cubin_of
from asmscope.core.errors import InputError
from asmscope.core.front_ends import FRONT_ENDS, front_end_named
from asmscope.core.front_ends.model import FrontEnd
from asmscope.core.grouping import group_by
from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.isa.classes import selects
from asmscope.isa.model import Instruction, Isa

if TYPE_CHECKING:
    from asmscope.analysis.kernel.executed import Executed
    from asmscope.analysis.kernel.executed_run import Run
    from asmscope.analysis.rules.evidence.footprints import Footprints

NO_LAUNCH = "it needs the launch: a launch.json beside the code, or --launch FILE"


class CannotCheckError(Exception):
    """The input lacks what a rule needs. The message says what."""

    def __init__(self, reason: str, partly: bool = False) -> None:
        super().__init__(reason)
        self.partly = partly


class Code:
    """One listing. `runs` has, for each block, how often one warp runs it on average."""

    def __init__(self, flow: Flow, runs: Sequence[float]) -> None:
        self.flow, self._runs = flow, runs
        self.isa = flow.function.isa
        self.instructions = flow.function.instructions

    def __getitem__(self, index: int) -> Instruction:
        return self.instructions[index]

    def runs(self, *indices: int) -> float:
        return sum(self._runs[self.flow.graph.block_numbers[index]] for index in indices)

    def hottest(self, indices: Iterable[int]) -> int:
        """Of those that run most, the first from the source line that has most of them."""
        runs = {index: self.runs(index) for index in sorted(indices)}
        most = max(runs.values())
        top = (index for index in runs if runs[index] == most)
        return max(group_by(top, lambda index: self[index].source).values(), key=len)[0]

    @cached_property
    def work(self) -> float:
        """The instructions that one warp runs."""
        return sum(self._runs[each.number] * len(each.indices) for each in self.flow.graph.blocks)

    @cached_property
    def most_runs(self) -> float:
        return max(self._runs, default=0)

    def of_class(self, *names: str) -> list[int]:
        """Of these classes or opcodes, but for dead code and the maths library's rare paths."""
        wanted = (op for op in self._by_opcode if any(selects(x, self.isa, op) for x in names))
        indices = (index for opcode in wanted for index in self._by_opcode[opcode])
        return sorted(index for index in indices if not self.instructions[index].never_runs)

    def by_loop(self, indices: Iterable[int]) -> dict[Loop | None, list[int]]:
        """By the innermost work loop."""
        return group_by(indices, self.flow.work_loop_of)

    def within(self, loop: Loop, indices: Iterable[int]) -> list[int]:
        """Inner loops count too."""
        return [index for index in indices if self.flow.graph.block_numbers[index] in loop.blocks]

    def size_of(self, loop: Loop | None) -> int:
        """With no loop, that of the whole listing."""
        return len(loop.indices(self.flow.graph) if loop else self.instructions)

    @cached_property
    def values(self) -> Values:
        return Values(self.flow.definitions)

    @cached_property
    def _by_opcode(self) -> dict[str, list[int]]:
        graph = self.flow.graph
        likely = (graph.blocks[block] for block in set(graph.order) - unlikely_blocks(self.flow))
        return group_by((i for block in likely for i in block.indices), lambda i: self[i].opcode)


class Evidence:
    """A kernel, as the rules see it. A property raises CannotCheckError for what is missing."""

    def __init__(self, subject: Subject, simulate: bool = True) -> None:
        self.subject, self._simulate = subject, simulate

    @property
    def code(self) -> Code:
        """The machine code if there is any, since that is what runs."""
        return self.sass if self.subject.sass else self.ptx

    @property
    def written(self) -> Code:
        """The PTX if there is any, since that is nearest to the source."""
        return self.ptx if self.subject.ptx else self.sass

    @cached_property
    def ptx(self) -> Code:
        flow = self.subject.ptx_flow
        if flow is None:
            raise CannotCheckError(self.subject.code.why_no_sass or "there is no PTX")
        return self._code(flow)

    @cached_property
    def sass(self) -> Code:
        flow = self.subject.sass_flow
        if flow is None:
            why = self.subject.code.why_no_sass
            raise CannotCheckError(why or "only machine code shows it; give a cubin or --assemble")
        return self._code(flow)

    def run_in(self, isa: Isa) -> "Run | None":
        """None unless that listing was simulated."""
        return self.executed.of(isa) if self.simulated else None

    def run_of(self, code: Code) -> "Run":
        if (run := self.executed.of(code.isa)) is None:
            raise CannotCheckError("this listing was not simulated")
        return run

    def footprints(self, code: Code, indices: Sequence[int]) -> "Footprints | None":
        """None unless this listing was simulated."""
        if not (indices and self.run_in(code.isa)):
            return None
        from asmscope.analysis.rules.evidence.footprints import Footprints  # it imports numpy

        return Footprints(self, code, indices)

    def passes(self, code: Code, loop: Loop) -> float:
        """How often a loop goes round each time that it is entered; many, if that is not known."""
        run = self.run_in(code.isa)
        row = next((each for each in run.loops if each.name == loop.name), None) if run else None
        return row.passes / row.entries if row and row.passes and row.entries else ASSUMED_TRIPS

    def source_text(self, code: Code, index: int) -> str | None:
        """An instruction's line, if the build kept its file."""
        lines = self.subject.line_map
        at = lines.ptx_location(index) if code.isa == "ptx" else lines.sass_location(index)
        text = self.subject.kernel.module.sources.get(at.own.file) if at else None
        return "".join(text.split("\n")[at.own.line - 1 : at.own.line]) if at and text else None

    @property
    def simulated_code(self) -> Code:
        """The listing whose counts are closest to the GPU's."""
        return self.ptx if self.executed.closest.isa == "ptx" else self.sass

    @property
    def executed(self) -> "Executed":
        if isinstance(self.simulation, str):
            raise CannotCheckError(self.simulation)
        return self.simulation

    @property
    def simulated(self) -> bool:
        return not isinstance(self.simulation, str)

    @cached_property
    def warps(self) -> int:
        """In the whole grid."""
        launch = self.subject.launch
        return launch.blocks * launch.warps if launch else 1

    @cached_property
    def generation(self) -> int:
        """90 for sm_90a."""
        try:
            return arch_number(self.subject.arch or "")
        except InputError:
            raise CannotCheckError("the architecture is not known") from None

    def _compiler_name(self) -> str | None:
        """As recorded; for a bare file, from the marks that each compiler leaves."""
        module, code = self.subject.kernel.module, self.subject.sass or self.subject.ptx
        if module.build.compiler:
            return module.build.compiler
        head, first = (module.ptx or "")[:400], code.instructions[:40] if code else ()
        if "NVIDIA NVVM" in head or any(x.source and x.source.file.endswith(".cu") for x in first):
            return "cuda"
        cubin, name, ptx = cubin_of(module), self.subject.name, self.subject.ptx
        # CUDA C++ bounds a block; Triton fixes it.
        fixed = cubin and name in cubin and cubin.required_block(name)
        if fixed or (ptx and "reqntid" in ptx.directives):
            return "triton" if "LLVM NVPTX" in head or cubin else None
        return "cuda" if name.startswith("_Z") else None

    @cached_property
    def front_end(self) -> FrontEnd:
        sources = self.subject.kernel.module.sources.values()
        for each in FRONT_ENDS.values():
            marked = rf"@{each.decorator}\b.*\s+def {re.escape(self.subject.name)}\("
            if each.decorator and any(re.search(marked, text) for text in sources):
                return each
        return front_end_named(self._compiler_name())

    @cached_property
    def simulation(self) -> "Executed | str":
        """Or why there is none."""
        if self.subject.entry and not (self.subject.launch and self._simulate):
            return NO_LAUNCH
        from asmscope.analysis.kernel.executed import executed_of  # it imports numpy

        return executed_of(self.subject)

    def _code(self, flow: Flow) -> Code:
        run = self.run_in(flow.function.isa)
        return Code(flow, runs_simulated(run, self.warps) if run else runs_by_depth(flow))
