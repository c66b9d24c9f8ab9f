"""Whether a kernel's launch is free of hazards, and which of its sync is needed."""

from collections.abc import Sequence

from asmscope.analysis.kernel.window import Window
from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.replayed import Replayed, replayed_of
from asmscope.analysis.sync.results import Correctness, Remark, Status, SyncOperation, unchecked
from asmscope.core.errors import InputError
from asmscope.core.grouping import group_by
from asmscope.isa.model import Instruction
from asmscope.verify.hazards import Departure
from asmscope.verify.needed import MOST_MOMENTS
from asmscope.verify.verifier import MOST_KINDS, Verifier

_QUICK_KINDS = 2  # of block, in a report that nobody asked to wait for
_MOMENTS_FOR_A_WINDOW = 150_000  # a few seconds; `verify` itself takes longer
_MOST_IN_WINDOW = 24
_NO_PTX = "there is no PTX"

NOTES: dict[Departure, str] = {
    "copy-without-fence": "An MMA or a bulk copy reads what cp.async wrote, with no proxy fence.",
    "overwrite-without-fence": "A bulk copy overwrites what threads used, with no proxy fence.",
    "warpgroup-wait": "A bulk copy overwrites a wgmma's operand once only some of its four warps "
    "have waited for it.",
    "load-without-wait": "A tcgen05.ld has no wait; the use of its result stands in for one.",
    "tcgen05-in-order": "Two tcgen05 operations of one thread rely on running in order, though "
    "the manual does not list them as a pipeline.",
    "tcgen05-without-fence": "Threads hand tcgen05 work to one another with no tcgen05.fence.",
    "late-register-write": "A wgmma's registers are written after its wgmma.fence; ptxas moves it.",
    "converged-lanes": "Lanes share memory through ldmatrix or stmatrix, with no __syncwarp.",
    "same-value": "Several warps store one value to one place.",
    "mbarrier-not-invalidated": "An mbarrier's memory is used again with no mbarrier.inval.",
}


class Checked:
    def __init__(self, replayed: Replayed, most_kinds: int | None) -> None:
        self._replayed = replayed
        self._verifier = Verifier(replayed.flow, replayed.functions, replayed.tracer, most_kinds)
        for each in self._verifier.clusters:
            if 0 in each.trace.blocks:
                replayed.first_trace = each.trace
        if any(each.has_wgmma for each in self._verifier.clusters):
            self._verifier.check_machine_code(replayed.machine_code_tracer())
        self.correctness = self._correctness()

    def _correctness(self) -> Correctness:
        findings, subject = self._verifier.findings, self._replayed.subject
        doubts = group_by(findings.doubts, findings.doubts.__getitem__)
        unknown = [
            Remark(kind="unknown", text=text, lines=_lines(at)) for text, at in doubts.items()
        ]
        unknown += [
            Remark(kind="unread", text=f"not read: {each}") for each in subject.unparsed[:1]
        ]
        status: Status = "hazard" if findings.hazards else "incomplete" if unknown else "clean"
        return Correctness(
            status=status,
            hazards=tuple(map(self._replayed.described, findings.hazards.values())),
            unknown=tuple(unknown),
            notes=tuple(
                Remark(kind=kind, text=NOTES[kind], lines=_lines(at))
                for kind, at in findings.notes.items()
            ),
            not_checked=tuple(self._verifier.not_checked),
            blocks_replayed=tuple(x for each in self._verifier.clusters for x in each.trace.blocks),
        )

    def needs(
        self,
        instructions: Sequence[Instruction] | None = None,
        most_moments: int = MOST_MOMENTS,
        jointly: bool = True,
    ) -> tuple[tuple[SyncOperation, ...], tuple[int, ...]]:
        """For these, or for all its sync: each one's need, and the lines that can go together."""
        asked = self._verifier.sync if instructions is None else instructions
        # Barriers in loops cost most, so they get the first claim to be removable.
        ranked = sorted(asked, key=lambda each: -self._replayed.depth_of(each))
        needs = dict(zip(ranked, self._verifier.needs(ranked, most_moments, jointly), strict=True))
        operations = []
        for each in asked:
            need, source = needs[each], self._replayed.source_of(each)
            note = f", but a note does: {NOTES[need.departure]}" if need.departure else ""
            operations.append(
                SyncOperation(
                    line=each.span.line,
                    opcode=each.opcode,
                    source_file=source and source.file,
                    source_line=source and source.line,
                    needed=need.needed,
                    reason=need.reason + note,
                    note=need.departure,
                    hazard=need.hazard and self._replayed.described(need.hazard),
                )
            )
        return tuple(operations), _lines([each for each in asked if needs[each].removable])


def _lines(instructions: Sequence[Instruction | None]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(each.span.line for each in instructions if each))


def checked_of(subject: Subject) -> Checked | str:
    """A quick check, made once for each Subject; or why there is none."""
    kept: dict[str, Checked | str] = vars(subject)
    if "checked" not in kept:
        replayed = replayed_of(subject) if subject.ptx else _NO_PTX
        kept["checked"] = replayed if isinstance(replayed, str) else Checked(replayed, _QUICK_KINDS)
    return kept["checked"]


def correctness_of(subject: Subject) -> Correctness:
    checked = checked_of(subject)
    return unchecked(checked) if isinstance(checked, str) else checked.correctness


def thorough_correctness(subject: Subject) -> Correctness:
    """With the limits of `verify` itself."""
    if subject.ptx is None:
        return unchecked(_NO_PTX)
    try:
        return Checked(Replayed(subject), MOST_KINDS).correctness
    except InputError as error:
        return unchecked(str(error))


def with_needs(window: Window, subject: Subject) -> Window:
    """Says of each of the window's operations whether it is needed."""
    checked = checked_of(subject) if window.flow and window.isa == "ptx" else ""
    if isinstance(checked, str) or not (subject.ptx and window.flow):
        return window
    indices = list(dict.fromkeys(each.index for each in window.flow))[:_MOST_IN_WINDOW]
    asked = [subject.ptx.instructions[each] for each in indices]
    operations, _ = checked.needs(asked, _MOMENTS_FOR_A_WINDOW, jointly=False)
    # What only the manual asks for is not shown as spare.
    needed = {i: each.needed for i, each in zip(indices, operations, strict=True) if not each.note}
    flow = (each.model_copy(update={"needed": needed.get(each.index)}) for each in window.flow)
    return window.model_copy(update={"flow": tuple(flow)})
