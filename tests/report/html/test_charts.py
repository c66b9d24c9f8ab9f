from itertools import pairwise
from math import log10

import pytest
from timing_records import record, run

from asmscope.analysis.page_data import Measured, measured
from asmscope.analysis.timing.bench import bench_result
from asmscope.analysis.timing.timings import summarise_records
from asmscope.report.html.charts import draw_charts
from asmscope.report.plots import plots_of


def chart(*records, peaks=None):
    timings = tuple(summarise_records(records))
    return draw_charts([Measured("GPU", "flushed", None, timings, 1000, peaks or {})])[0]


def test_bars_start_at_zero_and_hold_their_intervals():
    ((*_, (slow, fast, wrong, lone)),) = chart(
        record("slow", 200),
        record("fast", 50),
        record("wrong", status="wrong", samples_ns=[]),
        record("lone", samples_ns=[100_000]),
    ).cases
    assert slow.length / fast.length == pytest.approx(4, rel=1e-3)
    assert slow.interval[0] < slow.length < slow.interval[1] == 100
    assert (wrong.length, wrong.text) == (None, "wrong")
    assert (lone.interval, lone.interval_text) == (None, "no interval")


def test_two_runs_do_not_share_a_scale():
    cases = chart(record(run=run("a")), record("cutile", run=run("b"))).cases
    assert [case[:2] for case in cases] == [("64x64x64", "run a"), ("64x64x64", "run b")]


def test_a_baseline_that_was_timed_twice_is_drawn_once_unless_it_failed():
    twice = [
        record("torch", 30),
        record("triton"),
        record("torch", 20),
        record("torch", status="wrong"),
    ]
    ((*_, bars),) = draw_charts(measured(summarise_records(twice), []))[0].cases
    assert [(bar.label, bar.text) for bar in bars] == [
        ("torch", "20.0"),
        ("triton", "100"),
        ("torch", "wrong"),
    ]


def test_a_variant_has_one_colour_in_the_bars_and_in_every_plot():
    records = [
        record(variant, shape={"N": size}, changed=changed)
        for changed, variants in (({}, ("zeta", "alpha", "torch")), ({"exp": False}, ("zeta",)))
        for size in (64, 128)
        for variant in variants
    ]
    bars = {(bar.label.split()[0], bar.colour) for x in chart(*records).cases for bar in x.bars}
    lines = (x for plot in plots_of(bench_result(records)) for x in plot.figure.axes[0].lines)
    plotted = {(x.get_label(), x.get_color()) for x in lines if x.get_label() in dict(bars)}
    assert plotted == bars and len({colour for _, colour in bars}) == 3


def test_the_labels_of_close_roofs_do_not_cover_one_another():
    plot = chart(record(), peaks={"fp32": 50, "fp64": 48, "tensor-tf32": 52}).roofline
    assert all(b - a >= 12 for a, b in pairwise(y for _, y in plot.roof_labels()))


def value_at(position, ticks):
    (start, first), (end, last) = ((at, log10(float(t.replace(",", "")))) for at, t in ticks[:2])
    return 10 ** (first + (position - start) / (end - start) * (last - first))


def test_the_roofline_reads_back_from_its_ticks():
    wrong = record("wrong", status="wrong", samples_ns=[])
    plot = chart(record(us=100), wrong, peaks={"fp32": 50}).roofline
    (point,), (roof,) = plot.points, plot.roofs
    # 2 GFLOP and 100 MB in 100 µs, under 50 TFLOP/s and 1 TB/s.
    across = [value_at(x, plot.x_ticks) for x in (point.x, roof.ridge)]
    up = [value_at(y, plot.y_ticks) for y in (point.y, roof.y)]
    assert [*across, *up] == pytest.approx([20, 50, 20, 50], rel=0.01)
    assert plot.slope[2:] == (roof.ridge, roof.y)


def test_with_no_flops_or_no_known_gpu_there_is_a_reason_and_no_roofline():
    assert "FLOPs" in chart(record(flops=0)).roofline
    unknown = measured(summarise_records([record(run=run(gpu="Pretend"))]), [])
    assert "peaks are not known" in draw_charts(unknown)[0].roofline
