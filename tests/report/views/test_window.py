from small_kernels import ptx_flow

from asmscope.analysis.kernel.window import Window, window_in
from asmscope.report.document import Table, as_text
from asmscope.report.views.window import window_section


def blocks(body, **options):
    return window_section([("k", window_in(ptx_flow(body)))], **options).blocks


def test_operations_that_are_in_line_order_too_are_marked():
    summary, table = blocks("MMA %f1;\nbar.sync 0;\ncp.async.wait_group 0;\nEXP %f1;")
    assert summary.text == (
        "k: 2 sync operations (2 blocking) between mma (line 10) and ex2 (line 13). "
        "In the listing, 1 stands between them (*)."
    )
    assert [[as_text(cell).text for cell in row] for row in table.rows] == [
        ["11", "bar.sync *", "blocks"],
        ["12", "cp.async.wait_group", "blocks"],
    ]


def test_a_missing_exp_is_loud():
    (text,) = blocks("MMA %f1;")
    assert (text.text, text.tone) == ("k: it has no EXP.", "bad")


def test_an_unresolved_window_gives_its_reason_and_its_line_order():
    summary, table = blocks("MMA %f1; bar.sync 0; EXP %f2;")
    assert "not known: no EXP uses" in summary.text
    assert isinstance(table, Table)


def test_a_long_window_says_what_it_leaves_out():
    body = f"MMA %f1; {'bar.sync 0;' * 15} EXP %f1;"
    _, table, rest = blocks(body)
    assert (len(table.rows), rest.text) == (12, "and 3 more; --all lists them")
    assert len(blocks(body, everything=True)[1].rows) == 15


def test_with_no_code_nothing_is_said_of_line_order():
    window = Window(status="unresolved", reason="there is no code to read", start="mma", end="exp")
    (summary,) = window_section([("k", window)]).blocks
    assert summary.text == "k: the way between them is not known: there is no code to read."
