"""Does one job for each kernel of an input whose launch is known."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from asmscope.analysis.subject import Subject
from asmscope.core.errors import InputError
from asmscope.core.progress import Progress
from asmscope.core.selection import Selection
from asmscope.workflows.apart import each_apart
from asmscope.workflows.inputs import subjects

T = TypeVar("T")
_MOST_SHARING = 4  # functions to a module


def are_worth_workers(found: Sequence[Subject]) -> bool:
    """Launches take long to run. Each worker reads a module for itself, so a library has none."""
    modules = {each.code for each in found}
    launched = sum(each.kernel.launch is not None for each in found)
    return launched > 1 and len(found) <= _MOST_SHARING * len(modules)


def for_each_launch(
    input: str,
    selection: Selection,
    job: Callable[[Subject], T],
    progress: Progress,
    parallel: bool = False,
) -> tuple[list[T], tuple[str, ...]]:
    """The results, and a line for each failure. Raises InputError if there is no result at all."""
    found, failures = subjects([input], selection, progress)
    entries = [subject for subject in found if subject.entry]
    # A launch file names one kernel of a module that may hold many.
    wanted = [subject for subject in entries if subject.launch] or entries or found

    def run(subject: Subject) -> T | str:
        try:
            return job(subject)
        except InputError as error:
            missed = (
                note for note in subject.kernel.module.notes if note.startswith("passed over")
            )
            return "; ".join((f"{subject.label}: {subject.name}: {error}", *missed))

    parallel = parallel and are_worth_workers(wanted)
    done = each_apart(wanted, run, lambda subject: subject.place, failures, parallel).values()
    results, refusals = (
        [x for x in done if not isinstance(x, str)],
        [x for x in done if isinstance(x, str)],
    )
    if not results:
        raise InputError(next(iter(refusals + failures), f"{input}: it holds no kernel"))
    return results, (*failures, *refusals)
