"""The report of `explain`: one rule's page, or the list of rules.

bank-conflict: Shared-memory accesses collide in their banks

  At most a warning. Shared accesses that take at least twice the wavefronts that ...

Fix
  Triton    Triton chooses this layout, and the source cannot pad it. Other block sizes ...
"""

from asmscope.analysis.findings.pages import Page, Pages
from asmscope.core.front_ends import FRONT_ENDS
from asmscope.core.numbers import error_text, figure
from asmscope.report.document import Block, Cell, Code, Document, Section, Table, Text
from asmscope.report.views.timing_cells import speedup_text


def list_document(pages: Pages) -> Document:
    rows: list[list[Cell]] = [
        [page.rule, page.severity, speedup_text(page.effect.speedup) if page.effect else None]
        for page in pages.rules
    ]
    gpus = " and ".join(sorted({page.effect.gpu for page in pages.rules if page.effect}))
    measured = f"The speed-up is that of each rule's example, on an {gpus}. " * bool(gpus)
    blocks: list[Block] = [
        Table(["Rule", "At most", "Speed-up from the fix"], rows, "lll"),
        Text(f"{measured}For a rule's page: asmscope explain RULE", "faint"),
    ]
    return Document("Rules", [Section("", blocks)])


def page_document(page: Page) -> Document:
    other = "other" if "cuda" in page.fixes else "CUDA C++" if len(page.fixes) > 1 else ""
    titles = {name: front_end.title for name, front_end in FRONT_ENDS.items()}
    fixes: list[list[Cell]] = [[titles.get(x, other), fix] for x, fix in page.fixes.items()]
    severity = "Advice" if page.severity == "advice" else "A warning"
    example = page.example
    return Document(
        f"{page.rule}: {page.title}",
        [
            Section("", [Text(f"{severity}. {page.detects}")]),
            Section("Likely cause", [Text(page.cause)]),
            Section("Fix", [Table(["", ""], fixes, "ll") if other else Text(page.fixes["any"])]),
            Section(f"Example: {example.file}", [Code(example.source.splitlines())]),
            Section("Slow against fast", _compared(page)),
            Section("To see the finding", [Code([example.command])]),
        ],
    )


def _compared(page: Page) -> list[Block]:
    example, effect = page.example, page.effect
    rows: list[list[Cell]] = [[name, x, example.fast[name]] for name, x in example.slow.items()]
    verdict = Text("It has not been timed.", "faint")
    if effect:
        rows.append(["median time, µs", *map(figure, effect.median_us)])
        rows.append(["largest error", *map(error_text, effect.max_abs_error)])
        gain = speedup_text(effect.speedup)
        method = f"on an {effect.gpu}, {effect.runs} runs each with L2 flushed"
        verdict = Text(f"Speed-up measured {method}: {gain.text}.", gain.tone)
    return [Table(["", "slow", "fast"], rows), verdict]
