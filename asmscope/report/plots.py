"""Plots of a `bench` result. Each marker is one measurement; a line only joins its neighbours."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import le
from typing import Any, Literal, NamedTuple

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from asmscope.analysis.timing.bench import BenchResult
from asmscope.analysis.timing.sweeps import Payoff, is_compute_bound, size_of, size_series
from asmscope.analysis.timing.timings import Timing, once_each
from asmscope.core.gpus import Arithmetic, find_gpu
from asmscope.core.grouping import group_by
from asmscope.core.numbers import ratio_text
from asmscope.core.problem import shape_text
from asmscope.core.text import file_name, printable
from asmscope.report.document import Picture, Section
from asmscope.report.roofline import RooflineLayout, lay_out_roofline
from asmscope.report.series import Look, looks_of
from asmscope.report.views.sweeps import series_label
from asmscope.store.timings import Run

Form = Literal["png", "svg"]
_Series = Sequence[Sequence[Timing]]

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 5,
    "text.parse_math": False,  # names come from records, and may hold a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "asmscope",  # the same records give the same file
}
_ROOFS: tuple[Arithmetic, ...] = ("fp32", "tensor-tf32", "tensor-fp16", "tensor-int8")
_TITLE_LETTERS_PER_INCH = 11
_DEEPEST_COLOUR_AT = 8  # times faster or slower


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure


def plot_files(result: BenchResult, form: Form) -> dict[str, bytes]:
    """Each plot's file, by its name."""
    files: dict[str, bytes] = {}
    with rc_context(_STYLE):
        for plot in plots_of(result):
            name = file_name(plot.name)
            name += f"-{len(files)}" if f"{name}.{form}" in files else ""
            files[f"{name}.{form}"] = _saved(plot, form, transparent=False)
    return files


def plot_section(result: BenchResult) -> Section:
    """For the page, whose own charts hold the roofline and what was timed at one shape."""
    with rc_context(_STYLE):
        pictures = [
            Picture(_saved(plot, "svg", transparent=True).decode(), plot.caption)
            for plot in plots_of(result, for_page=True)
        ]
    return Section("Plots", pictures)


def _saved(plot: Plot, form: Form, transparent: bool) -> bytes:
    file = io.BytesIO()
    metadata = {"Date": None} if form == "svg" else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        plot.figure.savefig(file, format=form, dpi=130, transparent=transparent, metadata=metadata)
    return file.getvalue()


def plots_of(result: BenchResult, for_page: bool = False) -> Iterator[Plot]:
    """No plot mixes two runs."""
    looks = looks_of(timing.variant for timing in result.timings)
    # A page's own title says where its one run was timed, and its captions what a plot is of.
    titled = _untitled if for_page and len(result.runs) == 1 else _titled
    for run in result.runs:
        timings = once_each(t for t in result.timings if t.run == run.id and t.median_us)
        verdicts = [verdict for verdict in result.verdicts if verdict.run == run.id]
        prefix = f"{run.id}-" if len(result.runs) > 1 else ""
        for name, where, payoffs in (
            ("heatmap", "on the device", [verdict.device for verdict in verdicts]),
            ("heatmap-end-to-end", "end to end", [verdict.end_to_end for verdict in verdicts]),
        ):
            rows = [(series_label(v), p) for v, p in zip(verdicts, payoffs, strict=True) if p]
            if rows:
                title = f"Best custom kernel's speed-up over PyTorch, {where}"
                yield titled(prefix + name, title, run, _heatmap(rows))
        every_series, title = size_series(timings), "Roofline"
        if len({timing.workload for timing in timings}) > 1:
            timings = [timing for series in every_series for timing in series[-1]]
            title = "Roofline: every variant, at its workload's largest shape"
        if not for_page and not isinstance(layout := _lay_out(timings, run), str):
            yield _titled(f"{prefix}roofline", title, run, _roofline(layout, run, looks))
        for series in every_series:
            if len(series) > 1 or not for_page:
                label, figure = series_label(series[0][0]), _against_size(series, run, looks)
                yield titled(prefix + label.replace(" ", "-"), label, run, figure)


def _untitled(name: str, title: str, run: Run, figure: Figure) -> Plot:
    return Plot(name, f"{title}.", figure)


