import json
import re

import pytest
from launched import subject_of
from small_kernels import ptx_text

from asmscope.analysis.page_data import PageData
from asmscope.report.document import Bullets, Code, Document, Picture, Section, Table, Text
from asmscope.report.html.page import to_html
from asmscope.workflows import page_data

MARKUP = '</script><!--<b id="stray">&amp;'
SOURCE = "def k():\n    total = 0\n    for _ in range(n):\n        total += x\n    store(total)\n"
MARKED = "\n" * 9 + "@triton.jit\ndef k(): ...\n"  # past the lines that a page shows
COUNTING = """.loc 1 2 0
mov.u32 %r98, 0;
top:
.loc 1 4 0
add.f32 %f1, %f1, %f1;
.loc 1 3 0
AGAIN top;
.loc 1 5 0
st.global.f32 [%rd1], %f1;
ret;"""


@pytest.fixture(scope="module")
def study(page_of, shipped):
    return page_of("analyze", shipped / "gemm_exp-sm_90", "--shape", "512x512x512")


def counting_kernel(folder, body=COUNTING, source=SOURCE, launched=True):
    """Three blocks of two warps, ten passes each."""
    (folder / "k.py").write_text(source + MARKED, encoding="utf-8")
    text = ptx_text(body, ".reqntid 64") + f'.file 1 "{folder / "k.py"}"\n'
    (folder / "k.ptx").write_text(text, encoding="utf-8")
    if launched:
        launch = {"kernel": "k", "grid": [3, 1, 1], "block": [64, 1, 1], "args": [10, "ptr"]}
        (folder / "launch.json").write_text(json.dumps(launch), encoding="utf-8")
    return folder / "k.ptx"


def row(page, pane, text):
    return page.locator(f"[data-pane={pane}] .row", has_text=text).first


def current(page, pane):
    return page.locator(f"[data-pane={pane}] .row[aria-selected=true]")


def is_in_view(located):
    return located.evaluate(
        """node => { const box = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(box.left + 9, box.top + 9)); }"""
    )


def panes_shown(page):
    return [each.get_attribute("data-pane") for each in page.locator("[data-pane]:visible").all()]


def test_the_verdict_and_the_findings_come_first(visit, study):
    page = visit(study)
    titles = page.locator("h2").all_inner_texts()
    assert [title.split()[0] for title in titles[:6]] == [
        *("Findings", "Timings", "Estimated", "Timeline", "Warp", "Source,")
    ]
    assert page.inner_text("main").count("race, hang or bad access") == 1
    assert "Instructions in the code" in titles
    assert "Likely cause" not in page.inner_text("#summary")
    page.click("#summary summary")
    assert "Likely cause" in page.inner_text("#summary")


def test_a_finding_moves_all_three_panes_and_back_returns(visit, study):
    page = visit(study)
    page.select_option("#code select", "cutile")
    finding = page.locator("#summary a", has_text="narrow-access").first
    finding.click()
    assert "tl.load(b_ptrs" in current(page, "source").inner_text()
    assert "cp.async" in current(page, "ptx").inner_text()
    assert "LDGSTS" in current(page, "sass").inner_text()
    assert all(is_in_view(current(page, pane)) for pane in ("source", "ptx", "sass"))
    page.go_back()
    page.locator("h1").wait_for()
    assert page.evaluate("() => new Promise(done => setTimeout(() => done(scrollY), 300))") == 0


def test_each_window_operation_leads_to_its_line(visit, study):
    page = visit(study)
    rows = page.locator("section:has(h2:text('Between the MMA')) tbody tr").all()
    assert len(rows) > 5
    for each in rows:
        each.locator("a").dispatch_event("click")
        line, operation = each.locator("td").all_inner_texts()[:2]
        assert current(page, "ptx").locator(".position").inner_text() == line
        assert operation.split(".")[0] in current(page, "ptx").inner_text()


def test_a_source_line_and_a_step_of_the_picture_lead_to_their_code(visit, study):
    page = visit(study)
    row(page, "source", "tl.dot").click()
    assert current(page, "ptx").get_attribute("class").count("lit") == 1
    assert page.locator("[data-pane=ptx] .lit", has_text="wgmma.mma_async").count() >= 1
    step = page.locator("#roles .step.exp text").last
    step.click()
    assert page.input_value("#code select") == "cutile"
    assert "ct.exp" in current(page, "source").inner_text()
    assert "MUFU.EX2" in current(page, "sass").inner_text()
    assert page.inner_text("[data-pane=ptx] small").split()[0] == step.text_content()[5:]


