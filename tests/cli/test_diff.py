import json
import random

import pytest
from code_edits import DUMPS, fixture_text, ptx_kernel, renamed, sass_kernel, with_flipped_bit

MMA = "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%r1}, {%r2}, {%r3}, {%r1};"
STEP = f"ld.shared.b32 %r2, [%r4]; {MMA} bar.sync 0;"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, *texts):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(texts), encoding="utf-8")
        return name

    return write


def named(name, body="", arch="sm_90"):
    return ptx_kernel(body).replace(".entry k", f".entry {name}").replace("sm_90", arch)


def result(cli, *arguments):
    run = cli("diff", *arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


def pairs(found):
    return [(pair["a"], pair["b"], pair["sameness"]) for pair in found["pairs"]]


def test_the_two_triton_builds_of_the_study(cli, shared):
    files = [shared / "study" / f"triton-{name}.ptx" for name in ("unspecialised", "as-launched")]
    (pair,) = result(cli, *files)["pairs"]
    assert pair["sameness"] == "different"
    assert pair["ptx"]["opcodes"]["bar.sync"] == pair["ptx"]["counts"]["bar.sync"] == [43, 19]


def test_a_dump_against_itself_pairs_by_variant_and_has_the_keys_of_the_contract(cli):
    found = result(cli, DUMPS / "gemm_exp-sm_90", DUMPS / "gemm_exp-sm_90")
    assert (found["schema"], found["only_a"], found["only_b"]) == (1, [], [])
    assert len(found["pairs"]) == 2
    for pair in found["pairs"]:
        assert pair["sameness"] == "identical"
        assert pair["ptx"]["opcodes"] == pair["sass"]["opcodes"] == pair["build"] == {}
        assert pair["findings"] == {"added": [], "fixed": []}


def test_two_architectures_show_their_settings_and_window(cli):
    inputs = [f"{DUMPS / f'gemm_exp-{arch}'}:triton" for arch in ("sm_90", "sm_100")]
    (pair,) = result(cli, *inputs)["pairs"]
    assert pair["build"]["arch"] == ["sm_90a", "sm_100a"]
    assert pair["resources"]["registers"] == [k["resources"]["registers"] for k in pair["kernels"]]
    assert not pair["sass"]["loops"][0]["same_unit"]
    report = cli("diff", *inputs).out
    assert report.index("different") < report.index("Build") < report.index("Between the MMA")
    assert max(map(len, report.splitlines())) <= 100


@pytest.mark.compilers
def test_a_setting_of_one_side(cli):
    (pair,) = result(cli, "gemm_exp:triton", "gemm_exp:triton", "--set-b", "exp=false")["pairs"]
    assert pair["build"]["--set exp"] == ["default", False]
    assert pair["ptx"]["counts"]["ex2"][1] == 0


def test_two_variants_show_what_they_execute_and_how_long_they_took(cli):
    inputs = [f"{DUMPS / 'gemm_exp-sm_90'}:{variant}" for variant in ("triton", "cutile")]
    (pair,) = result(cli, *inputs)["pairs"]
    before, after = (side["executed"]["totals"] for side in pair["kernels"])
    assert before["flops"] and before["tma_bytes"] == 0 != after["tma_bytes"]
    assert len(pair["timings"]) >= 6
    for timing in pair["timings"]:
        a, b = timing["median_us"]
        assert timing["speedup"]["ratio"] == pytest.approx(a / b, rel=1e-3)


def test_unrolling_is_no_change_per_unit_of_work(cli, write):
    a = write("a.ptx", ptx_kernel(f"K: {STEP} @%p1 bra K;"))
    b = write("b.ptx", ptx_kernel(f"K: {STEP * 4} @%p1 bra K; R: {STEP} @%p2 bra R;"))
    main, remainder = result(cli, a, b)["pairs"][0]["ptx"]["loops"]
    assert (main["a"], main["b"], main["unit"], main["units"]) == ("L1", "L1", "mma", [1, 4])
    assert (main["counts"]["bar.sync"], main["per_unit"]["bar.sync"]) == ([1, 4], [1, 1])
    assert (remainder["a"], remainder["b"]) == (None, "L2")
    assert "bar.sync" not in cli("diff", a, b).out.partition("by loop")[2]


def test_narrower_loads_show_per_byte(cli, write):
    a = write("a.ptx", ptx_kernel("ld.global.v2.b32 {%r1, %r2}, [%rd1];"))
    b = write("b.ptx", ptx_kernel("ld.global.b32 %r1, [%rd1]; ld.global.b32 %r2, [%rd1+4];"))
    whole = result(cli, a, b)["pairs"][0]["ptx"]["outside_loops"]
    assert (whole["unit"], whole["per_unit"]["global-load"]) == ("byte", [1 / 8, 2 / 8])


def test_kernels_pair_by_name_and_the_rest_are_listed(cli, write):
    a = write("a.ptx", named("x"), named("y"), named("old"))
    b = write("b.ptx", named("new"), named("y", "bar.sync 0;"), named("x"))
    found = result(cli, a, b)
    assert pairs(found) == [("x", "x", "identical"), ("y", "y", "different")]
    assert (found["only_a"], found["only_b"]) == (["old"], ["new"])
    assert result(cli, a, b, "--kernel", "old")["only_a"] == ["old"]
    assert cli("diff", a, b, "--kernel", "neither").status == 2


def opening(run):
    return " ".join(run.out.split("\n\n")[1].split())


def test_many_pairs_get_one_answer(cli, write):
    a = write("a.ptx", *(named(f"k{n}") for n in range(6)), named("old"))
    b = write("b.ptx", *(named(f"k{n}", "bar.sync 0;" * min(n, 4)) for n in range(6)))
    said = opening(cli("diff", a, b))
    assert said.startswith(
        "Of 6 pairs, 5 differ, and no warning comes or goes; 1 more function had no partner. "
        "Look first at k4."
    )
    assert opening(cli("diff", a, a)).startswith("In all 7 pairs the code is the same.")


def test_of_many_pairs_the_one_that_got_slower_leads(cli, shared):
    folder = shared / "faults" / "param_struct_copy"
    said = opening(cli("diff", folder / "good.cubin", folder / "bad.cubin"))
    assert "B is estimated to be slower in 1 and adds a warning to 1." in said
    assert "Look first at apply_curve." in said
    said = opening(cli("diff", folder / "bad.cubin", folder / "good.cubin"))
    assert "B is estimated to be faster in 1 and mends a warning in 1." in said


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("runtime_divisor", "in B: integers are divided"),
        ("kernel_name_effect", "The same PTX was assembled differently"),
    ],
)
def test_the_answer_names_what_only_one_side_has(cli, shared, fault, expected):
    folder = shared / "faults" / fault
    assert expected in opening(cli("diff", folder / "good.cubin", folder / "bad.cubin"))


