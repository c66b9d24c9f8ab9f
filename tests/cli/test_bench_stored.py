import csv
import json
import math
from xml.etree import ElementTree

import pytest
from timing_records import record, run

from asmscope.analysis.timing.bench import bench_result
from asmscope.build.workloads import load_workload
from asmscope.report.markdown import to_markdown
from asmscope.report.plots import plots_of
from asmscope.report.views.bench import bench_document
from asmscope.store.timings import append_record, shipped_dumps
from asmscope.workflows.bench import Cases, read_cases

TIMES = {64: (4, 5), 512: (20, 40), 4096: (100, 400)}


def sweep(of, **fields):
    return [
        record(variant, us, run=of, shape={"N": size}, **{"workload": "mine"} | fields)
        for size, pair in TIMES.items()
        for variant, us in zip(("k", "torch"), pair, strict=True)
    ]


@pytest.fixture
def dump(tmp_path):
    for each in (
        *sweep(run("a", gpu="Old")),
        *sweep(run("b")),
        *sweep(run("b"), changed={"exp": False}),
    ):
        append_record(each, tmp_path / "dump")
    return tmp_path / "dump"


def test_it_shows_the_latest_run_and_says_which(cli, dump):
    shown = cli("bench", dump, "--stored")
    assert shown.status == 0
    assert shown.out.startswith("Stored records, measured on NVIDIA H200")
    assert "Shown: run b" in shown.out and "--run-id: a." in shown.out
    assert "pays throughout" in shown.out
    older = json.loads(cli("bench", dump, dump, "--stored", "--run-id", "a", "--json").out)
    assert [timing["gpu"] for timing in older["timings"]] == ["Old"] * 6
    assert (older["stored"], older["other_runs"]) == (True, ["b"])
    assert older["verdicts"][0]["device"]["contests"][-1]["speedup"]["ratio"] == 4


def test_variant_shape_and_settings_narrow_it(cli, dump):
    shown = cli("bench", f"{dump}:k", "--stored", "--shape", 512, "--set", "EXP=off", "--csv")
    (row,) = csv.DictReader(shown.out.splitlines())
    assert (row["variant"], row["changes"], float(row["median_us"])) == ("k", "exp=false", 20)


@pytest.mark.parametrize("typed", ["512X512X512", "512,512,512", "512 * 512 * 512", "512 512 512"])
def test_a_shape_is_read_alike_for_records_dumps_and_workloads(cli, typed):
    shown = cli("bench", "gemm_exp-sm_90", "--stored", "--shape", typed, "--csv")
    assert {row["shape"] for row in csv.DictReader(shown.out.splitlines())} == {"512x512x512"}
    picked = read_cases(str(shipped_dumps() / "gemm_exp-sm_90"), Cases([typed]))
    assert {variant.problem.shape_label for variant in picked.variants} == {"512x512x512"}
    assert load_workload("gemm_exp").shape(typed) == (512, 512, 512)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["DUMP:nope", "--stored"], "no stored record has nope, only k, torch"),
        (["DUMP", "--stored", "--shape", "7"], "no stored record has 7, only 64, 512, 4096"),
        (["DUMP", "--stored", "--set", "tile=7"], "no stored record has tile=7"),
        (["DUMP", "--stored", "--run-id", "z"], "no run z, only a, b"),
        (["DUMP", "--stored", "--runs", "5"], "--stored times nothing"),
        (["DUMP", "--run-id", "a"], "--run-id goes with --stored"),
        (["DUMP/timings", "--stored"], "no stored records"),
        (["DUMP", "--stored", "--plots", "DUMP/timings/a.jsonl"], "a.jsonl: "),
        (["nope", "--stored"], "no such workload or dump. Shipped dumps: "),
    ],
)
def test_bad_input_gets_one_line(cli, dump, arguments, complaint):
    shown = cli("bench", *(word.replace("DUMP", str(dump)) for word in arguments))
    assert (shown.status, shown.out, shown.err.count("\n")) == (2, "", 1)
    assert complaint in shown.err


def test_a_line_that_cannot_be_read_is_reported(cli, dump):
    (dump / "timings/c.jsonl").write_text('{"schema": 99}\n')
    shown = cli("bench", dump, "--stored", "--json")
    assert shown.status == 1 and "newer" in json.loads(shown.out)["failures"][0]