def test_the_keyboard_alone_searches_and_moves(visit, study):
    page = visit(study)
    page.keyboard.press("/")
    page.keyboard.type("mufu.ex2")
    assert page.inner_text("#code output") == "1 of 32"
    page.keyboard.press("Shift+Enter")
    assert page.inner_text("#code output") == "32 of 32"
    assert current(page, "sass").locator("mark").inner_text() == "MUFU.EX2"
    assert "ex2" in current(page, "ptx").inner_text()
    page.focus("[data-pane=source] .rows")
    for key in ("ArrowRight", "End"):
        page.keyboard.press(key)
    assert page.evaluate("() => document.activeElement.ariaLabel") == "PTX"
    assert is_in_view(current(page, "ptx"))
    page.locator("#summary a").first.press("Enter")
    first, lit = current(page, "ptx").inner_text(), page.inner_text("[data-pane=ptx] small")
    page.keyboard.press("n")
    assert "cp.async" in current(page, "ptx").inner_text() != first
    assert page.inner_text("[data-pane=ptx] small") == lit


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_theme_and_fits_a_phone(visit, study, scheme):
    page = visit(study, width=380, color_scheme=scheme)

    def is_dark():
        colour = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() == (scheme == "light")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 380


def test_rows_show_their_executions(visit, page_of, tmp_path):
    page = visit(page_of("analyze", counting_kernel(tmp_path)))
    assert panes_shown(page) == ["source", "ptx"]
    hot, cold = row(page, "ptx", "add.f32"), row(page, "ptx", "st.global")
    assert [each.locator(".runs").inner_text() for each in (hot, cold)] == ["60", "6"]
    assert ["shade-8" in each.get_attribute("class") for each in (hot, cold)] == [True, False]
    assert row(page, "source", "for _ in").locator(".runs").inner_text() == "180"
    assert "loop L1, 10 passes" in page.locator("#roles svg").text_content()
    cold.click()
    assert "store(total)" in current(page, "source").inner_text()


def test_with_no_launch_it_shades_by_depth_and_gives_no_count(visit, page_of, tmp_path):
    path = counting_kernel(tmp_path, launched=False)
    (tmp_path / "k.py").unlink()
    page = visit(page_of("analyze", path))
    assert "Shaded by loop depth" in page.inner_text("#code")
    assert "k.py (not found)" in page.inner_text("[data-pane=source]")
    assert page.locator(".runs").count() == 0
    assert "shade-3" in row(page, "ptx", "add.f32").get_attribute("class")


def test_sass_alone_is_one_pane_that_draws_few_of_its_rows(visit, page_of, tmp_path):
    lines = (f"/*{16 * at:04x}*/ IADD3 R1, R1, {at:#x}, RZ ;" for at in range(3000))
    (tmp_path / "k.sass").write_text(
        "\n".join(["Function : k", *lines, f"/*{16 * 3000:04x}*/ EXIT ;"]), encoding="utf-8"
    )
    page = visit(page_of("analyze", tmp_path / "k.sass"))
    assert panes_shown(page) == ["sass"]
    page.locator("[data-pane=sass] .rows").press("End")
    assert "EXIT" in current(page, "sass").inner_text()
    assert page.locator(".row").count() < 80


def test_of_many_kernels_some_are_left_out_and_it_says_so(visit, page_of, tmp_path):
    count = page_data.MOST_KERNELS + 3
    text = "".join(
        f"Function : k{n}\n/*0000*/ MOV R{n}, RZ ;\n/*0010*/ EXIT ;\n" for n in range(count)
    )
    (tmp_path / "many.sass").write_text(text, encoding="utf-8")
    page = visit(page_of("analyze", tmp_path / "many.sass"))
    assert "leaves out the code of 3 kernels. Pick some with --kernel." in page.inner_text("#code")
    page.select_option("#code select", "k17")
    assert "MOV R17" in page.inner_text("[data-pane=sass]")


