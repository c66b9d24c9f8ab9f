"""The page's charts: timing bars, and a roofline beside them.

Bars start at zero, and only those of one case in one run share a scale. A variant that a case
timed twice is shown at its faster time. PyTorch's code is not read, so it adds points but no roof.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from asmscope.analysis.page_data import Measured
from asmscope.analysis.timing.timings import Timing
from asmscope.core.grouping import group_by
from asmscope.core.numbers import figure
from asmscope.core.problem import settings_text, shape_text
from asmscope.report.roofline import RooflineLayout, lay_out_roofline
from asmscope.report.series import Look, looks_of

_MOST_BARS = 8  # past this many at one shape, each choice of settings is a case of its own


@dataclass(frozen=True)
class Bar:
    """Lengths are percentages of the longest in its case, from zero."""

    label: str
    colour: str
    text: str
    length: float | None = None  # None for a variant that was not timed
    interval: tuple[float, float] | None = None
    interval_text: str = ""


class Case(NamedTuple):
    title: str
    detail: str  # what tells it from the other cases of its shape
    bars: list[Bar]


@dataclass(frozen=True)
class Chart:
    measured: Measured
    cases: list[Case]
    roofline: RooflineLayout | str  # or why there is none
    series: dict[str, Look]


def draw_charts(groups: Sequence[Measured]) -> list[Chart]:
    series = looks_of(timing.variant for group in groups for timing in group.timings)
    return [
        Chart(
            each,
            _cases(each.timings, series),
            lay_out_roofline(each.timings, each.peak_gb_per_s, each.peak_tflops),
            series,
        )
        for each in groups
    ]


def _cases(timings: Sequence[Timing], series: dict[str, Look]) -> list[Case]:
    """Only what one run timed shares a scale. The cases of one shape stand together."""
    crowded = max(Counter((t.workload, *t.shape.items()) for t in timings).values()) > _MOST_BARS
    named = len({timing.workload for timing in timings}) > 1
    found = []
    shapes = group_by(timings, lambda t: f"{t.workload} " * named + shape_text(t.shape))
    for title, of_shape in shapes.items():
        by_settings = group_by(of_shape, lambda t: settings_text(t.changed) * crowded)
        for settings, alike in by_settings.items():
            runs = group_by(alike, lambda timing: timing.run)
            for run, case in runs.items():
                detail = ", ".join(filter(None, (settings, f"run {run}" * (len(runs) > 1))))
                found.append(Case(title, detail, _bars(case, series, crowded)))
    return found


def _bars(case: Sequence[Timing], series: dict[str, Look], bare: bool) -> list[Bar]:
    longest = max(max(each.interval_us or (each.median_us or 0,)) for each in case)

    def length(time: float) -> float:
        return round(100 * time / longest, 2)

    def bar(timing: Timing) -> Bar:
        label = timing.variant if bare else label_of(timing)
        colour, time = series[timing.variant].colour, figure(timing.median_us)
        if not (timing.median_us and time):
            return Bar(label, colour, timing.status)
        if not timing.interval_us:
            return Bar(label, colour, time, length(timing.median_us), None, "no interval")
        low, high = timing.interval_us
        span = "-".join(f"{end:,.0f}" if end >= 999.95 else f"{end:#.4g}" for end in (low, high))
        return Bar(label, colour, time, length(timing.median_us), (length(low), length(high)), span)

    return list(map(bar, case))


def label_of(timing: Timing) -> str:
    return f"{timing.variant} {settings_text(timing.changed)}".strip()
