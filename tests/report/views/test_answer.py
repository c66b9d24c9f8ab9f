import re
from pathlib import Path

import pytest

import asmscope
from asmscope.analysis.sync.results import Correctness, Hazard, Remark
from asmscope.report.terminal import to_text
from asmscope.report.views.analyze import document
from asmscope.report.views.findings import has_fix

SM_90 = Path(__file__).parents[3] / "dumps" / "gemm_exp-sm_90"
COPY = """.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 p) {
    .reg .b64 %rd<2>;
    .reg .f32 %f<2>;
    ld.param.u64 %rd1, [p];
    ld.global.f32 %f1, [%rd1];
    st.global.f32 [%rd1+4], %f1;
    ret;
}
"""


@pytest.fixture(scope="module")
def timed():
    return asmscope.analyze(SM_90, shape="512x512x512")


def opening(analysis):
    section = next(each for each in document(analysis).sections if each.blocks)
    return [block.text for block in section.blocks]


def with_kernels(analysis, *updates):
    kernels = (x.model_copy(update=y) for x, y in zip(analysis.kernels, updates, strict=True))
    return analysis.model_copy(update={"kernels": tuple(kernels)})


def test_it_says_which_is_faster_why_what_to_do_and_whether_it_is_correct(timed):
    speed, cause, remedy, checks = opening(timed)
    assert speed.startswith("cutile is 1.67 times as fast as triton (10.3 µs against 17.2), meas")
    assert cause.startswith("The likely cause is in triton: ")
    assert "K contiguous" in remedy
    assert checks.startswith("No race, hang or bad access was found in either; on the GPU")
    assert not any(". " in sentence for sentence in (speed, cause, remedy, checks))
    assert "stays with exp=false" in " ".join(to_text(document(timed)).split())


def test_with_no_timing_the_estimate_is_named_as_one(timed):
    untimed = with_kernels(timed, {"timings": ()}, {"timings": ()})
    assert opening(untimed)[0].startswith("Estimated, not measured: cutile is ")
    unknown = untimed.model_copy(update={"estimated": None})
    assert opening(unknown)[0].startswith("Which is faster is not known")


@pytest.mark.parametrize("again", [0, 1])
def test_a_measurement_comes_first_though_one_side_was_timed_again(timed, again):
    def rerun(kernel, **update):
        later = {"run": "later", "rivals": ()} | update
        return {"timings": tuple(each.model_copy(update=later) for each in kernel.timings)}

    updates = [{}, {}]
    updates[again] = rerun(timed.kernels[again], median_us=99.0)
    assert opening(with_kernels(timed, *updates))[0] == opening(timed)[0]
    apart = with_kernels(timed, rerun(timed.kernels[0]), rerun(timed.kernels[1], run="last"))
    assert opening(apart)[0].startswith(
        "cutile takes 10.3 µs and triton 17.2, measured in separate"
    )


def test_a_finding_about_precision_costs_no_time(timed):
    findings = timed.kernels[0].findings
    assert [each.time_us for each in findings if each.rule == "tf32-truncation"] == [None]
    times = [x.time_us for x in findings if x.severity == "advice" and x.time_us is not None]
    assert times == sorted(times, reverse=True)


def test_a_hazard_leads(timed):
    hazard = Hazard(kind="race", lines=(1,), reason="r", fix="Add a barrier.", instructions=())
    unsafe = {"correctness": Correctness(status="hazard", hazards=(hazard,))}
    first, *_, last = opening(with_kernels(timed, {}, unsafe))
    assert first == "HAZARD in cutile: race. At PTX line 1, r. Add a barrier."
    assert "was found in triton" in last


def test_an_unfinished_check_is_no_pass(timed):
    unknown = (Remark(kind="data", text="an address depends on data"),)
    unfinished = {"correctness": Correctness(status="incomplete", unknown=unknown)}
    assert opening(with_kernels(timed, {}, unfinished))[-1].startswith(
        "No race, hang or bad access was found in triton, and the check of cutile could not be fin"
    )


def only_advice(analysis, **update):
    """Triton's first finding as advice, and none for cuTile."""
    advice = analysis.kernels[0].findings[0].model_copy(update={"severity": "advice", **update})
    return with_kernels(analysis, {"findings": (advice,)}, {"findings": ()})


def test_advice_is_the_likely_cause_only_if_it_costs_enough(timed):
    slow, fast = (each.time_us for each in timed.estimated.kernels)
    assert opening(only_advice(timed, time_us=slow - fast))[1].startswith("The likely cause")
    cheap = only_advice(timed, time_us=(slow - fast) / 20)
    assert opening(cheap)[1].startswith("No finding explains the gap.")


def test_with_no_times_the_advice_that_one_side_has_is_named(timed):
    untimed = with_kernels(only_advice(timed), {"timings": ()}, {"timings": ()})
    said = opening(untimed.model_copy(update={"estimated": None}))
    assert said[1].startswith("What sets them apart is only advice, in triton: ")


def test_advice_that_nobody_can_act_on_is_not_the_answer():
    alone = asmscope.analyze(f"{SM_90}:triton", shape="512x512x512")
    fixed = [each for each in alone.kernels[0].findings if not has_fix(each)]
    assert fixed
    alone = with_kernels(alone, {"findings": tuple(fixed)})
    assert opening(alone)[1].startswith("No rule found anything to change")
    assert "None:" not in to_text(document(alone))


def test_a_kernel_that_loads_by_tma_shows_its_bytes_and_one_card_is_enough(timed):
    report = to_text(document(timed))
    assert "MB by TMA)" in report
    assert report.count("Measured on") == 1
    assert len(report.splitlines()) <= 120


def test_a_bare_kernel_says_what_is_not_known_and_nothing_of_an_exp(tmp_path):
    (tmp_path / "copy.ptx").write_text(COPY)
    analysis = asmscope.analyze(tmp_path / "copy.ptx")
    speed, *_, checks = opening(analysis)
    assert speed.startswith("The speed is not known")
    assert checks == "Correctness was not checked: the launch is not known."
    assert {"exp", "ex2"}.isdisjoint(re.findall(r"\w+", to_text(document(analysis)).lower()))
