"""What goes wrong around a command ends in one line, or in none."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from zoo import DUMPS

from asmscope.workflows import summaries

GOOD = ".version 8.0\n.target sm_90\n.entry good() { ret; }\n"
posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def in_shell(line, folder):
    command = f'asmscope() {{ "{sys.executable}" -m asmscope "$@"; }}; {line}'
    done = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stderr


@posix
def test_closed_streams_cost_no_result(tmp_path):
    (tmp_path / "k.ptx").write_text(GOOD)
    (tmp_path / "asmscope.toml").write_text('[[check]]\ninput="k.ptx"\nbudgets=["mma > 0"]')
    assert in_shell("asmscope check >&- 2>&-", tmp_path) == (1, "")
    assert in_shell("asmscope show - <&- >&-", tmp_path) == (2, "asmscope: <stdin>: it is empty\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written(tmp_path):
    status, said = in_shell("asmscope --version >/dev/full", tmp_path)
    assert (status, said.count("\n"), "No space left" in said) == (2, 1, True)


INTERRUPT = """
import signal, sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error} from None
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
sys.meta_path.insert(0, Interrupt())
from asmscope.cli import main
main(["list"])
"""


@pytest.mark.parametrize(
    ("module", "error"),
    [
        ("asmscope.core.errors", "KeyboardInterrupt"),
        ("typer", "KeyboardInterrupt"),
        ("asmscope.workflows.list", "ImportError"),
    ],
)
def test_ctrl_c_while_modules_load(module, error):
    program = INTERRUPT.format(module=module, error=error)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "")


def test_a_product_of_twice_64_bits_is_unknown(cli, tmp_path):
    body = "mov.u32 %r1, %tid.x; mul.wide.u64 %rd1, %r1, 4; st.global.u32 [%rd1], %r1; ret;"
    (tmp_path / "k.ptx").write_text(GOOD.replace("ret;", body))
    (tmp_path / "launch.json").write_text('{"kernel":"good","grid":[1],"block":[32],"args":[]}')
    done = cli("simulate", tmp_path)
    assert done.status == 0
    assert "mul.wide.u64" in done.out


@pytest.mark.parametrize(
    "odd",
    [
        "add.u32 %r2, %r1, %r1, %r1",
        "subc %r2",
        "setp.lt.u32 %r2, %r1, 1, 1",
        "mov.u32 %r2",
        "selp.s64 %rd1, %rd1, %rd1",
        "cvta.to.global.u32 %r2, %r1",
        "bar.red.popc.u32 %r2",
    ],
)
def test_an_instruction_that_ptxas_would_refuse_stops_nothing(cli, tmp_path, odd):
    body = f"mov.u32 %r1, %tid.x; mov.u64 %rd1, 0; {odd}; mad.wide.u32 %rd1, %r2, 4, %rd1;"
    (tmp_path / "k.ptx").write_text(GOOD.replace("ret;", body + "st.global.u32 [%rd1], 0; ret;"))
    (tmp_path / "launch.json").write_text('{"kernel":"good","grid":[1],"block":[32],"args":[]}')
    assert cli("simulate", tmp_path).status == 0
    assert cli("verify", tmp_path).status == 1


@pytest.mark.parametrize("command", ["analyze", "show", "diff"])
def test_a_file_past_a_limit_does_not_stop_its_folder(cli, tmp_path, command):
    (tmp_path / "a.ptx").write_text(GOOD.replace("ret;", "{" * 999))
    (tmp_path / "b.ptx").write_text(GOOD)
    done = cli(command, *[tmp_path] * (1 + (command == "diff")), "--json")
    assert (done.status, '"good"' in done.out) == (1, True)
    assert "a.ptx:3: braces are nested too deeply" in json.loads(done.out)["failures"][0]


def test_a_fault_in_one_kernels_analysis_does_not_stop_the_others(cli, tmp_path, monkeypatch):
    summarise = summaries.cached_summary
    monkeypatch.delenv("ASMSCOPE_RAISE_RULE_ERRORS")
    monkeypatch.setattr(
        summaries,
        "cached_summary",
        lambda s, *more: summarise(s, *more) if s.name == "good" else 1 / 0,
    )
    (tmp_path / "a.ptx").write_text(GOOD.replace("good", "bad"))
    (tmp_path / "b.ptx").write_text(GOOD)
    done = cli("analyze", tmp_path, "--json")
    report = json.loads(done.out)
    assert (done.status, [kernel["name"] for kernel in report["kernels"]]) == (1, ["good"])
    assert "a.ptx: bad: asmscope failed on this code" in report["failures"][0]
    assert cli("analyze", tmp_path / "a.ptx").status == 2


@pytest.mark.compilers
def test_a_workload_that_hides_a_folder_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DUMPS / "gemm_exp-sm_90", "softmax")
    done = cli("show", "softmax:triton", "--json")
    for said in (done.err, *json.loads(done.out)["kernels"][0]["notes"][:1]):
        assert "softmax is the built-in workload: write ./softmax:triton for" in said
    (tmp_path / "asmscope.toml").write_text(
        '[[check]]\ninput="softmax:triton"\nbudgets=["mma > 0"]'
    )
    assert cli("check").status == 0