def test_the_aligned_diff_steps_to_a_change_and_into_the_panes(visit, page_of, tmp_path):
    filler = "".join(f"xor.b32 %r1, %r1, {n};\n" for n in range(40))
    for name, operation in (("a", "add.s32 %r2, %r1, 7"), ("b", "add.s32 %r2, %r1, 9")):
        body = f"mov.u32 %r1, %t; {filler}{operation}; st.global.b32 [%rd1], %r2; ret;"
        (tmp_path / f"{name}.ptx").write_text(ptx_text(body), encoding="utf-8")
    page = visit(page_of("diff", tmp_path / "a.ptx", tmp_path / "b.ptx", "--listing"))
    assert "PTX listing" not in page.locator("h2").all_inner_texts()
    assert page.locator("#aligned .pair").count() == 5
    page.locator("#aligned .rows").press("n")
    assert page.locator("#aligned [aria-selected=true] em").all_inner_texts() == ["7", "9"]
    page.click("#aligned .status a >> nth=1")
    assert page.input_value("#code select").startswith("B: ")
    assert current(page, "ptx").inner_text().endswith("%r1, 9")
    page.fill("#aligned input[type=search]", "%r1, 11")
    assert "%r1, 11" in page.inner_text("#aligned [aria-selected=true]")


@pytest.fixture(scope="module")
def race(page_of, tmp_path_factory):
    """B has lost A's barrier."""
    folder = tmp_path_factory.mktemp("race")
    body = "st.shared.u32 [%r1], %t;\n{}\nld.shared.u32 %r3, [smem+128];\nret;"
    for name, between in (("good", "bar.sync 0;"), ("bad", "")):
        ptx = subject_of(body.format(between)).kernel.module.ptx
        (folder / f"{name}.ptx").write_text(ptx, encoding="utf-8")
    launch = {"kernel": "k", "grid": [3], "block": [64], "dynamic_shared": 1024, "args": [1, "ptr"]}
    (folder / "launch.json").write_text(json.dumps(launch), encoding="utf-8")
    return page_of("diff", folder / "good.ptx", folder / "bad.ptx")


def test_a_hazard_opens_the_page_and_leads_to_both_of_its_lines(visit, race):
    page = visit(race)
    assert "HAZARD: race" in page.inner_text("#summary")
    page.click("#summary a:has-text('orders')")
    assert page.input_value("#code select").startswith("B: ")
    lit = page.locator("[data-pane=ptx] .lit b").all_inner_texts()
    assert lit == ["st.shared.u32", "ld.shared.u32"]
    assert page.inner_text(".marks:visible h3 >> nth=0") == "Hazards"


def test_titles_name_the_kernel_the_target_and_each_half(visit, race, study):
    page = visit(race)
    assert re.fullmatch(r"k: .* \(B\), for sm_\w+ · asmscope", page.title())
    left, right = page.locator(".halves h4").all()
    assert re.fullmatch(r"A: k, from .*good.ptx", left.inner_text())
    assert re.fullmatch(r"B: k, from .*bad.ptx", right.inner_text())
    halves = page.locator("#aligned .pair >> nth=0").locator(".half").all()
    for heading, half in zip((left, right), halves, strict=True):
        assert heading.bounding_box()["x"] == pytest.approx(half.bounding_box()["x"], abs=12)
    title = visit(study).inner_text("h1")
    assert (title.count("gemm_exp"), title.count("sm_90")) == (1, 1)


@pytest.mark.parametrize("detour", [None, "Details"])
def test_coming_back_to_the_page_finds_the_kernel_that_was_picked(visit, study, detour):
    page = visit(study)
    page.select_option("#code select", "cutile")
    if detour:
        page.click(f"header a:text('{detour}')")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert page.input_value("#code select") == "cutile"
    assert "ct." in page.inner_text("[data-pane=source]")


def test_the_keys_go_to_the_listing_in_view_after_a_header_link_and_back(visit, study):
    page = visit(study)

    def moves_down():
        before = int(current(page, "ptx").get_attribute("data-row"))
        page.keyboard.press("ArrowDown")
        return int(current(page, "ptx").get_attribute("data-row")) - before

    page.click("header a:text('Code')")
    assert moves_down() == 1
    page.click("header a:text('Summary')")
    assert moves_down() == 0
    page.wait_for_timeout(300)  # the key scrolls the page
    page.go_back()
    page.locator("#code .viewer").evaluate("node => new Promise(done => setTimeout(done, 300))")
    assert moves_down() == 1
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    assert page.evaluate("() => document.activeElement.ariaLabel") == "SASS"