def test_shipped_records_are_found_by_workload_and_by_dump(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("gemm_exp", "gemm_exp-sm_90"):
        result = json.loads(cli("bench", name, "--stored", "--json").out)
        assert {timing["workload"] for timing in result["timings"]} == {"gemm_exp"}


def test_plots_are_files_that_name_their_gpu_and_stay_in_their_folder(cli, tmp_path):
    for each in sweep(run(), workload="../$x^$ <b>\x1b"):
        append_record(each, tmp_path / "dump")
    for form in ("svg", "png"):
        arguments = "--plots", tmp_path / form, "--plot-format", form
        assert cli("bench", tmp_path / "dump", "--stored", *arguments).status == 0
        assert len(list((tmp_path / form).glob(f"*.{form}"))) == 3
    for file in (tmp_path / "svg").iterdir():
        assert "NVIDIA H200" in "".join(ElementTree.parse(file).getroot().itertext())
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in (tmp_path / "png").iterdir())


def test_a_plot_has_the_measured_points_and_a_gap_for_a_wrong_one():
    records = sweep(run())
    records[2] = records[2].model_copy(update={"status": "wrong"})
    *_, plot = plots_of(bench_result(records))
    time, speedup, _ = (
        {line.get_label(): line for line in axes.lines} for axes in plot.figure.axes
    )
    assert list(time["torch"].get_xdata()) == list(TIMES)
    assert list(time["torch"].get_ydata()) == [5, 40, 400]
    assert list(time["k"].get_ydata()) == pytest.approx([4, math.nan, 100], nan_ok=True)
    assert list(speedup["k"].get_ydata()) == pytest.approx([1.25, math.nan, 4], nan_ok=True)


def test_shapes_of_one_size_stand_apart_and_no_label_leaves_the_plot():
    changed = {f"a_long_setting_{number}": number for number in range(6)}
    shapes = ({"M": 8, "N": 64}, {"M": 64, "N": 8})
    *_, plot = plots_of(bench_result([record(shape=each, changed=changed) for each in shapes]))
    axes = plot.figure.axes[0]
    assert list(axes.lines[0].get_xdata()) == list(axes.get_xticks()) == [0, 1]
    assert [each.get_text() for each in axes.get_xticklabels()] == ["8x64", "64x8"]
    plot.figure.draw_without_rendering()
    drawn = plot.figure.get_tightbbox()
    assert 0 <= drawn.x0 < drawn.x1 <= plot.figure.get_figwidth()


@pytest.mark.parametrize(
    ("custom_us", "verdict"),
    [
        ((50, 80, 100), "pays at 2 of 3 shapes (1.25x to 2.00x); no clear difference at 3"),
        ((200, 100, 50), "pays at 3; loses at 1 of 3 shapes (0.500x)"),
        ((50, 100, 50), "pays at 3; also pays at 1 of 3 shapes (2.00x)"),
    ],
)
def test_the_verdict_hides_no_clear_result_at_a_smaller_shape(custom_us, verdict):
    records = [
        record(variant, us, shape={"N": size})
        for size, custom in enumerate(custom_us, 1)
        for variant, us in (("k", custom), ("torch", 100))
    ]
    assert verdict in to_markdown(bench_document(bench_result(records))).replace("\\", "")


def test_a_table_has_no_gap_where_a_rival_was_not_timed_and_no_row_twice():
    small, large = {"shape": {"N": 1}, "flops": 1}, {"shape": {"N": 2}}
    records = [record("a", 200, **large), record("b", **large), record("b", **small)]
    records += [record("b", 50, changed={"exp": False}, **each) for each in (large, small)]
    records += [record("torch", us, **large) for us in (70, 71)]
    tables = {
        x.title: x.blocks[0] for x in bench_document(bench_result(records)).sections if x.blocks
    }
    assert "gap µs" in tables["One change at a time, at 2 on NVIDIA H200"].header
    assert tables["One change at a time, at 1 on NVIDIA H200"].header == ["change", "b µs"]
    assert [row[1] for row in tables["gemm_exp: time on the device"].rows].count("torch") == 1


def test_there_is_no_plot_of_nothing():
    assert not list(plots_of(bench_result([record(status="wrong")])))
