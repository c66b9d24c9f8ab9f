"""A shortened trace, weighted, runs what the whole one runs, and still replays to its end."""

from collections import Counter
from pathlib import Path

import pytest

from asmscope.analysis.subject import Subject
from asmscope.core.selection import Selection
from asmscope.estimate.blocks import SyncTracer
from asmscope.estimate.shorten import shortened
from asmscope.simulate.replay.driver import Replay
from asmscope.workflows.inputs import load

DUMPS = Path(__file__).parents[2] / "dumps"


@pytest.mark.parametrize(
    "input", ["gemm_exp-sm_90:triton", "gemm_exp-sm_90:cutile", "gemm_exp-tuned:triton_tuned"]
)
def test_the_weights_make_up_for_what_is_cut(input):
    bundle = load(f"{DUMPS}/{input}", Selection(shape="8192x8192x1024"))
    subject = Subject.of(bundle.variants[0].kernels[0])
    trace = SyncTracer(subject.sass_flow, subject.launch, subject.cubin, 10**6).trace(0)
    short, weights = shortened(trace, 0.05)
    assert sum(map(len, short.warps)) < sum(map(len, trace.warps)) / 2
    for whole, events, own in zip(trace.warps, short.warps, weights, strict=True):
        counts = Counter()
        for event, weight in zip(events, own, strict=True):
            counts[event.instruction] += weight
        assert counts == pytest.approx(Counter(each.instruction for each in whole))
    log = Replay(short).finish()
    assert not [each for each in log.faults if each.kind == "hang"]
    assert not log.unknown


@pytest.mark.compilers
@pytest.mark.parametrize("variant", ["triton", "cutile"])
def test_a_very_long_loop_is_traced_in_part_and_counted_whole(variant, monkeypatch):
    bundle = load(f"gemm_exp:{variant}", Selection("sm_90", "128x524288x128"))
    subject = Subject.of(bundle.variants[0].kernels[0])

    def traced():
        return SyncTracer(subject.sass_flow, subject.launch, subject.cubin, 10**8).trace(0)

    def by_instruction(tally):
        counts = Counter()
        for event, times in tally.items():
            counts[event.instruction] += times
        return counts

    part = traced()
    monkeypatch.setattr(SyncTracer, "most_events", None)
    whole = traced()
    assert sum(map(len, part.warps)) < sum(map(len, whole.warps)) / 4
    for tally, events in zip(part.tallies, whole.warps, strict=True):
        assert by_instruction(tally) == pytest.approx(Counter(x.instruction for x in events))
    log = Replay(shortened(part, 0.002)[0]).finish()
    assert (log.faults, log.unknown) == ([], {})
