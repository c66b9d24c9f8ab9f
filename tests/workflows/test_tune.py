"""The search, on real builds and a make-believe card whose times each test chooses."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from asmscope.core.errors import InputError
from asmscope.core.selection import Selection
from asmscope.measure.method import Method
from asmscope.measure.session import make_record
from asmscope.report.html.page import to_html
from asmscope.report.views.tune import document
from asmscope.store.dump import read_dump
from asmscope.store.timings import Outcome, Run
from asmscope.workflows.bench import Cases
from asmscope.workflows.page_data import of_tuning
from asmscope.workflows.tune import Card, tune

pytestmark = pytest.mark.compilers

START, SPILLING, TOO_LARGE = "64x64x32", "256x256x32", "256x256x128"
SOUND = ["32x32x32", "64x32x32", "32x64x32", "64x64x16"]
GRID = [f"tile={','.join([START, *SOUND, SPILLING, TOO_LARGE])}"]
_clock = itertools.count()


class PretendCard:
    """`times` maps a tile to its microseconds in each run that it takes part in; None is wrong."""

    def __init__(self, times, stop_after=None, gpu="Pretend"):
        self.times = {tile: list(values) for tile, values in times.items()}
        self.stop_after, self.gpu, self.runs = stop_after, gpu, []

    def time(self, variants, method):
        stamp = f"{next(_clock):06}"
        run = Run(id=stamp, started=stamp, gpu=self.gpu, arch="sm_90", cache=method.cache, warmup=0)
        self.runs.append([])
        for variant in variants:
            if len(self.runs[-1]) == self.stop_after:
                raise KeyboardInterrupt
            tile = variant.problem.changed.get("tile", START)
            self.runs[-1].append(tile)
            left = self.times.get(tile, [100])
            micros = left.pop(0) if len(left) > 1 else left[0]
            outcome = Outcome(status="wrong", reason="too far from the reference")
            if micros:
                outcome = Outcome(status="ok", samples_ns=(micros * 1000,) * method.runs)
            yield make_record(variant, outcome, run)


def search_with(card, folder, pruning=True, grid=GRID):
    cases = Cases(["256x256x256"], Selection(), grid)
    result = tune("gemm_exp:triton", cases, Method(), folder, pruning, Card("sm_90", card.time))
    return result, result.searches[0]


def test_prunes_with_reasons_and_times_only_the_rest(tmp_path):
    card = PretendCard({"32x64x32": [50]})
    result, search = search_with(card, tmp_path / "grid")
    left_out = {
        c.settings["tile"]: c for c in search.candidates if c.pruned in ("spills", "cannot-launch")
    }
    assert left_out[SPILLING].pruned == "spills"
    assert "bytes of shared memory" in left_out[TOO_LARGE].reason
    assert card.runs[0] == [START, *SOUND]
    assert search.winner.settings == {"tile": "32x64x32"}
    assert search.winner.final_speedup.ratio == 2
    assert [pair.sameness for pair in search.changes] == ["different"]
    assert result.passed


def test_the_report_of_a_winner_never_says_that_it_was_not_timed(cli, tmp_path):
    search_with(PretendCard({"32x64x32": [50]}), tmp_path / "grid")
    report = " ".join(cli("tune", tmp_path / "grid").out.split())
    assert "start to winner: different" in report
    assert "no run timed both" not in report
    assert "results were not checked" not in report


def test_a_setting_that_changes_no_code_is_timed_once(tmp_path):
    card = PretendCard({})
    _, search = search_with(card, tmp_path / "grid", grid=["cluster=1,2"])
    assert [each.pruned for each in search.candidates] == [None, "same-code", "same-code"]
    assert card.runs == [[START], [START]]


def test_a_lucky_screening_does_not_win(tmp_path):
    card = PretendCard({"32x32x32": [10, 99], "64x32x32": [80]})
    _, search = search_with(card, tmp_path / "grid")
    assert search.winner.settings == {"tile": "64x32x32"}


def test_the_start_stays_unless_clearly_beaten(tmp_path):
    _, search = search_with(PretendCard({"32x32x32": [90, 100]}), tmp_path / "grid")
    assert search.winner.settings == {}
    assert search.changes == ()


@pytest.mark.parametrize("times", [[None], [10, None]])
def test_a_wrong_build_never_wins(tmp_path, times):
    result, search = search_with(PretendCard({"32x32x32": times}), tmp_path / "grid")
    assert search.winner.settings == {}
    assert not result.passed


def test_a_wrong_start_ends_the_search(tmp_path):
    card = PretendCard({START: [None]})
    result, search = search_with(card, tmp_path / "grid")
    assert (search.state, search.winner, result.passed) == ("no-start", None, False)
    assert len(card.runs) == 1


def test_a_stopped_search_resumes_and_a_finished_one_times_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        search_with(PretendCard({SOUND[0]: [50]}, stop_after=3), tmp_path / "grid")
    # This card is slower all round: only speed-ups within a run may be compared.
    card = PretendCard({tile: [200] for tile in (START, *SOUND)} | {SOUND[0]: [100]})
    _, search = search_with(card, tmp_path / "grid")
    assert card.runs[0] == [START, *SOUND[2:]]
    assert search.winner.settings == {"tile": SOUND[0]}
    idle = PretendCard({})
    again = tune(str(tmp_path / "grid"), Cases(), Method(), card=Card("sm_90", idle.time))
    assert idle.runs == []
    assert again.searches == (search,)


def test_another_kind_of_gpu_screens_everything_itself(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        search_with(PretendCard({SOUND[0]: [10]}, stop_after=3), tmp_path / "grid")
    _, search = search_with(PretendCard({SOUND[1]: [50]}, gpu="Other"), tmp_path / "grid")
    assert (search.gpu, search.winner.settings) == ("Other", {"tile": SOUND[1]})


@pytest.mark.parametrize(("spilling_us", "lost"), [(500, False), (20, True)])
def test_says_what_pruning_saves_and_loses(tmp_path, spilling_us, lost):
    _, search = search_with(PretendCard({SPILLING: [spilling_us]}), tmp_path / "grid", False)
    same = sum(each.pruned == "same-code" for each in search.candidates)
    assert search.saving.pruned_us == spilling_us + 100 * same
    assert search.saving.whole_grid_us == search.saving.pruned_us + 500
    assert search.saving.loses_winner is lost


def test_a_finished_grid_is_shown_with_no_gpu(cli):
    grid = Path(__file__).parents[2] / "dumps" / "gemm_exp-grid-triton"
    (search,) = json.loads(cli("tune", grid, "--no-prune", "--json").out)["searches"]
    assert (search["gpu"], search["state"]) == ("NVIDIA H100 80GB HBM3", "finished")
    assert search["winner"]["settings"]["tile"] == "128x256x32"
    assert search["saving"]["loses_winner"] is False


def test_a_grid_for_another_machine_is_saved_untimed(cli, tmp_path):
    run = cli(
        "tune",
        "gemm_exp:triton",
        "--arch",
        "sm_75",
        "--grid",
        "stages=1",
        "-o",
        tmp_path / "g",
        "--json",
    )
    result = json.loads(run.out)
    assert run.status == 0
    assert result["not_timed"]
    assert result["searches"][0]["state"] == "unfinished"
    assert (tmp_path / "g").is_dir()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gemm_exp", "--grid", "stages=2"], "needs a variant"),
        (["gemm_exp:triton", "--grid", "stage=2"], "did you mean stages"),
        (["gemm_exp:triton", "--grid", "K=64"], "a size is no setting"),
        (["gemm_exp:torch"], "declares no values"),
        (["nowhere"], "no such workload or dump"),
        (["gemm_exp:triton", "--runs", "5"], "takes 6 runs"),
    ],
)
def test_bad_input(cli, arguments, complaint):
    run = cli("tune", *arguments)
    assert run.status == 2
    assert complaint in run.err


def test_the_page_draws_the_final_and_the_code_that_ran_in_it(tmp_path):
    result, search = search_with(PretendCard({"32x64x32": [50]}), tmp_path / "grid")
    page_data = of_tuning(result)
    finalists = [each for each in search.candidates if each.final_us]
    ((timed,), shown) = page_data.measured, page_data.kernels
    assert sorted(t.median_us for t in timed.timings) == sorted(c.final_us for c in finalists)
    assert {(each.summary.code_hash,) for each in shown} == {c.code_hashes for c in finalists}
    page = to_html(document(result), page_data)
    assert page.index("Winner") < page.index("Timings and roofline")


def test_a_wider_grid_resumes_and_a_narrower_one_replaces_nothing(tmp_path):
    folder = tmp_path / "grid"
    search_with(PretendCard({}), folder, grid=[f"tile={SOUND[0]}"])
    card = PretendCard({})
    search_with(card, folder, grid=[f"tile={SOUND[0]},{SOUND[1]}"])
    assert card.runs[0] == [START, SOUND[1]]
    with pytest.raises(InputError, match=f"holds gemm_exp:triton 256x256x256 tile={SOUND[0]}"):
        search_with(card, folder, grid=[f"tile={SOUND[1]}"])
    assert len(read_dump(folder).variants) == 3


def test_a_dump_of_something_else_is_left_alone(cli, tmp_path):
    cli("build", "add_one:triton", "--arch", "sm_90", "-o", tmp_path / "other")
    with pytest.raises(InputError, match="holds add_one:triton"):
        search_with(PretendCard({}), tmp_path / "other", grid=[f"tile={SOUND[0]}"])
    assert read_dump(tmp_path / "other").variants[0].problem.workload == "add_one"


@pytest.mark.parametrize(
    ("start", "tried", "status"),
    [("3x3x3", START, 2), (TOO_LARGE, START, 1), (START, "3x3x3", 1)],
    ids=["the start does not build", "the start cannot launch", "nothing else builds"],
)
def test_a_search_with_nothing_to_compare_fails(cli, tmp_path, start, tried, status):
    case = ["--arch", "sm_90", "--shape", "256x256x256", "--set", f"tile={start}"]
    run = cli("tune", "gemm_exp:triton", *case, "--grid", f"tile={tried}", "-o", tmp_path / "g")
    assert run.status == status


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("[1, 2, 4, 8]", "8", "must list values"),
        ("[1, 2, 4, 8]", "[]", "must list values"),
        ("[1, 2, 4, 8]", '"48"', "must list values"),
        ("reference=FORMULA", 'reference="y = nowhere"', "nowhere"),
    ],
)
def test_a_workloads_own_mistakes_get_one_line(cli, tmp_path, right, wrong, complaint):
    example = Path(__file__).parents[2] / "examples" / "rms_norm"
    file = shutil.copytree(example, tmp_path / "mine") / "workload.py"
    file.write_text(file.read_text(encoding="utf-8").replace(right, wrong), encoding="utf-8")
    run = cli("tune", file, "--arch", "sm_90", "-o", tmp_path / "g")
    assert run.status == 2
    assert complaint in run.err


def test_searches_that_a_setting_splits_are_told_apart(tmp_path):
    result, _ = search_with(PretendCard({}), tmp_path / "grid", grid=["dtype=float16"])
    first, second, *_ = (section.title for section in document(result).sections)
    assert second == first.replace(", on", ", from dtype=float16, on") != first
