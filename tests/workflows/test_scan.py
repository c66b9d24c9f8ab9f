import csv
import io
import json
import shutil

import pytest
from zoo import CUBINS, DATA, DUMPS, KERNELS, PTX, TEMPLATE, cubin, tool

from asmscope.analysis.inventory.scanner import Scanner
from asmscope.core.errors import ToolError
from asmscope.core.tools import every_copy, run_tool
from asmscope.isa.sass.parser import parse_sass
from asmscope.sources.opcodes import count_opcodes
from asmscope.workflows import scan as scanning
from asmscope.workflows.scan import scan

FATBIN = str(DATA / "zstd.fatbin")


@pytest.fixture
def nvdisasm():
    tool("nvdisasm", "--version")


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "code").mkdir()
    (folder / "a.ptx").write_text(PTX)
    (folder / "broken.cubin").write_bytes((DATA / "new-abi.cubin").read_bytes()[:999])
    (folder / "notes.txt").write_text("nothing here")
    return folder


@pytest.mark.parametrize("path", CUBINS, ids=lambda path: path.stem)
def test_distinct_instructions_count_as_the_whole_listing_does(path):
    binary = cubin(path)
    listed = {f.name: f.opcodes for f in parse_sass(tool("nvdisasm", "-c", path)).functions}
    counted = count_opcodes([binary.code(name) for name in listed], binary.arch)
    assert dict(zip(listed, counted, strict=True)) == listed


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ["sm_52", "sm_70"])
def test_an_old_architecture_falls_to_an_older_nvdisasm(arch, tmp_path):
    ptxas = every_copy("ptxas")[-1]
    if "release 12." not in run_tool(ptxas, ["--version"]).stdout:
        pytest.skip("needs a ptxas of CUDA 12, as Triton's is")
    code = ".version 7.0\n.target sm_52\n.address_size 64\n.entry k() { bar.sync 0; ret; }"
    (tmp_path / "k").write_text(code)
    run_tool(ptxas, [f"-arch={arch}", tmp_path / "k", "-o", tmp_path / "old.cubin"])
    (row,) = scan([str(tmp_path / "old.cubin")], counts=["BAR"]).kernels
    assert (row.arch, row.counted_in, row.counts["BAR"], row.note) == (arch, "sass", 1, None)


def test_what_is_no_instruction_is_never_counted(nvdisasm):
    with pytest.raises(ToolError):
        count_opcodes([b"\xff" * 32], "sm_90")


def test_a_row_for_each_kernel_and_target(nvdisasm):
    result = scan([FATBIN], counts=["sync", "MUFU.EX2", "ld.global", "division"])
    assert sorted((row.arch, row.name) for row in result.kernels) == sorted(
        (arch, name) for arch in ("sm_90", "sm_100a", "sm_100f") for name in KERNELS
    )
    row = result.kernels[[row.name for row in result.kernels].index(TEMPLATE)]
    assert row.demangled == "void zoo::stacks<64>(float*, int)"
    assert (row.stack_bytes, row.counted_in) == (256, "sass")
    assert row.instructions * 16 == len(cubin("new-abi").code(TEMPLATE))
    assert row.counts == {"sync": 0, "MUFU.EX2": 64, "ld.global": None, "division": None}


def test_filters_sorts_and_counts_in_ptx(nvdisasm):
    rows = scan([FATBIN], arch="90", sort="exp", ptx=True).kernels
    assert (len(rows), rows[0].name, rows[0].counted_in) == (5, TEMPLATE, "ptx")
    assert scan([FATBIN], arch="90", sort="stack", ptx=True).kernels[-1].name == "recurses"
    assert [row.name for row in scan([FATBIN], kernel="754d28be").kernels] == ["big"]


def test_a_dump_is_scanned_under_its_own_path():
    rows = scan([str(DUMPS / "gemm_exp-sm_90")]).kernels
    assert [(row.source[-14:], row.counts["exp"] > 0) for row in rows] == [
        ("gemm_exp-sm_90", True)
    ] * 2


def test_a_dumps_kernels_are_told_apart(cli):
    lines = cli("scan", DUMPS / "gemm_exp-sm_90" / "manifest.json").out.splitlines()
    assert [line.split()[-1] for line in lines[3:5]] == ["gemm_exp:triton", "gemm_exp:cutile"]


def test_workers_give_what_one_process_gives(nvdisasm, tmp_path, monkeypatch):
    results = []
    for workers in (1, 3):
        monkeypatch.setenv("ASMSCOPE_CACHE", str(tmp_path / str(workers)))
        monkeypatch.setattr(scanning, "most_workers", lambda count=workers: count)
        results.append(scan([str(DATA / "host.o")], unregistered=True))
    assert results[0] == results[1]
    assert len(results[0].kernels) == 30