def _titled(name: str, title: str, run: Run, figure: Figure) -> Plot:
    where = f"{run.gpu}, L2 cache {run.cache}, run {run.id}"
    width = int(_TITLE_LETTERS_PER_INCH * figure.get_figwidth())
    lines = [line for text in (title, where) for line in textwrap.wrap(printable(text), width)]
    figure.suptitle("\n".join(lines), fontsize=10)
    return Plot(name, f"{title}. Measured on {where}.", figure)


class _Panel(NamedTuple):
    title: str
    value: Callable[[Timing], float | None]
    is_time: bool = False
    level: float | None = None  # a line to measure the points against
    level_name: str = ""


def _over_torch(timing: Timing) -> float | None:
    ratios = [rival.speedup.ratio for rival in timing.rivals if not rival.code_hashes]
    return min(ratios, default=None) if timing.code_hashes else None


def _panels(timings: Sequence[Timing], run: Run) -> list[_Panel]:
    empty_us = run.empty_kernel_ns and run.empty_kernel_ns / 1000
    panels = [
        _Panel("Time on the device, µs", lambda t: t.median_us, True, empty_us, "an empty kernel"),
        _Panel("Time end to end, µs", lambda t: t.end_to_end_us, True),
        _Panel("Speed-up over PyTorch, on the device", _over_torch, level=1),
        _Panel("TFLOP/s", lambda t: t.tflops)
        if is_compute_bound(timings[-1])
        else _Panel("Bandwidth, GB/s", lambda t: t.gbps, False, run.copy_gbps, "a large copy"),
    ]
    return [panel for panel in panels if any(map(panel.value, timings))]


def _against_size(series: _Series, run: Run, looks: Mapping[str, Look]) -> Figure:
    timings = [timing for case in series for timing in case]
    names = list(dict.fromkeys(timing.variant for timing in timings))
    shapes = [case[0].shape.values() for case in series]
    # Shapes that differ in more than their size may have the same size, and a line would suggest a
    # trend among them. They stand side by side instead, each under its name.
    growing = len(shapes) > 1 and all(all(map(le, *pair)) for pair in pairwise(shapes))
    line = ":" if growing else "none"
    panels = _panels(timings, run)
    figure = Figure(
        figsize=(max(2.9 * len(panels), 6), 3.5 if growing else 4), layout="constrained"
    )
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    sizes = [float(size_of(case[0]) if growing else at) for at, case in enumerate(series)]
    for axes, panel in zip(grid, panels, strict=True):
        if panel.is_time and axes is not grid[0]:
            axes.sharey(grid[0])
        for name in names:
            own = (next((t for t in case if t.variant == name), None) for case in series)
            values = [(timing and panel.value(timing)) or math.nan for timing in own]
            axes.plot(sizes, values, ls=line, label=printable(name), **_style(looks[name]))
        if panel.level:
            dashes = ":" if panel.is_time else "-." if panel.level_name else "--"
            level: dict[str, Any] = {
                "color": "grey",
                "linewidth": 0.8,
                "zorder": 1,
                "label": panel.level_name,
            }
            axes.axhline(panel.level, linestyle=dashes, **level)
        axes.set(title=panel.title, xlabel=printable(" x ".join(timings[0].shape)))
    for axes, panel in zip(grid, panels, strict=True):
        _scale(axes, log_x=growing, log_y=panel.is_time)
        if not growing:
            named = [shape_text(case[0].shape) for case in series]
            axes.set_xticks(sizes, named, rotation=40, ha="right", rotation_mode="anchor", size=8)
            axes.set_xlim(-0.5, len(series) - 0.5)
    keys = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in grid)
    key = {label: handle for each in keys for handle, label in each}
    columns = int(figure.get_figwidth() / (0.6 + 0.08 * max(map(len, key)))) or 1
    figure.legend(key.values(), key, loc="outside lower center", ncols=columns)
    return figure


def _style(look: Look) -> dict[str, Any]:
    """Hollow markers, so that variants with equal times do not hide one another."""
    return {"color": look.colour, "marker": look.marker, "markerfacecolor": "none"}


