from xml.etree import ElementTree

import pytest

from asmscope.analysis.estimates.results import Activity, Timeline, Track
from asmscope.report.timeline import timeline_picture


def picture(*tracks, blocks=1):
    rows = (
        Track(
            name=f"warp {number}",
            activities=[Activity(start=a, end=b, what=x, source="<k>.py:7") for a, b, x in track],
        )
        for number, track in enumerate(tracks)
    )
    return timeline_picture(Timeline(loop="L1", passes=2, cycles=1000, tracks=rows), "k", blocks)


@pytest.mark.parametrize(("exp", "share"), [((600, 800), 0), ((400, 800), 25), ((0, 200), 100)])
def test_it_says_how_far_the_exp_overlaps_with_any_warp_s_mma(exp, share):
    caption = picture([(0, 400, "tensor")], [(100, 500, "tensor")], [(*exp, "xu")]).caption
    assert "An MMA is at work for 50% of that time." in caption
    assert f" {share}% overlaps with an MMA" in caption


def test_with_no_mma_it_speaks_of_none_and_owns_up_to_other_blocks():
    drawn = picture([(0, 100, "xu"), (100, 1000, "global memory")], blocks=3)
    assert "MMA" not in drawn.caption + drawn.svg
    assert "one of 3 blocks" in drawn.caption


def test_a_long_wait_is_labelled_with_its_source_line_as_text():
    drawn = picture([(0, 5, "a barrier"), (5, 1000, "global memory")])
    texts = list(ElementTree.fromstring(drawn.svg).itertext())
    assert [text for text in texts if "py:7" in text] == ["global memory, <k>.py:7"]
