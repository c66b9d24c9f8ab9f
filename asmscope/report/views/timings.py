"""Stored timings, to stand beside a comparison of code.

Measured on NVIDIA H100 80GB HBM3, L2 cache flushed
  M x K x N       triton µs  cutile µs  torch µs  cutile over triton
  512x512x512          17.2       10.3      14.3   1.67x (1.64-1.71)
"""

from collections.abc import Mapping, Sequence

from asmscope.analysis.diff.gaps import experiments_between, what_closes_the_gap
from asmscope.analysis.diff.timing_changes import rival_like
from asmscope.analysis.kernel.summary import TimedCode
from asmscope.analysis.timing.timings import Pairing, Timing
from asmscope.core.numbers import figure
from asmscope.core.problem import shape_text
from asmscope.core.text import plural
from asmscope.report.document import Block, Cell, Code, Section, Table, Text
from asmscope.report.views.experiments import experiment_sections
from asmscope.report.views.timing_cells import speedup_text, unchecked_alerts
from asmscope.store.timings import TIMEABLE

# The timings of one case, by the column that each stands in.
_ByColumn = dict[str, Timing]


def timing_sections(pairings: Mapping[str, Pairing], experiments: bool = True) -> list[Section]:
    """For kernels that are shown side by side, keyed by their columns' titles."""
    tables: dict[tuple[str, str], dict[object, _ByColumn]] = {}
    for title, pairing in pairings.items():
        for timing in _without_fitted_sizes(pairing):
            rows = tables.setdefault((timing.gpu, timing.cache), {})
            case: tuple[object, ...] = timing.case_in_run
            while title in rows.get(case, ()):  # the same code on other tensors
                case = (*case, None)
            rows.setdefault(case, {})[title] = timing
    sections = [
        Section(f"Measured on {gpu}, L2 cache {cache}", _measured(list(rows.values())))
        for (gpu, cache), rows in tables.items()
    ]
    found = {entry.run: entry for pairing in pairings.values() for entry in pairing.experiments}
    for entry in found.values() if experiments else ():
        sections += experiment_sections(entry, largest_only=True)
    return [*sections, Section("Timings", _missing(pairings))]


def gap_sentences(codes: Sequence[TimedCode]) -> list[Text]:
    """What timed experiments did to the gap between two rivals, if any did."""
    said = map(what_closes_the_gap, experiments_between(codes) if len(codes) == 2 else ())
    return [Text(each, "strong") for each in said if each][:1]


def _without_fitted_sizes(pairing: Pairing) -> list[Timing]:
    """Where a line was fitted to several sizes, the line stands for all but the largest."""
    fitted = [
        (entry.run, {**fit.shape, fit.dimension: size})
        for entry in pairing.experiments
        for fit in entry.fits
        for size in fit.sizes[:-1]
        if entry.trials
    ]
    return [timing for timing in pairing.timings if (timing.run, timing.shape) not in fitted]


def _measured(rows: Sequence[_ByColumn]) -> list[Block]:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    timings = [timing for row in rows for timing in row.values()]
    baselines = list(
        dict.fromkeys(r.variant for t in timings for r in t.rivals if not r.code_hashes)
    )
    header = [" x ".join(timings[0].shape), *(f"{title} µs" for title in (*titles, *baselines))]
    # Two launches of one variant share their time.
    compared = len(titles) == 2 and not any(
        row.get(titles[0]) == row.get(titles[1]) for row in rows
    )
    if compared:
        header.append(f"{titles[1]} over {titles[0]}")
    latest = {title: [row[title] for row in rows if title in row] for title in titles}
    body = []
    for row in rows:
        rivals = {r.variant: r.median_us for timing in row.values() for r in timing.rivals}
        cells: list[Cell] = [shape_text(next(iter(row.values())).shape)]
        cells += [_time(row[x]) if x in row else _as_rival(row, latest[x]) for x in titles]
        cells += [figure(rivals.get(name)) for name in baselines]
        body.append([*cells, _speedup(row, titles)] if compared else cells)
    blocks: list[Block] = [Table(header, body), *unchecked_alerts(t.status for t in timings)]
    if slowed := [shape_text(t.shape) for t in timings if t.clocks and t.clocks.throttled]:
        blocks.append(Text(f"The GPU throttled at {', '.join(dict.fromkeys(slowed))}.", "warning"))
    if len({timing.run for timing in timings}) > 1:
        blocks.append(Text("The rows are from several runs; compare only within a row.", "faint"))
    if launches := {len(t.code_hashes) for t in timings if len(t.code_hashes) > 1}:
        blocks.append(Text(f"Times are of a whole variant: {max(launches)} launches.", "faint"))
    return blocks


def _as_rival(row: _ByColumn, own: Sequence[Timing]) -> Cell:
    """Code that was timed again later has a row of its own, and was in this row's run too."""
    rivals = (rival_like(x, y) for x in row.values() for y in own if x.shape == y.shape)
    return next((figure(rival.median_us) for rival in rivals if rival), None)


def _time(timing: Timing) -> Cell:
    if timing.status not in TIMEABLE:
        return Text(timing.status, "bad")
    return figure(timing.median_us)


def _speedup(row: _ByColumn, titles: Sequence[str]) -> Cell:
    if len(row) < len(titles):
        return None
    first, second = (row[title] for title in titles)
    rivals = (rival for rival in second.rivals if rival.code_hashes == first.code_hashes)
    return next((speedup_text(rival.speedup) for rival in rivals), None)


def _missing(pairings: Mapping[str, Pairing]) -> list[Block]:
    blocks: list[Block] = [
        Text(
            f"{title}: stale. Its {plural(pairing.stale, 'stored timing')} came from other code or"
            " another launch, and none is used.",
            "warning",
        )
        for title, pairing in pairings.items()
        if pairing.stale
    ]
    runs = {title: each.stale_run for title, each in pairings.items() if each.stale_run}
    if runs:
        built = " and ".join(dict.fromkeys(c for run in runs.values() for c in run.compilers))
        blocks.append(Text(f"They belong to {built or 'an unknown compiler'}. To see them:"))
        blocks.append(Code(list(dict.fromkeys(run.command for run in runs.values()))))
    commands = list(dict.fromkeys(p.command for p in pairings.values() if p.command))
    if commands:
        blocks += [Text("To time this code, on a GPU of its architecture:"), Code(commands)]
    return blocks