def test_a_fault_that_both_have_is_shown_with_the_figures_of_the_worse(cli, shared):
    good, bad = (shared / "faults" / "kernel_name_effect" / f"{x}.cubin" for x in ("good", "bad"))
    for side, files in (("B", (good, bad)), ("A", (bad, good))):
        said = " ".join(cli("diff", *files).out.split())
        assert f"in both, far worse in {side}: warning register-spill" in said
        assert "49 LDL and 49 STL" in said


def test_a_fault_that_both_have_is_not_added_under_another_name(cli):
    """Both builds copy 4 bytes at a time, at 8 times the ideal sectors."""
    builds = (DUMPS / "gemm_exp-versions" / f"triton-{each}" for each in ("3.5.1", "3.6.0"))
    assert result(cli, *builds)["pairs"][0]["findings"] == {"added": [], "fixed": []}


def test_two_compilers_kernels_fit_two_screens(cli):
    dump = DUMPS / "gemm_exp-sm_90"
    run = cli("diff", f"{dump}:triton", f"{dump}:cutile", "--shape", "512x512x512")
    assert len(run.out.splitlines()) <= 120


def test_one_pairs_with_one_whatever_its_name(cli, write):
    found = result(cli, write("a.ptx", named("x")), write("b.ptx", named("y")))
    assert pairs(found) == [("x", "y", "identical")]


