import json
from dataclasses import replace
from importlib import resources
from pathlib import Path

import pytest
from timing_records import record, run

from asmscope.analysis.subject import subjects_of
from asmscope.analysis.timing.roofline import timed_roofline
from asmscope.analysis.timing.timings import pair_timings, summarise_records
from asmscope.core.cubin import code_hash
from asmscope.report.document import Document
from asmscope.report.markdown import to_markdown
from asmscope.report.views.timings import timing_sections
from asmscope.store.dump import read_dump
from asmscope.store.timings import TimingStore, append_record, launch_digest

SHIPPED = Path(str(resources.files("asmscope.dumps")))
TIMED = [SHIPPED / "gemm_exp-sm_90", SHIPPED / "gemm_exp-experiments-sm_90"]


def kernels(dump):
    return [kernel for variant in read_dump(SHIPPED / dump).variants for kernel in variant.kernels]


@pytest.fixture(scope="module")
def kernel():
    return kernels("gemm_exp-sm_90")[0]


def record_of(kernel, **fields):
    own = {"code": code_hash(kernel), "launch": launch_digest(kernel.launch, kernel.problem)}
    return record(kernel.variant, **own | {"shape": kernel.problem.shape} | fields)


def paired(kernel, folder, *records):
    for each in records:
        append_record(each, folder)
    return pair_timings(subjects_of(kernel)[0], TimingStore([folder]))


def shown(**pairings):
    return to_markdown(Document("", timing_sections(pairings)))


def test_rates_shares_and_overhead_follow_from_the_samples():
    whole = {"end_to_end_ns": [125_000] * 9, "launcher_device_ns": 105_000}
    (timing,) = summarise_records([record(run=run(copy_gbps=4000), **whole)])
    assert (timing.median_us, timing.tflops, timing.gbps) == (100, 20, 1000)
    assert (timing.share_of_copy, timing.launch_overhead_us) == (0.25, 20)
    assert timing.share_of_peak == pytest.approx(1000 / 4800, rel=1e-3)


def test_what_is_not_known_is_none():
    whole = {"end_to_end_ns": [100_500] * 9, "launcher_device_ns": 100_000}
    (timing,) = summarise_records([record(run=run(gpu="a new GPU"), flops=0, **whole)])
    assert timing.tflops is timing.share_of_peak is timing.launch_overhead_us is None


def test_rivals_are_right_results_of_the_same_case_and_run():
    strangers = [
        record("wrong", 1, status="wrong"),
        record("later", run=run("b")),
        record("varied", changed={"exp": False}),
        record("larger", shape={"M": 1}),
    ]
    timing, _, wrong, *_ = summarise_records([record(), record("torch", 50), *strangers])
    assert [(rival.variant, rival.speedup.ratio) for rival in timing.rivals] == [("torch", 0.5)]
    assert (wrong.median_us, wrong.rivals) == (None, ())


def test_the_latest_timing_for_each_gpu_and_cache_mode_is_paired(kernel, tmp_path):
    runs = [run("a"), run("b"), run("c", cache="warm"), run("d", gpu="NVIDIA H100 PCIe")]
    pairing = paired(kernel, tmp_path, *(record_of(kernel, run=each) for each in runs))
    assert {timing.run for timing in pairing.timings} == {"b", "c", "d"}
    assert (pairing.stale, pairing.command) == (0, None)


@pytest.mark.parametrize("change", [{"code": "0" * 16}, {"launch": "another"}])
def test_timings_of_other_code_or_another_launch_are_stale(kernel, tmp_path, change):
    pairing = paired(kernel, tmp_path, record_of(kernel, **change))
    assert (pairing.timings, pairing.stale) == ((), 1)
    assert "triton: stale" in shown(triton=pairing)


def test_with_no_timings_it_gives_the_command_that_makes_them(kernel, tmp_path):
    problem = replace(kernel.problem, changed={"exp": False, "specialise": False})
    pairing = paired(replace(kernel, problem=problem), tmp_path)
    assert pairing.command == "asmscope bench gemm_exp --set exp=false --no-specialise"
    assert pairing.command in shown(triton=pairing)


def test_the_command_times_a_shape_that_the_workload_does_not_list(kernel, tmp_path):
    odd = replace(kernel, problem=replace(kernel.problem, shape={"M": 96, "K": 32, "N": 16}))
    for records in ((), (record_of(kernel),)):
        pairing = paired(odd, tmp_path, *records)
        assert len(pairing.timings) == len(records)
        assert pairing.command == "asmscope bench gemm_exp --shape 96x32x16"


