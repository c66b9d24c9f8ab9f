"""`estimate`, and the estimates in other commands, against times that were measured."""

import json
import shutil
from pathlib import Path
from statistics import median

import pytest

DUMPS = Path(__file__).parents[2] / "dumps"
STUDY, SHAPE = DUMPS / "gemm_exp-sm_90", ("--shape", "1024x1024x1024")


def measured(gpu, variant):
    lines = (x for file in STUDY.glob("timings/*") for x in file.read_text().splitlines())
    return next(
        median(each["samples_ns"]) / 1e3
        for each in map(json.loads, lines)
        if gpu in each["run"]["gpu"]
        and (each["variant"], *each["shape"].values()) == (variant, 1024, 1024, 1024)
    )


def entries(run):
    return {each["variant"]: each for each in json.loads(run.out)["estimates"]}


def test_the_range_holds_the_measured_time_with_no_timings_at_hand(cli, tmp_path):
    shutil.copytree(STUDY, tmp_path / "dump", ignore=shutil.ignore_patterns("timings"))
    run = cli("estimate", str(tmp_path / "dump"), *SHAPE, "--gpu", "H200", "--json")
    found = entries(run)
    assert run.status == 0
    for variant, rank in (("cutile", 1), ("triton", 2)):
        low, high = found[variant]["range_us"]
        assert low < measured("H200", variant) < high
        assert (found[variant]["rank"], found[variant]["basis"]) == (rank, "estimated")
    assert found["triton"]["limit"] == "l1"
    assert {role["name"] for role in found["cutile"]["kernels"][0]["roles"]} >= {"load", "mma"}


def test_the_report_names_the_limit_and_the_line(cli):
    text = " ".join(cli("estimate", f"{STUDY}:triton", *SHAPE).out.split())
    assert "limited by L1 and shared memory" in text
    assert "global memory all triton_kernel.py:26" in text


def test_a_b200_estimate_says_that_it_was_never_checked(cli):
    found = entries(cli("estimate", str(DUMPS / "gemm_exp-sm_100"), *SHAPE, "--json"))
    for variant in ("triton", "cutile"):
        assert found[variant]["time_us"] > 5
        assert "never checked on a B200" in found[variant]["kernels"][0]["assumptions"][-1]


@pytest.mark.parametrize(
    ("gpu", "cause"), [("B200", "it was built for sm_90"), ("H1000", "unknown GPU")]
)
def test_a_wrong_gpu_is_refused(cli, gpu, cause):
    run = cli("estimate", str(STUDY), *SHAPE, "--gpu", gpu)
    assert (run.status, cause in run.err) == (2, True)


def test_analyze_finds_the_gap_in_the_loop_and_not_in_the_window(cli, tmp_path):
    page = tmp_path / "page.html"
    result = json.loads(cli("analyze", str(STUDY), *SHAPE, "--json", "--html", str(page)).out)
    triton, cutile = result["estimated"]["kernels"]
    gap = triton["time_us"] - cutile["time_us"]
    assert triton["parts"]["main_loop_us"] - cutile["parts"]["main_loop_us"] > 0.8 * gap > 0
    assert triton["window_us"] < 0.1 * gap
    assert "less than the model can tell" in result["estimated"]["difference"][-1]
    assert result["kernels"][0]["findings"][0]["time_us"] > 0.25 * triton["time_us"]
    assert "triton: 2 steady passes of SASS loop L1" in page.read_text()
    said = " ".join(cli("analyze", str(STUDY), *SHAPE).out.split())
    assert "of the gap in the main loop" in said
    assert "Between the MMA and the EXP, triton spends" in said


def test_diff_says_where_the_difference_lies(cli):
    run = cli("diff", f"{STUDY}:triton", f"{STUDY}:cutile", *SHAPE, "--all")
    text = " ".join(run.out.split())
    assert "Estimated time on the H100" in text
    assert "B should be 2." in text
    assert text.index("Measured") < text.index("Estimated time")