def test_namesakes_pair_by_architecture_and_never_by_elimination(cli, write):
    for side, archs in (("a", ("sm_80", "sm_90")), ("b", ("sm_90", "sm_100"))):
        for number, arch in enumerate(archs):
            write(f"{side}/{number}.ptx", named("k", arch=arch))
    found = result(cli, "a", "b")
    assert [[k["arch"] for k in pair["kernels"]] for pair in found["pairs"]] == [["sm_90"] * 2]
    assert (found["only_a"], found["only_b"], found["ambiguous"]) == (
        ["k sm_80"],
        ["k sm_100"],
        ["k"],
    )


def test_namesakes_pair_by_file_or_by_equal_code_or_not_at_all(cli, write):
    for name, constant in {
        "a/same": 1,
        "a/p": 2,
        "a/q": 3,
        "b/same": 4,
        "b/r": 2,
        "b/s": 5,
    }.items():
        write(f"{name}.ptx", named("k", f"nanosleep.u32 {constant};"))
    found = result(cli, "./a", "b/")
    assert sorted(pair["sameness"] for pair in found["pairs"]) == ["different", "identical"]
    assert (found["only_a"], found["only_b"]) == (["k q"], ["k s"])
    assert "nothing says which goes with which" in cli("diff", "a", "b").out


def test_a_folder_of_tritons_cache_goes_by_the_start_of_its_hash(cli, write):
    for constant, letter in enumerate("AB"):
        write(f"{letter * 52}/k.ptx", named("k", f"nanosleep.u32 {constant};"))
    found = result(cli, ".", write("z/z.ptx", named("z")))
    assert found["only_a"] == ["k AAAAAAAA/k", "k BBBBBBBB/k"]


def test_the_listing_holds_every_instruction_and_shows_only_what_differs(cli, write):
    text = fixture_text("triton", "sm_90", "sass")
    rng = random.Random(0)
    a = write("a.sass", text)
    b = write("b.sass", with_flipped_bit(renamed("sass", text, rng), rng, [116]))
    (pair,) = result(cli, a, b, "--listing")["pairs"]
    rows = [row for block in pair["listing"]["blocks"] for row in block["rows"]]
    assert [row["b"]["index"] for row in rows] == list(range(pair["sass"]["instructions"][1]))
    shown = cli("diff", a, b, "--listing").out.partition("SASS listing")[2]
    assert shown.count(" -> B") == 1
    assert len(shown.partition("\n\nEvidence")[0].splitlines()) < 15


def test_the_listing_finds_the_one_added_among_look_alikes(cli, write):
    def kernel(offsets):
        return sass_kernel(
            ";".join(f"LDS R{2 * n}, [{at:#x}]" for n, at in enumerate(offsets))
            + ";"
            + ";".join(f"MUFU.EX2 R{2 * n + 1}, R{2 * n}" for n in range(len(offsets)))
        )

    a, b = write("a.sass", kernel([0, 4, 8, 12])), write("b.sass", kernel([0, 64, 4, 8, 12]))
    assert result(cli, a, b, "--listing")["pairs"][0]["listing"]["changes"] == {
        "same": 9,
        "added": 2,
    }


def test_an_unparsed_statement_is_shown_and_fails_the_run(cli, write):
    a = write("a.ptx", ptx_kernel("mov.b32 %r1, (;"))
    run = cli("diff", a, a, "--markdown")
    assert run.status == 1
    assert "INCOMPLETE" in run.out and "k: different" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.ptx", "missing.ptx"], "missing.ptx: no such file"),
        (["-", "-"], "standard input"),
        (["a.ptx", "a.ptx", "--set-b", "exp=0"], "not a workload"),
        (["a.ptx", "a.ptx", "--json", "--markdown"], "choose one"),
    ],
)
def test_bad_input(cli, write, arguments, message):
    write("a.ptx", ptx_kernel(""))
    run = cli("diff", *arguments)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