def test_a_dump_cannot_name_a_file_to_run(kernel, tmp_path):
    (tmp_path / "w.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    problem = replace(kernel.problem, workload=str(tmp_path / "w.py"))
    paired(replace(kernel, problem=problem), tmp_path)
    assert not (tmp_path / "ran").exists()


def test_no_speed_up_is_shown_across_runs(tmp_path):
    triton, cutile, *_ = kernels("gemm_exp-sm_90")
    records = record_of(triton), record_of(cutile, us=50, run=run("b"))
    text = shown(triton=paired(triton, tmp_path, *records), cutile=paired(cutile, tmp_path))
    assert "50.0" in text
    assert "2.00x" not in text


def test_the_shipped_sm_90_build_has_times_for_every_shape_and_its_experiments():
    store = TimingStore(TIMED)
    for kernel in kernels("gemm_exp-sm_90"):
        pairing = pair_timings(subjects_of(kernel)[0], store)
        timing = next(t for t in pairing.timings if t.shape == kernel.problem.shape)
        assert {rival.variant for rival in timing.rivals} | {kernel.variant} == {
            *("triton", "cutile", "torch")
        }
    (experiments,) = pairing.experiments
    assert {name for trial in experiments.trials for name in trial.change} >= {
        *("exp", "b_layout", "tile", "stages", "dtype", "round_tf32", "specialise")
    }
    assert {fit.dimension for fit in experiments.fits} == {"K"}
    assert not store.problems


def test_the_sm_100_build_borrows_no_times_and_points_to_sm_90():
    pairing = pair_timings(subjects_of(kernels("gemm_exp-sm_100")[0])[0], TimingStore(TIMED))
    assert (pairing.timings, pairing.stale, pairing.other_archs) == ((), 0, ("sm_90",))


@pytest.mark.parametrize(
    ("facts", "used"),
    [({}, True), ({"cache": "warm"}, False), ({"gpu": "A card with no known peaks"}, False)],
)
def test_the_roofline_takes_a_stored_time_from_a_cold_cache(kernel, tmp_path, facts, used):
    work = {"flops": kernel.problem.flops, "bytes": kernel.problem.bytes}
    pairing = paired(kernel, tmp_path, record_of(kernel, us=4.0, run=run(**facts), **work))
    roof = timed_roofline(subjects_of(kernel)[0], pairing.timings)
    # At 512x512x512 the floor is the launch's 3 us.
    expected = ("H200", "measured", 75) if used else ("H100", "estimated", None)
    assert (roof.gpu, roof.basis, roof.percent_of_roof) == expected


def test_a_kernel_never_takes_the_time_of_a_variant_with_other_launches():
    """The same product runs alone for one layout of B, and after a transposition for the other."""
    store = TimingStore([SHIPPED / "gemm_exp-tuned"])
    launches = {}
    for each in kernels("gemm_exp-tuned"):
        case = (each.variant, each.name, each.problem.shape_label, each.problem.settings["dtype"])
        if case == ("triton_tuned", "gemm_exp", "8192x8192x1024", "float32"):
            timings = pair_timings(subjects_of(each)[0], store).timings
            here = [len(t.code_hashes) for t in timings if t.shape == each.problem.shape]
            launches[each.problem.settings["b_layout"]] = here
    assert launches == {"column": [1], "row": [2]}


@pytest.mark.compilers
@pytest.mark.parametrize("target", [[], ["--arch", "sm_90"]])
def test_with_other_code_the_report_leads_to_the_shipped_times(cli, monkeypatch, target):
    monkeypatch.setenv("DISABLE_PTXAS_OPT", "1")  # as another release does, it changes the code
    verdict = json.loads(cli("analyze", "gemm_exp", *target, "--json").out)["verdict"]
    assert "The stored times belong to triton 3.6.0" in verdict["measured"][-1]
    (command,) = verdict["stale_commands"]
    assert command in cli("analyze", "gemm_exp", *target).out
    timings = json.loads(cli(*command.split()[1:], "--json").out)["timings"]
    headline = [each for each in timings if set(each["shape"].values()) == {1024}]
    assert {each["variant"] for each in headline if each["median_us"]} >= {"triton", "cutile"}