def test_a_repeat_reads_nothing_until_the_file_changes(folder, monkeypatch):
    monkeypatch.setattr(scanning.cache, "reader_identity", lambda: "fixed")
    first = scan([str(folder)])
    with monkeypatch.context() as patched:
        patched.delattr(Scanner, "add")
        assert scan([str(folder / "a.ptx")]).kernels == first.kernels
        assert len(scan([str(folder / "a.ptx")], kernel="big", counts=["load"]).kernels) == 1
    (folder / "a.ptx").write_text(PTX.replace("big", "bag"))
    assert "bag" in [row.name for row in scan([str(folder)]).kernels]


def test_a_library_that_changed_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning.cache, "reader_identity", lambda: "fixed")
    library = shutil.copy(FATBIN, tmp_path / "lib")
    first = scan([str(library)], arch="sm_90", ptx=True)
    with monkeypatch.context() as patched:
        patched.delattr(scanning, "find_parts")
        assert scan([str(library)], arch="sm_90", ptx=True) == first
    library.write_bytes(library.read_bytes() * 2)
    assert len(scan([str(library)], arch="sm_90", ptx=True).kernels) == 2 * len(first.kernels)


def test_one_bad_file_costs_one_row(cli, folder):
    run = cli("scan", folder, "--csv")
    rows = list(csv.DictReader(io.StringIO(run.out)))
    assert (run.status, len(rows)) == (1, 6)
    assert [row["source"] for row in rows if row["error"]] == [str(folder / "broken.cubin")]
    assert "broken.cubin: truncated" in " ".join(cli("scan", folder).out.split())


def test_an_unparsed_statement_marks_its_row(cli, tmp_path):
    (tmp_path / "a.ptx").write_text(PTX.replace("bar.sync", "bar.sync ]]"))
    run = cli("scan", tmp_path, "--json")
    incomplete = [row for row in json.loads(run.out)["kernels"] if not row["complete"]]
    assert (run.status, [row["name"] for row in incomplete]) == (1, ["shares"])


def test_with_no_nvdisasm_the_resources_remain(monkeypatch):
    monkeypatch.setenv("ASMSCOPE_NVDISASM", "no-such-program")
    with_ptx, _, without = scan([FATBIN], kernel="shares").kernels
    assert (with_ptx.counted_in, with_ptx.counts["sync"]) == ("ptx", 1)
    assert (without.registers, without.instructions, without.counts["sync"]) == (14, None, None)
    assert "no such program" in without.note


def test_with_no_path_it_reads_the_compilers_caches(cli, folder, tmp_path, monkeypatch):
    for variable in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_TILE_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    assert "no compiler has a cache here" in cli("scan").err
    shutil.copytree(folder, tmp_path / "TRITON_CACHE_DIR")
    shutil.copytree(folder, tmp_path / "TORCHINDUCTOR_CACHE_DIR" / "triton" / "0")
    assert len(json.loads(cli("scan", "--json").out)["kernels"]) == 10


@pytest.mark.parametrize("form", [[], ["--csv"], ["--json"]])
def test_names_stay_inert(cli, tmp_path, form):
    code = "\t\tFunction : =cmd|[red]\x1b]0;x\x07\n/*0000*/ EXIT ;\n"
    (tmp_path / "\x1b[2J.sass").write_text(code)
    out = cli("scan", tmp_path, *form).out
    assert "[red]" in out
    assert not {"\x1b", "\x07"} & set(out)
    assert ",=" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing: no such file or folder"),
        ([DATA / "zoo.ptx", "--count", "global-loads"], "did you mean global-load"),
        ([DATA / "zoo.ptx", "--sort", "size"], "use one of name, arch"),
        ([DATA / "zoo.ptx", "--kernel", "x"], "no kernel matches x"),
        ([FATBIN, "--arch", "sm_80"], "no code for sm_80; it has sm_90"),
        ([DATA / "zoo.cu"], "no PTX or SASS was found"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, message):
    run = cli("scan", *arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err.splitlines()[-1]


def test_standard_input_is_scanned_and_never_cached(cli, monkeypatch):
    for name in ("first", "second"):
        listing = f"Function : {name}\n/*0000*/ EXIT ;\n".encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(listing)))
        (row,) = json.loads(cli("scan", "-", "--json").out)["kernels"]
        assert (row["source"], row["name"]) == ("<stdin>", name)
