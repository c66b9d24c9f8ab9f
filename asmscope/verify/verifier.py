"""Puts the checks together for one launch of one kernel."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from asmscope.core.text import listed, plural
from asmscope.flow.structure import Flow
from asmscope.isa.model import Function, Instruction
from asmscope.simulate.trace.recorder import Tracer
from asmscope.verify.cluster import ClusterCheck
from asmscope.verify.global_order import rivals_in
from asmscope.verify.hazards import Findings
from asmscope.verify.needed import MOST_MOMENTS, Need, Needs
from asmscope.verify.races import Footprints
from asmscope.verify.same_values import SameValues
from asmscope.verify.steady import shortened
from asmscope.verify.survey import Survey

# Further kinds of block are replayed until this much is spent: instructions run, and events.
_EFFORT = 150_000
MOST_KINDS = 12


class Verifier:
    """Raises InputError if the launch does not fit. With None, every kind is replayed."""

    def __init__(
        self,
        flow: Flow,
        functions: Iterable[Function],
        tracer: Tracer,
        most_kinds: int | None = MOST_KINDS,
    ) -> None:
        self.tracer, self.findings = tracer, Findings()
        self._kernel = (flow, list(functions), tracer.start.launch)
        self._agreeing: dict[tuple[object, ...], bool] = {}
        self.survey = Survey(*self._kernel, self.findings, tracer.step_limit)
        self.clusters: list[ClusterCheck] = []
        self.kinds_left, self._machine_code_unchecked = 0, False
        self._rivals, self._areas = rivals_in(self.survey), Footprints(tracer.start.launch.warps)
        effort = 0
        for block in self.survey.kinds:
            if any(block in each.trace.blocks for each in self.clusters):
                continue
            if most_kinds and (effort > _EFFORT or len(self.clusters) == most_kinds):
                self.kinds_left += 1
                continue
            cluster = ClusterCheck(tracer.trace(block), self._areas, self._rivals)
            self.clusters.append(cluster)
            self._check(cluster, self.findings, ())
            for assumption in cluster.trace.assumptions:
                self.findings.doubt(None, assumption)
            effort = tracer.steps + sum(each.moments for each in self.clusters) * 4
        self._note_missing_fence(flow.function)

    def _check(
        self, cluster: ClusterCheck, findings: Findings, without: Collection[Instruction]
    ) -> None:
        def enough() -> bool:
            self._settle_double_writes(findings, cluster.trace.blocks[0])
            return bool(without) and not findings.hazards.keys() <= self.findings.hazards.keys()

        cluster.run(findings, without, enough if without else bool)
        enough()

    def _settle_double_writes(self, findings: Findings, block: int) -> None:
        pending, findings.double_writes = findings.double_writes, {}
        # Runs that lie whole passes apart are a race even between equal formulas.
        new = {
            key: each
            for key, each in pending.items()
            if key not in self._agreeing and len({x.pass_number for x in each.parties}) == 1
        }
        stores = {party.instruction for each in new.values() for party in each.parties}
        values = SameValues(*self._kernel, stores, block, self.tracer.step_limit) if new else None
        for key, hazard in pending.items():
            pair = [each.instruction for each in hazard.parties]
            if values and key in new:
                self._agreeing[key] = values.agree(*pair)
            if self._agreeing.get(key) and len({x.pass_number for x in hazard.parties}) == 1:
                findings.note("same-value", *pair)
            else:
                findings.add(hazard)

    def check_machine_code(self, tracer: Tracer | None) -> None:
        """ptxas chooses a wgmma's real registers, so it can add a hazard that the PTX lacks."""
        if any(each.kind == "mma-registers" for each in self.findings.hazards.values()):
            return
        self._machine_code_unchecked = True
        if tracer:
            longest = max(self.clusters, key=lambda each: each.moments).trace
            trace = tracer.trace(longest.blocks[0])
            check = ClusterCheck(trace, Footprints(trace.warps_per_block), {}, memory=False)
            log = check.run(self.findings)
            self._machine_code_unchecked = log.cut_short or bool(log.faults)

    def _note_missing_fence(self, function: Function) -> None:
        mmas = [each for each in function.instructions if "tcgen05.mma" in each.classes]
        if mmas and not function.count("tcgen05.fence"):
            self.findings.note("tcgen05-without-fence", mmas[0])

    def needs(
        self,
        instructions: Sequence[Instruction],
        most_moments: int = MOST_MOMENTS,
        jointly: bool = True,
    ) -> list[Need]:
        def attempt(cluster: ClusterCheck, without: Collection[Instruction]) -> Findings:
            self._check(cluster, findings := Findings(), without)
            return findings

        asked = Needs(self.findings, attempt, most_moments, jointly)
        needs = asked.of(instructions, self._short, not self.kinds_left)
        return [each if self._short == self.clusters else _without_passes(each) for each in needs]

    @cached_property
    def _short(self) -> list[ClusterCheck]:
        """The clusters, with fewer passes of their steady loops where that changes nothing."""
        found = []
        for cluster in self.clusters:
            if (trace := shortened(cluster.trace)) and not self.findings.hazards:
                short = ClusterCheck(trace, self._areas, self._rivals)
                self._check(short, findings := Findings(), ())
                alike = (
                    not findings.hazards and findings.doubts.keys() <= self.findings.doubts.keys()
                )
                cluster = short if alike else cluster
                self.findings.unordered |= findings.unordered
            found.append(cluster)
        return found

    @property
    def sync(self) -> list[Instruction]:
        """Every barrier, wait, fence, arrival and commit, in the kernel and in what it calls."""
        functions = (each.function for each in self.tracer.program.routines.values())
        return [
            each for function in functions for each in function.instructions if each.effects.sync
        ]

    @property
    def not_checked(self) -> list[str]:
        blocks, replayed = (
            self.tracer.start.launch.blocks,
            sum(len(x.trace.blocks) for x in self.clusters),
        )
        found = ["races in global memory"]
        if replayed < blocks:
            others = f", with {plural(self.kinds_left, 'more kind')} among them" * bool(
                self.kinds_left
            )
            found.append(f"synchronisation in {plural(blocks - replayed, 'other block')}{others}")
        if self.survey.blocks < blocks:
            found.append(
                f"global addresses in {plural(blocks - self.survey.blocks, 'inner block')}"
            )
        used = {each for buffers in self.survey.buffers_of.values() for each in buffers}
        if endless := [
            each.name for each in sorted(used, key=lambda x: x.base) if each.size is None
        ]:
            found.append(f"the end of {listed(endless)}, since the launch gives no size")
        code = [each.function for each in self.tracer.program.routines.values()]
        if any(each.count("local-load") for each in code):
            found.append("the bounds of local arrays")
        if any(each.count("setmaxnreg") for each in code) and not self.tracer.registers:
            found.append("setmaxnreg, since the registers that a thread starts with are not known")
        return found + ["wgmma's registers in the machine code"] * self._machine_code_unchecked


def _without_passes(need: Need) -> Need:
    """Those of a shortened trace are not the launch's."""
    if need.hazard is None:
        return need
    parties = tuple(each._replace(trace=None) for each in need.hazard.parties)
    return need._replace(hazard=need.hazard._replace(parties=parties))