def test_after_back_from_a_finding_the_keys_scroll_the_page(visit, study):
    page = visit(study)
    page.locator("#summary a").first.click()
    page.go_back()
    settled = "() => new Promise(done => setTimeout(() => done(scrollY), 500))"
    before, line = page.evaluate(settled), current(page, "ptx").inner_text()
    page.keyboard.press("PageDown")
    assert page.evaluate(settled) > before
    assert current(page, "ptx").inner_text() == line


def test_a_place_is_found_as_a_report_prints_it(visit, study):
    page = visit(study)
    for needle, pane, position in (
        ("0x1960", "sass", "1960"),
        ("SASS 0x0040 ", "sass", "0040"),
        ("0x50", "sass", "0050"),
        ("/*0a10*/", "sass", "0a10"),
        ("PTX line 631", "ptx", "631"),
        ("triton_kernel.py:29", "source", "29"),
    ):
        page.fill("#code input[type=search]", needle)
        assert current(page, pane).locator(".position").inner_text() == position
    page.fill("#code input[type=search]", "other.py:29")
    assert page.inner_text("#code output") == "0 found"


def test_panes_are_widened_and_hidden(visit, study):
    page = visit(study)

    def widths():
        return [each.bounding_box()["width"] for each in page.locator("[data-pane]:visible").all()]

    source, ptx, sass = widths()
    grip = page.locator("[data-pane=sass] .grip")
    grip.hover()
    box = grip.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] - 150, box["y"] + 200)
    page.mouse.up()
    grip.press("ArrowLeft")
    assert widths() == pytest.approx([source, ptx - 190, sass + 190], abs=5)
    grip.dblclick()
    assert widths() == pytest.approx([source, ptx, sass], abs=1)
    for name in ("places", "source", "ptx"):
        page.click(f"[data-toggle={name}]")
    assert panes_shown(page) == ["sass"] and widths()[0] > source + ptx + sass + 150
    assert page.is_disabled("[data-toggle=sass]")
    page.fill("#code input[type=search]", "PTX line 631")
    assert panes_shown(page) == ["ptx", "sass"] and is_in_view(current(page, "ptx"))


def test_control_bits_are_put_in_words(visit, study):
    page = visit(study)
    assert "scoreboard" in page.inner_text("#code .legend")
    page.fill("#code input[type=search]", "0x19d0")
    assert current(page, "sass").locator(".control").inner_text() == "s3 y b1"
    words = "s3: stalls 3 cycles; y: yields to another warp; b1: waits for scoreboard 1"
    assert words in page.inner_text("#code .status")
    assert current(page, "sass").locator(".control").get_attribute("title") == words
    in_a_diff = page.evaluate("text => withControlInWords(text)", "B-1----:R-:W-:Y:S03")
    assert in_a_diff == f"({words})"


def test_markup_in_a_kernel_is_shown_as_text(visit, page_of, tmp_path):
    path = counting_kernel(tmp_path, source=SOURCE.replace("total += x", MARKUP))
    page = visit(page_of("analyze", path))
    row(page, "ptx", "add.f32").click()
    assert MARKUP in current(page, "source").inner_text()
    page.fill("#code input[type=search]", "<b id")
    assert MARKUP in page.inner_text("#code .status")
    assert page.locator("#stray").count() == 0


def test_markup_in_a_document_is_shown_as_text(visit, tmp_path):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="9"><g id="stray"/></svg>'
    blocks = [Text(MARKUP, "bad"), Table([MARKUP], [[MARKUP]]), Bullets([MARKUP]), Code([MARKUP])]
    document = Document(MARKUP, [Section(MARKUP, [*blocks, Picture(svg, MARKUP)])])
    (tmp_path / "page.html").write_text(to_html(document, PageData()), encoding="utf-8")
    page = visit(tmp_path / "page.html")
    assert page.inner_text("main").count(MARKUP) == 8
    assert page.locator("#stray").count() == 0
    assert page.locator("img").evaluate("image => image.naturalWidth") == 40


def test_the_policy_stops_a_script_that_is_not_the_pages_own(visit, study, tmp_path):
    added = "<script>document.title = 'ran'</script></main>"
    text = study.read_text(encoding="utf-8").replace("</main>", added)
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    page = visit(tmp_path / "page.html")
    assert page.title() != "ran"
    assert "Content Security Policy" in page.complaints.pop()
