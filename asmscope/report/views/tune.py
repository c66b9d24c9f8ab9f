"""The report of `tune`: which settings were tried, and which were fastest.

gemm_exp:tuned at 2048x2048x2048, on NVIDIA H200
  Builds: 49; spilling in a loop: 3; unable to launch: 14.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping

from asmscope.analysis.timing.tuning import Candidate, Search, Tuning
from asmscope.core.numbers import figure, percent
from asmscope.core.problem import Setting, settings_text, shape_text
from asmscope.report.document import Block, Bullets, Cell, Code, Document, Section, Table, Text
from asmscope.report.views.diff import pair_details
from asmscope.report.views.timing_cells import speedup_text, unchecked_alerts
from asmscope.store.timings import TIMEABLE

_MOST_ROWS = 6
_PRUNED = {
    "cannot-launch": "unable to launch",
    "same-code": "with another's code",
    "spills": "spilling in a loop",
    "estimated-slower": "estimated to be slower",
}


def document(tuning: Tuning, everything: bool = False) -> Document:
    sections = []
    for search in tuning.searches:
        title = f"{search.workload}:{search.variant} at {shape_text(search.shape)}"
        if len(tuning.searches) > 1 and (settings := search.candidates[0].settings):
            title += f", from {settings_text(settings)}"
        where = f", on {search.gpu}" if search.gpu else ""
        sections.append(
            Section(
                title + where,
                [
                    *_results(search, everything),
                    *_ranking(search, tuning.estimated_for, everything),
                ],
            )
        )
        if everything or len(tuning.searches) == 1:
            for pair in search.changes:  # with no opening answer: a pair lacks the times above
                sections += pair_details(f"{pair.a}, start to winner", pair, everything)
    sections.append(Section("Did not build", [Bullets(tuning.failures)]))
    saved: list[Block] = [Text(f"The grid and its records are in {tuning.dump}.")]
    if tuning.not_timed and any(search.state == "unfinished" for search in tuning.searches):
        saved.append(
            Text(f"Nothing was timed here: {tuning.not_timed}. Where there is a GPU:", "warning")
        )
        saved.append(Code([shlex.join(["asmscope", "tune", tuning.dump])]))
    return Document("Tuning", [*sections, Section("", saved)])


def _results(search: Search, everything: bool) -> Iterator[Block]:
    start, *others = search.candidates
    if search.state == "no-start":
        yield Text(f"The start cannot be timed: {start.reason}. Pick another with --set.", "bad")
    elif search.winner == start:
        yield Text("No build was clearly faster than the start.", "strong")
    elif search.winner and search.winner.final_speedup:
        gain = speedup_text(search.winner.final_speedup).text
        yield Text(f"Winner, {gain} as fast: {_named(search.winner.settings)}", "good")
    yield from unchecked_alerts(each.status for each in search.candidates)
    pruned = Counter(each.pruned for each in search.candidates if each.pruned)
    tally = "".join(f"; {_PRUNED[why]}: {count}" for why, count in pruned.items())
    yield Text(f"Builds: {len(search.candidates):,}{tally}.")
    if (saving := search.saving) and saving.pruned_us:
        lost = "It would lose the winner." if saving.loses_winner else "It keeps the winner."
        share = percent(saving.pruned_us / saving.whole_grid_us)
        yield Text(f"Pruning saves {share} of the time that the grid's kernels take. {lost}")
    most = None if everything else _MOST_ROWS
    if start.screened_us:
        timed = [each for each in others if each.screened_us][:most]
        header = ["Settings", "screened µs", "final µs", "over the start"]
        yield Table(header, [_row(each, each is start) for each in (start, *timed)])
    failed = [each for each in others if each.status not in (None, *TIMEABLE)]
    left_out = [each for each in others if each.pruned and each not in failed]
    if rows := [[_named(each.settings), _why(each)] for each in (*failed, *left_out[:most])]:
        yield Table(["Left out", "why"], rows, "ll")
    if len(rows) < len(failed) + len(left_out):
        yield Text("--all gives the reason for each of the others.", "faint")


def _ranking(search: Search, gpu: str | None, everything: bool) -> Iterator[Block]:
    """Only until something has been measured."""
    start = search.candidates[0]
    known = [x for x in search.candidates if x.estimated_us and x.same_code_as is None]
    if start.screened_us or not known:
        return
    ranked = enumerate(sorted(known, key=lambda each: each.estimated_us or 0), 1)
    rows: list[list[Cell]] = [
        [rank, _named(each.settings) + " (start)" * (each is start), figure(each.estimated_us)]
        for rank, each in ranked
        if everything or rank <= _MOST_ROWS or each is start
    ]
    yield Table(["Rank", "Settings", f"estimated µs on the {gpu}"], rows, "rlr")


def _named(settings: Mapping[str, Setting]) -> str:
    return settings_text(settings) or "the defaults"


def _row(candidate: Candidate, is_start: bool) -> list[Cell]:
    gain = None if is_start else candidate.final_speedup
    name = _named(candidate.settings) + " (start)" * is_start
    times = figure(candidate.screened_us), figure(candidate.final_us)
    return [name, *times, speedup_text(gain) if gain else ""]


def _why(candidate: Candidate) -> Cell:
    if candidate.same_code_as is not None:
        return f"the same code as {_named(candidate.same_code_as)}"
    if candidate.status not in (None, *TIMEABLE):
        return Text(f"{candidate.status}: {candidate.reason}", "bad")
    return candidate.reason
