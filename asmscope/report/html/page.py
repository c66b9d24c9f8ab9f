"""Puts the page together. Jinja escapes all text; the scripts set it only as text."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from importlib.metadata import version
from itertools import takewhile

import jinja2
from markupsafe import Markup

from asmscope.analysis.kernel.titles import titles_of
from asmscope.analysis.page_data import KernelPage, PageData
from asmscope.core.names import short_name
from asmscope.core.problem import shape_text
from asmscope.core.text import first_few, plural, printable
from asmscope.report.document import Document, Picture, Section, Table, Text, as_text
from asmscope.report.html import charts, listings
from asmscope.report.html.lanes import draw_lanes
from asmscope.report.html.marks import marks_of
from asmscope.report.html.paths import path_shortener
from asmscope.report.views.verify import correctness_section

_SCRIPTS = ("rows.js", "layout.js", "panes.js", "aligned.js", "page.js")
# The first words of the sections that open a page. "Does" is "Does a custom kernel pay".
_LEADING = ("Failed", "Kernels", "Does", "Correctness", "Findings")
_MOST_NAMED = 3


def to_html(
    document: Document,
    page_data: PageData,
    typed: Sequence[str] = (),
    in_full: Document | None = None,
) -> str:
    """`in_full` is the report with --all. Its findings go in a collapsed section of the page.

    A report whose `in_full` has a section on correctness has said enough of that in brief.
    """
    kernels = page_data.kernels
    shorten = path_shortener(typed, {line.file for each in kernels for line in each.source})
    titles = dict(zip(map(id, kernels), _titles(kernels), strict=True))
    numbers = {id(each): number for number, each in enumerate(kernels)}
    marks = [marks_of(each, number) for number, each in enumerate(kernels)]
    targets = {id(item): mark.target for each in marks for mark in each for item in mark.about}
    sections = [section for section in document.sections if section.blocks]
    fuller = [section for section in in_full.sections if section.blocks] if in_full else []
    if kernels and "Correctness" not in map(_topic, (*sections, *fuller)):
        checked = {titles[id(each)]: each.summary.correctness for each in kernels}
        found = correctness_section(checked, everything=False)
        scope = Text(
            "Of the code on this page, at the launch that is named under the panes.", "faint"
        )
        sections.append(Section(found.title, [*found.blocks, scope]))
    # These go under the charts, so that what was measured comes before an estimate.
    plots = [each for each in sections if not each.printed or _topic(each) == "Estimated"]
    opening, rest = _split([x for x in sections if x not in plots], bool(page_data.measured))
    style, script = _asset("page.css"), "".join(map(_asset, _SCRIPTS))
    return (
        _environment(shorten)
        .get_template("page.html")
        .render(
            title=_page_title(document.title, page_data),
            version=version("asmscope"),
            style=Markup(style),
            script=Markup(script),
            style_hash=_hash(style),
            script_hash=_hash(script),
            opening=opening,
            plots=plots,
            has_estimate="Estimated" in map(_topic, plots),
            folded={each.title: each for each in fuller if _topic(each) == "Findings"},
            rest=rest,
            target_of=lambda text: targets.get(id(text.about)),
            charts=charts.draw_charts(page_data.measured),
            left_out=page_data.left_out,
            picked_with=page_data.picked_with,
            kernels=[
                {
                    "title": titles[id(each)],
                    "lanes": draw_lanes(each, number),
                    "marks": marks[number],
                    "notes": listings.notes_of(each),
                    "panes": listings.panes_of(each),
                }
                for number, each in enumerate(kernels)
            ],
            aligned=[
                {
                    "title": f"{titles[id(each.a)]} against {titles[id(each.b)]}",
                    "sides": [_with_file(titles[id(x)], x) for x in (each.a, each.b)],
                    "alignment": each.alignment,
                    "data": listings.aligned_rows(each, numbers[id(each.a)], numbers[id(each.b)]),
                }
                for each in page_data.aligned
            ],
        )
    )


def to_fragment(document: Document, in_full: Document | None = None) -> str:
    """The report alone, for a notebook. `in_full` is folded under it."""
    template = _environment(str).get_template("fragment.html")
    return template.render(document=document, in_full=in_full, target_of=lambda text: None)


def _environment(shorten: Callable[[str], str]) -> jinja2.Environment:
    def presentable(value: object) -> object:
        is_text = isinstance(value, str) and not isinstance(value, Markup)
        return shorten(printable(str(value))) if is_text else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=presentable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "as_text": as_text,
        "kind": lambda block: type(block).__name__,
        "image": _image,
        "plural": plural,
        "label": charts.label_of,
        "shape": shape_text,
    }
    return environment


def _page_title(title: str, page_data: PageData) -> str:
    """A page is read away from its command, so it names the workloads and the targets."""
    kernels = [each.summary for each in page_data.kernels]
    timed = [timing.workload for group in page_data.measured for timing in group.timings]
    subjects = [each.case.workload if each.case else short_name(each.name) for each in kernels]

    def unsaid(names: Iterable[str | None]) -> str:
        said = set(re.findall(r"\w+", title))
        missing = [x for x in dict.fromkeys(names) if x and not said >= set(re.findall(r"\w+", x))]
        return ", ".join(first_few(missing, _MOST_NAMED))

    # sm_90a is sm_90 with its own instructions allowed.
    archs = [each.arch for each in kernels if each.arch and each.arch.rstrip("af") not in title]
    about, targets = unsaid(subjects or timed), unsaid(archs)
    return f"{about}: " * bool(about) + title + f", for {targets}" * bool(targets)


def _with_file(title: str, kernel: KernelPage) -> str:
    """Two builds of one function differ only in where they came from."""
    summary = kernel.summary
    return title if summary.case or summary.label in title else f"{title}, from {summary.label}"


def _titles(kernels: Sequence[KernelPage]) -> list[str]:
    titles = {}
    for side in {each.side for each in kernels}:
        own = [each for each in kernels if each.side == side]
        for each, title in zip(own, titles_of([each.summary for each in own]), strict=True):
            has_side = not side or (len(side) > 1 and side in title)
            titles[id(each)] = title if has_side else f"{side}: {title}"
            arch = each.summary.arch
            if arch and arch not in title and any(arch != x.summary.arch for x in kernels):
                titles[id(each)] += f" {arch}"
    return [titles[id(each)] for each in kernels]


def _split(sections: Sequence[Section], charted: bool) -> tuple[list[Section], list[Section]]:
    """The sections that go above the charts, and those that go below."""
    alerts = list(takewhile(lambda section: not section.title, sections))
    leading = [section for word in _LEADING for section in sections if _topic(section) == word]
    if not (leading or charted):
        return list(sections), []
    # A first section in words is the answer. One of figures can wait for the charts.
    first = [each for each in sections[:1] if not isinstance(each.blocks[0], Table)]
    opening = [*(alerts or [each for each in first if each not in leading]), *leading]
    placed = set(map(id, opening))
    return opening, [section for section in sections if id(section) not in placed]


def _topic(section: Section) -> str:
    """The first word of its title, after any kernel's name."""
    return section.title.rpartition(": ")[2].partition(" ")[0]


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(inline: str) -> Markup:
    return Markup(f"'sha256-{_base64(hashlib.sha256(inline.encode()).digest())}'")


def _image(picture: Picture) -> Markup:
    """As an image, an SVG file can run no script and load nothing."""
    return Markup(f"data:image/svg+xml;base64,{_base64(picture.svg.encode())}")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
