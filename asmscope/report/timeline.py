"""Draws steady passes of a main loop: a row for each warp, and one for its MMAs.

A pale band runs down the picture wherever an MMA is at work, so that what overlaps with one shows.
"""

from collections.abc import Iterator
from html import escape
from math import floor, log10

from asmscope.analysis.estimates.results import Activity, Timeline
from asmscope.core.text import printable
from asmscope.report.document import Picture

_WIDTH, _LEFT, _RIGHT, _ROW, _KEY = 1200, 150, 30, 32, 220
_LETTER = 6  # about the width of one in a wait's label
_MOST_TICKS = 10
# Work is drawn at full height, in a strong colour. Waits are thin.
_WORK = {
    "tensor": ("#0072b2", "MMA"),
    "xu": ("#d55e00", "EXP and other special functions"),
    "issue": ("#009e73", "other instructions"),
}
_WAITS = {
    "the tensor cores": "#56b4e9",
    "an mbarrier": "#e69f00",
    "a barrier": "#777777",
    "a result": "#bbbbbb",
}
_MEMORY_WAIT, _BAND = "#cc79a7", "#dcebf7"

_Span = tuple[float, float]


def timeline_picture(timeline: Timeline, title: str, resident_blocks: int | None) -> Picture:
    scale = (_WIDTH - _LEFT - _RIGHT) / max(timeline.cycles, 1)
    bottom = len(timeline.tracks) * _ROW + 4
    parts = [_bar(span, scale, 0, bottom, _BAND) for span in _busy(timeline, "tensor")]
    key = {"an MMA is at work": _BAND} if parts else {}
    for number, track in enumerate(timeline.tracks):
        top = number * _ROW
        parts.append(_text(_LEFT - 8, top + 22, track.name, "end"))
        for each in track.activities:
            colour, name = _look(each.what)
            key[name] = colour
            parts += _drawn(each, scale, top, colour)
    parts += _axis(timeline.cycles, scale, bottom)
    for number, name in enumerate(sorted(key, key=lambda name: (name.startswith("waits"), name))):
        x, y = _LEFT + number % 4 * (_KEY + 30), bottom + 44 + number // 4 * 18
        parts.append(f'<rect x="{x}" y="{y - 10}" width="10" height="10" fill="{key[name]}"/>')
        parts.append(_text(x + 14, y, name))
    height = bottom + 70
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        f'height="{height}" font-family="sans-serif" font-size="12" shape-rendering="crispEdges">'
        f"{''.join(parts)}</svg>"
    )
    return Picture(svg, " ".join(_caption(timeline, title, resident_blocks or 1)))


def _caption(timeline: Timeline, title: str, blocks: int) -> Iterator[str]:
    each = f"{timeline.cycles / timeline.passes:,.0f} cycles each"
    yield f"{title}: {timeline.passes} steady passes of SASS loop {timeline.loop}, {each}."
    mmas, special = _busy(timeline, "tensor"), _busy(timeline, "xu")
    if mmas:
        yield f"An MMA is at work for {_length(mmas) / max(timeline.cycles, 1):.0%} of that time."
    if mmas and special:
        both = [(max(a, c), min(b, d)) for a, b in mmas for c, d in special if a < d and c < b]
        share = _length(both) / _length(special)
        yield f"Of the time in EXP and other special functions, {share:.0%} overlaps with an MMA."
    if blocks > 1:
        yield f"This is one of {blocks} blocks on the SM, and another may work while it waits."


def _busy(timeline: Timeline, what: str) -> list[_Span]:
    """When any row does this, with no two spans overlapping."""
    spans: list[_Span] = []
    doing = (x for track in timeline.tracks for x in track.activities if x.what == what)
    for start, end in sorted((each.start, each.end) for each in doing if each.end > each.start):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _length(spans: list[_Span]) -> float:
    return sum(end - start for start, end in spans)


def _is_wait(what: str) -> bool:
    return " " in what  # a pipe's name is one word


def _look(what: str) -> tuple[str, str]:
    """A colour, and a name for the key."""
    if _is_wait(what):
        return _WAITS.get(what, _MEMORY_WAIT), f"waits for {what if what in _WAITS else 'memory'}"
    return _WORK.get(what, _WORK["issue"])


def _drawn(activity: Activity, scale: float, top: int, colour: str) -> Iterator[str]:
    """A picture has no tooltips, so a long wait is labelled with as much as fits."""
    span = activity.start, activity.end
    if not _is_wait(activity.what):
        yield _bar(span, scale, top + 8, 20, colour)
        return
    yield _bar(span, scale, top + 18, 5, colour)
    room = (activity.end - activity.start) * scale / _LETTER
    labels = (activity.source and f"{activity.what}, {activity.source}", activity.source)
    if label := next((x for x in (*labels, activity.what) if x and len(x) <= room), None):
        yield _text(_LEFT + sum(span) / 2 * scale, top + 14, label, "middle", size=10)


def _axis(cycles: float, scale: float, top: int) -> Iterator[str]:
    power = 10 ** floor(log10(max(cycles / _MOST_TICKS, 1)))
    step = next(power * x for x in (1, 2, 5, 10) if cycles <= _MOST_TICKS * power * x)
    yield _bar((0, cycles), scale, top, 1, "#555555")
    yield _text(_LEFT - 16, top + 18, "cycles", "end")
    for tick in range(0, int(cycles) + 1, step):
        yield _bar((tick, tick + 1 / scale), scale, top, 5, "#555555")
        yield _text(_LEFT + tick * scale, top + 18, f"{tick:,}", "middle")


def _bar(span: _Span, scale: float, top: int, height: int, colour: str) -> str:
    x, width = _LEFT + span[0] * scale, (span[1] - span[0]) * scale
    return f'<rect x="{x:.1f}" y="{top}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{escape(printable(text))}</text>"
