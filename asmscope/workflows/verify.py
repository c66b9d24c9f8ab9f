"""Verifies each kernel of an input whose launch is known."""

from typing import Any

from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.correctness import Checked
from asmscope.analysis.sync.replayed import Replayed
from asmscope.analysis.sync.results import Verification, VerifiedKernel, unchecked
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.simulate.launch import STEP_LIMIT
from asmscope.verify.verifier import MOST_KINDS
from asmscope.workflows.each_launch import for_each_launch


def verify(
    input: str,
    selection: Selection,
    needed: bool = True,
    every_kind: bool = False,
    step_limit: int | None = None,
    progress: Progress = silent,
) -> Verification:
    """Raises InputError if no kernel has a launch that fits it."""

    def verified(subject: Subject) -> VerifiedKernel:
        problem = subject.kernel.problem
        about: dict[str, Any] = {
            "name": subject.name,
            "label": subject.label,
            "variant": subject.kernel.variant,
            "shape": problem.shape_label if problem else None,
            "arch": subject.arch,
        }
        if subject.launch and (subject.ptx is None or subject.ptx.unparsed):
            reason = f"not read: {subject.ptx.unparsed[0]}" if subject.ptx else "there is no PTX"
            return VerifiedKernel(**about, **dict(unchecked(reason, "incomplete")))
        checked = Checked(
            Replayed(subject, step_limit or STEP_LIMIT), None if every_kind else MOST_KINDS
        )
        sync, removable = checked.needs() if needed else ((), ())
        return VerifiedKernel(**about, **dict(checked.correctness), sync=sync, removable=removable)

    kernels, failures = for_each_launch(input, selection, verified, progress, parallel=True)
    return Verification(kernels=tuple(kernels), failures=failures)
