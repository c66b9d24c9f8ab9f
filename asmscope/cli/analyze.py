from importlib import import_module
from typing import Annotated

import typer

from asmscope.cli import options
from asmscope.cli.output import emit, exit_if_failed, progress_bar
from asmscope.cli.page import Html, write_page
from asmscope.core.selection import Selection


def command(
    inputs: options.Inputs,
    selection: Selection = options.selection(*options.SELECTION, "assemble"),
    start: Annotated[
        str, typer.Option("--from", metavar="CLASS", help="Where the window starts.")
    ] = "mma",
    end: Annotated[str, typer.Option("--to", metavar="CLASS", help="Where it ends.")] = "exp",
    everything: bool = options.everything(help="List every opcode, loop, finding and kernel."),
    form: str = options.formats("json", "markdown", "csv"),
    html: Html = None,
) -> None:
    """Compare kernels side by side: findings, counts, loops, roles and stored timings.

    --csv has the columns label, name, variant, arch, code_hash, complete, section, scope, metric,
    value and basis. The sections are ptx, sass, ptx opcodes, sass opcodes, resources, occupancy,
    window, executed, findings and timings. A scope is such as `total`, `outside loops`, `loop L1`
    or `role mma`; or a window's form, a finding's severity and loop, or a timing's shape and GPU.
    A finding's value is its weight.
    """
    from asmscope.workflows.analyze import analyze

    def load_report() -> None:
        import_module("asmscope.report.views.analyze")
        import_module("asmscope.report.terminal")

    with progress_bar() as progress:
        result, found = analyze(inputs, selection, start, end, progress, load_report)
    from asmscope.analysis.analyze import COLUMNS
    from asmscope.report.csv import to_csv
    from asmscope.report.views.analyze import document

    if html:
        from asmscope.workflows.page_data import of_analysis

        page_data = of_analysis(result, found, inputs, selection)
        report, in_full = document(result, everything), document(result, True)
        write_page(html, report, page_data, [*inputs, selection.launch], in_full)
    emit(form, result, lambda: document(result, everything), lambda: to_csv(COLUMNS, result.rows()))
    exit_if_failed(not result.complete)
