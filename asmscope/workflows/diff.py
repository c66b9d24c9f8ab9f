"""Builds or reads two inputs, pairs their kernels, and compares each pair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from asmscope.analysis.diff.comparison import Comparison, Pair, compare
from asmscope.analysis.diff.pairing import Side, pair_up
from asmscope.analysis.estimates.outlook import outlook_of
from asmscope.analysis.kernel.summary import KernelSummary, summarise
from asmscope.analysis.subject import Subject
from asmscope.analysis.timing.timings import pair_timings
from asmscope.core.errors import InputError
from asmscope.core.problem import Setting
from asmscope.core.progress import Progress, silent
from asmscope.core.selection import Selection
from asmscope.sources.files import STANDARD_INPUT
from asmscope.store.timings import TimingStore
from asmscope.workflows.apart import each_apart
from asmscope.workflows.bench_advice import bench_advice_for
from asmscope.workflows.inputs import load, subjects_in
from asmscope.workflows.picking import NoMatchError

_MOST_ESTIMATED = 3  # pairs; each takes about two seconds


def diff(
    a: str,
    b: str,
    selection: Selection,
    settings_of_b: Mapping[str, Setting] | None = None,
    listing: bool = False,
    progress: Progress = silent,
) -> tuple[Comparison, Sequence[tuple[Subject, Subject]]]:
    """The result, and the pairs that it describes. `settings_of_b` change B's build only."""
    if a == b == STANDARD_INPUT:
        raise InputError("standard input can stand for only one of the two inputs")
    for_b = replace(selection, settings={**selection.settings, **(settings_of_b or {})})
    sides: list[Side] = []
    failures: list[str] = []
    for input, chosen, beside in (
        (a, selection, [a, b]),
        (b, for_b, [] if settings_of_b else [a, b]),
    ):
        try:
            bundle = load(input, chosen, progress, beside)
            sides.append(Side(input, subjects_in(bundle, chosen, input, failures)))
            failures += bundle.failures
        except NoMatchError:
            # A kernel that only one side has is a difference; one that neither has is a mistake.
            if not selection.kernel or any(not side.subjects for side in sides):
                raise
            sides.append(Side(input, ()))
    found = pair_up(*sides)
    # A kernel that only one side has may be the one that is cut short.
    failures += (
        str(s.unparsed[0]) for s in (*found.only_a, *found.only_b) if s.code.cut and s.unparsed
    )
    store = TimingStore.everywhere([a, b])

    def summary(subject: Subject, source: str) -> KernelSummary:
        return summarise(subject, pair_timings(subject, store, source) if subject.entry else None)

    def compared(done: int) -> Pair:
        if len(found.pairs) > 8:
            progress("comparing", done, len(found.pairs))
        x, y = found.pairs[done]
        summaries = summary(x, a), summary(y, b)
        return compare(x, y, summaries, listing, store, bench_advice_for([a, b], summaries))

    pairs = each_apart(
        range(len(found.pairs)), compared, lambda at: found.pairs[at][1].place, failures
    )
    changed = [at for at, pair in pairs.items() if pair.may_differ_in_time]
    for at in changed if len(changed) <= _MOST_ESTIMATED else ():
        outlook, ranked = outlook_of(found.pairs[at], pairs[at].kernels, "AB")
        pairs[at] = pairs[at].model_copy(update={"estimated": outlook, "kernels": tuple(ranked)})
    titles_a, titles_b = (side.distinct().titles() for side in sides)
    comparison = Comparison(
        inputs=(a, b),
        pairs=tuple(pairs.values()),
        only_a=tuple(titles_a[each] for each in found.only_a),
        only_b=tuple(titles_b[each] for each in found.only_b),
        ambiguous=tuple(found.ambiguous),
        failures=(*failures, *store.problems),
    )
    return comparison, [found.pairs[at] for at in pairs]