def _scale(axes: Axes, log_x: bool, log_y: bool) -> None:
    axes.set_xscale("log" if log_x else "linear")
    if log_y:
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    for axis in [axes.xaxis] * log_x + [axes.yaxis] * log_y:
        low, high = axis.get_view_interval()
        steps = (1.0,) if high > (300 if axis is axes.yaxis else 20) * low else (1.0, 2.0, 5.0)
        axis.set_major_locator(LogLocator(subs=steps, numticks=9))
        axis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.grid()


def _heatmap(rows: Sequence[tuple[str, Payoff]]) -> Figure:
    columns = max(len(payoff.contests) for _, payoff in rows)
    figure = Figure(
        figsize=(max(2.6 + 1.25 * columns, 6), 1.1 + 0.34 * len(rows)), layout="constrained"
    )
    axes = figure.subplots()
    for row, (_, payoff) in enumerate(rows):
        for column, contest in enumerate(payoff.contests):
            gain, is_clear = contest.speedup, contest.answer != "no clear difference"
            depth = max(-1, min(math.log(gain.ratio, _DEEPEST_COLOUR_AT), 1))
            # Even the slightest clear difference has a tint, and the deepest leaves black legible.
            shade = 0.5 + math.copysign(0.05 + 0.25 * abs(depth), depth)
            colour = colormaps["RdBu"](shade) if is_clear else "#eeeeee"
            axes.add_patch(Rectangle((column, row), 0.98, 0.94, facecolor=colour))
            ratio = f"{ratio_text(gain.ratio)}" if is_clear else "no clear difference"
            centre = {"ha": "center", "va": "center"}
            axes.text(column + 0.49, row + 0.3, ratio, centre, size=8)
            axes.text(column + 0.49, row + 0.72, shape_text(contest.shape), centre, size=6.5)
    axes.set(xlim=(0, columns), ylim=(len(rows), 0), xticks=[], frame_on=False)
    axes.set_yticks([row + 0.47 for row in range(len(rows))], [printable(name) for name, _ in rows])
    axes.tick_params(length=0)
    axes.set_xlabel("Shapes, from the smallest. Blue: it pays. Red: it loses.")
    return figure


def _lay_out(timings: Sequence[Timing], run: Run) -> RooflineLayout | str:
    """Records hold no code, so the roofs are the lowest, and any that the points could reach."""
    gpu = find_gpu(run.gpu)
    gb_per_s = run.copy_gbps or (gpu.memory_gb_per_s if gpu else 0)
    reach = 2 * gb_per_s / 1e3 * max((t.flops / t.bytes for t in timings if t.bytes), default=0)
    peaks = {kind: peak for kind in _ROOFS if gpu and (peak := gpu.peak_tflops(kind))}
    highest = max(reach, min(peaks.values(), default=0))
    return lay_out_roofline(timings, gb_per_s, {k: p for k, p in peaks.items() if p <= highest})


def _roofline(layout: RooflineLayout, run: Run, looks: Mapping[str, Look]) -> Figure:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    several = len({point.timing.workload for point in layout.points}) > 1
    groups = group_by(layout.points, lambda p: p.timing.workload if several else p.timing.variant)
    looks = looks_of(groups) if several else looks
    for name, points in groups.items():
        across, up = [point.x for point in points], [point.y for point in points]
        axes.plot(across, up, linestyle="none", label=printable(name), **_style(looks[name]))
    left, right, top, bottom = layout.frame
    line: dict[str, Any] = {"color": "grey", "linewidth": 0.8, "zorder": 1}
    slope = f"{'a large copy' if run.copy_gbps else 'datasheet'}, {layout.bandwidth}"
    axes.plot(layout.slope[::2], layout.slope[1::2], "--", label=slope, **line)
    for (text, ridge, y), label_y in layout.roof_labels():
        axes.plot([left, ridge], [y, y], ":", alpha=0.4, **line)
        axes.plot([ridge, right], [y, y], ":", **line)
        axes.text(left + 3, label_y, f"{text}, datasheet", color="grey", size=8)
    axes.set_xticks(*zip(*layout.x_ticks, strict=True))
    axes.set_yticks(*zip(*layout.y_ticks, strict=True))
    axes.set(xlim=(left, right), xlabel="FLOPs for each byte, as the workload counts them")
    axes.set(ylim=(bottom, top), ylabel="TFLOP/s")
    axes.grid()
    figure.legend(loc="outside right center")
    return figure
