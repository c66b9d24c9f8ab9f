"""The verdicts that end the report of `asmscope bench`.

Does a custom kernel pay against PyTorch?
                          time        verdict          best    at largest  why
  layernorm_gelu float32  device      pays throughout  triton       2.50x  fusion
                          end to end  pays throughout  cuda         2.49x

Why, at the largest shape
  - layernorm_gelu float32, 64x2048x1024: triton 98% and PyTorch 39% of a copy's bandwidth, in 1 and
    2 steps.

What fusing gained
                          shape         variant  unfused µs  fused µs               gain
  layernorm_gelu float32  64x2048x1024  triton          512       259  1.98x (1.97-1.98)
  layernorm_gelu float32  64x2048x1024  cuda            513       259  1.98x (1.97-1.99)
"""

from collections.abc import Sequence
from itertools import takewhile

from asmscope.analysis.timing.sweeps import Payoff, SweepVerdict
from asmscope.analysis.timing.timings import Timing
from asmscope.core.grouping import group_by
from asmscope.core.numbers import figure, ratio_text
from asmscope.core.problem import settings_text, shape_text
from asmscope.report.document import Bullets, Cell, Section, Table, Text, Tone
from asmscope.report.views.timing_cells import speedup_text

_TONES: dict[str, Tone] = {"pays": "good", "loses": "warning", "no clear difference": "faint"}


def series_label(of: SweepVerdict | Timing) -> str:
    """Such as `attention float16 causal=true`."""
    dtype = of.dtype if isinstance(of, SweepVerdict) else of.settings.get("dtype")
    dtype = dtype if isinstance(dtype, str) else None
    others = {name: value for name, value in of.changed.items() if name != "dtype" or not dtype}
    return " ".join(filter(None, (of.workload, dtype, settings_text(others))))


def verdict_sections(verdicts: Sequence[SweepVerdict]) -> list[Section]:
    runs = group_by(verdicts, lambda verdict: verdict.run)
    sections = []
    for run, of_run in runs.items():
        which = f" (run {run})" if len(runs) > 1 else ""
        judged = [verdict for verdict in of_run if verdict.device or verdict.end_to_end]
        if judged:
            title = f"Does a custom kernel pay against PyTorch?{which}"
            sections.append(Section(title, [verdict_table(judged)]))
            why = [Bullets([_why(verdict) for verdict in judged if verdict.device])]
            sections.append(Section(f"Why, at the largest shape{which}", why))
        if any(verdict.fusions for verdict in of_run):
            sections.append(Section(f"What fusing gained{which}", [fusion_table(of_run)]))
    return sections


def verdict_table(verdicts: Sequence[SweepVerdict]) -> Table:
    rows: list[list[Cell]] = []
    for verdict in verdicts:
        for where, payoff in (("device", verdict.device), ("end to end", verdict.end_to_end)):
            if payoff:
                last = payoff.contests[-1]
                on_device = payoff is verdict.device
                rows.append(
                    [
                        series_label(verdict) if on_device or not verdict.device else "",
                        *(where, _every_answer(payoff), last.variant),
                        ratio_text(last.speedup.ratio),
                        verdict.cause if on_device else "",
                    ]
                )
    return Table(["", "time", "verdict", "best", "at largest", "why"], rows, align="llllrl")


def answer_text(payoff: Payoff) -> Text:
    first = payoff.contests[0].shape
    if payoff.from_shape == payoff.contests[-1].shape:
        sizes = f"at {shape_text(payoff.from_shape)}"
    elif payoff.from_shape == first:
        sizes = "" if payoff.answer == "no clear difference" else "throughout"
    else:
        sizes = f"from {shape_text(payoff.from_shape)} up"
    return Text(f"{payoff.answer} {sizes}".strip(), _TONES[payoff.answer])


def _every_answer(payoff: Payoff) -> Text:
    """The largest shape's answer must not hide a clear win or loss at the others."""
    last, count = answer_text(payoff), len(payoff.contests)
    earlier = takewhile(lambda contest: contest.shape != payoff.from_shape, payoff.contests)
    others = []
    for answer, contests in group_by(earlier, lambda contest: contest.answer).items():
        if answer != "no clear difference":
            ratios = sorted(contest.speedup.ratio for contest in contests)
            span = " to ".join(dict.fromkeys(ratio_text(x) or "" for x in (ratios[0], ratios[-1])))
            also = "also " * (answer == payoff.answer)
            others.append(f"{also}{answer} at {len(contests)} of {count} shapes ({span})")
    if others and payoff.answer == "no clear difference":
        return Text("; ".join([*others, last.text]))
    return Text("; ".join([last.text, *others]), last.tone)


def _why(verdict: SweepVerdict) -> str:
    assert verdict.device
    largest = verdict.device.contests[-1].shape
    text = f"{series_label(verdict)}, {shape_text(largest)}: {verdict.evidence}."
    if verdict.launch_bound_to and verdict.launch_bound_to != largest:
        text += f" Up to {shape_text(verdict.launch_bound_to)} the launch sets the time."
    return text


def fusion_table(verdicts: Sequence[SweepVerdict]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(series_label(verdict), shape_text(fusion.shape), fusion.variant),
            *(figure(fusion.unfused_us), figure(fusion.fused_us), speedup_text(fusion.speedup)),
        ]
        for verdict in verdicts
        for fusion in verdict.fusions
    ]
    return Table(["", "shape", "variant", "unfused µs", "fused µs", "gain"], rows, align="lllrrr")
