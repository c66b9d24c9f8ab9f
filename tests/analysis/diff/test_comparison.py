from types import SimpleNamespace

from asmscope.analysis.diff.timing_changes import timing_changes


def timing(run, median, gpu="H100", code=""):
    case = {"gpu": gpu, "cache": "flushed", "shape": {"n": 8}, "workload": "w", "changed": {}}
    case |= {"status": "ok", "variant": code, "rivals": ()}
    return SimpleNamespace(
        run=run, code_hashes=(code,), median_us=median, interval_us=(median, median), **case
    )


def test_a_speed_up_is_claimed_only_within_one_run():
    (together,) = timing_changes([timing("r", 30)], [timing("r", 10)])
    (apart,) = timing_changes([timing("r", 30)], [timing("s", 10)])
    assert (together.speedup.ratio, together.speedup.clear) == (3, True)
    assert (apart.median_us, apart.speedup) == ((30, 10), None)
    assert not list(timing_changes([timing("r", 30)], [timing("r", 10, gpu="H200")]))


def test_an_earlier_run_that_timed_both_is_preferred():
    a, b = timing("late", 31, code="a"), timing("early", 10, code="b")
    (change,) = timing_changes([a], [b], [timing("early", 30, code="a"), b, a])
    assert (change.median_us, change.speedup.ratio) == ((30, 10), 3)
