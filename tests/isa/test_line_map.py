import json
import shutil

import pytest
from isa_samples import BUILDS, DUMPS, sample

from asmscope.core.selection import Selection
from asmscope.isa.line_map import ANCHORS, LineMap
from asmscope.isa.ptx.parser import parse_ptx
from asmscope.isa.sass.parser import parse_sass
from asmscope.workflows.inputs import subjects

COMMENTS = "// a comment\n" * 200


def analysed(cli, folder, ptx):
    folder.mkdir()
    shutil.copy(min(DUMPS.glob("gemm_exp-sm_90/code/*triton*.cubin")), folder / "k.cubin")
    (folder / "k.ptx").write_text(ptx)
    return json.loads(cli("analyze", folder, "--json").out)["kernels"][0]


def test_findings_move_with_the_lines_of_the_ptx(cli, tmp_path):
    ptx = sample("ptx", arch="sm_90")
    before, after = (
        [each["place"] for each in analysed(cli, tmp_path / name, text)["findings"]]
        for name, text in (("plain", ptx), ("moved", COMMENTS + ptx))
    )
    assert any(place["ptx_line"] and place["isa"] == "sass" for place in before)
    assert after == [
        place | {"ptx_line": place["ptx_line"] and place["ptx_line"] + 200} for place in before
    ]


def test_ptx_that_was_edited_is_not_linked_and_a_note_says_so(cli, tmp_path):
    ptx = sample("ptx", arch="sm_90").replace("bar.sync", "fence.acq_rel.cta; bar.sync", 1)
    kernel = analysed(cli, tmp_path / "edited", ptx)
    assert "made from other PTX" in json.dumps(kernel)
    places = [each["place"] for each in kernel["findings"]]
    assert not any(place["ptx_line"] and place["sass_address"] for place in places)


@pytest.mark.parametrize(("compiler", "arch"), BUILDS)
def test_each_exp_leads_to_an_exp_of_the_ptx(compiler, arch):
    [subject, *_], *_ = subjects([f"{DUMPS}/gemm_exp-{arch}:{compiler}"], Selection())
    made = [i for i, each in enumerate(subject.sass.instructions) if "exp" in each.classes]
    origins = [subject.ptx.instructions[subject.line_map.origin(index)] for index in made]
    assert origins
    assert all("exp" in each.classes for each in origins)


def test_with_no_copy_in_the_cubin_lines_are_believed_only_if_the_anchors_agree():
    sass = parse_sass(sample("sass")).functions[0]
    assert any(each.classes & ANCHORS for each in sass.instructions)
    assert LineMap(sass, parse_ptx(sample("ptx")).functions[0]).linked
    assert LineMap(sass, parse_ptx(COMMENTS + sample("ptx")).functions[0]).mismatched


@pytest.mark.parametrize("compiler", ["triton", "cutile"])
def test_each_wgmma_leads_to_its_own_whatever_line_ptxas_gave_it(compiler):
    [subject, *_], *_ = subjects([f"{DUMPS}/gemm_exp-sm_90:{compiler}"], Selection())
    made = [at for at, each in enumerate(subject.sass.instructions) if "mma" in each.classes]
    written = [at for at, each in enumerate(subject.ptx.instructions) if "mma" in each.classes]
    assert sorted(map(subject.line_map.origin, made)) == written
