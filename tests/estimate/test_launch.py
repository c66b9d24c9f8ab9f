"""Kernels whose time follows from one measured figure of the hardware."""

import tomllib
from functools import cache
from pathlib import Path

import pytest

from asmscope.analysis.estimates.kernel import Estimated
from asmscope.analysis.subject import ModuleCode, Subject
from asmscope.build.standalone import compile_cuda
from asmscope.core.gpus import require_gpu
from asmscope.core.launch import Buffer, Launch
from asmscope.core.module import Kernel
from asmscope.core.selection import Selection

pytestmark = pytest.mark.compilers

MEASURED = tomllib.loads((Path(__file__).parents[2] / "benchmarks/hardware/h100.toml").read_text())
SMS, MB = 132, 1 << 20


@cache
def code():
    return ModuleCode(compile_cuda(Path(__file__).with_name("kernels.cu"), Selection("sm_90")))


def estimated(name, blocks, threads=256, n=0, gpu="H100"):
    buffers = (Buffer(each, size=1024 * MB) for each in ("x", "at", "y"))
    launch = Launch(name, (blocks, 1, 1), (threads, 1, 1), (*buffers, n))
    return Estimated(Subject(Kernel(code().module, name, launch), code()), require_gpu(gpu))


def test_a_large_copy_takes_what_the_microbenchmark_took():
    found = estimated("copy", 256 * MB // 4096).summary()
    assert (found.limit, found.dram_bytes) == ("dram", pytest.approx(512 * MB, rel=0.01))
    assert found.time_us == pytest.approx(MEASURED["dram"]["copy.dirty_l2.256MB"], rel=0.06)
    assert estimated("copy", 256 * MB // 4096, gpu="H200").time_us < 0.8 * found.time_us


def test_one_block_is_limited_by_the_launch():
    found = estimated("copy", 1).summary()
    assert (found.limit, found.time_us) == ("launch", pytest.approx(4.8, abs=0.4))


def test_dram_fetches_more_than_a_lone_sector():
    dense, sparse = (estimated("strided", 8192, n=n).summary().dram_bytes for n in (1, 64))
    threads = 8192 * 256
    assert dense == pytest.approx(8 * threads, rel=0.02)
    assert sparse > 64 * threads


def test_a_dependent_chain_takes_its_latency_however_long():
    for n in (3200, 320_000):
        found = estimated("chain", 1, 32, n)
        assert found.timing.cycles == pytest.approx(n * MEASURED["pipes"]["FFMA.latency"], rel=0.2)
    summary = found.summary()
    assert summary.limit == "latency"
    assert max(loop.passes for loop in summary.roles[0].loops) == 10_000


def test_many_warps_fill_the_special_function_pipe():
    found = estimated("exponentials", SMS * 8, n=4096)
    each_scheduler = 16 * 4096 * MEASURED["pipes"]["MUFU_EX2.interval"]
    assert found.timing.cycles == pytest.approx(each_scheduler, rel=0.05)
    assert found.summary().limit == "xu"
    sass = found.timing.recording.flow.function.instructions
    exponentials = [at for at, each in enumerate(sass) if "exp" in each.classes]
    assert found.cost_us(exponentials) > 0.5 * found.timing.us
    assert found.cost_us(range(len(sass))) == pytest.approx(found.timing.us)


def test_one_block_too_many_costs_a_wave():
    full, over = (estimated("exponentials", SMS + more, 1024, 1024).timing.us for more in (0, 1))
    assert over / full == pytest.approx(2, rel=0.05)


def test_blocks_of_unequal_work_are_averaged():
    blocks = SMS * 8 * 8
    passes = sum(block // 16 for block in range(blocks)) * 8 / (4 * SMS)
    busy = estimated("triangle", blocks).timing
    assert busy.loads["xu"] * busy.cycles == pytest.approx(8 * passes, rel=0.05)


def test_a_small_table_stays_in_the_caches():
    found = estimated("table", 4096, n=256).summary()
    written = 4096 * 1024
    assert found.dram_bytes == pytest.approx(written, rel=0.05)
    assert found.l2_bytes < 6 * written


def test_atomics_on_one_address_go_one_at_a_time():
    each = MEASURED["l2"]["atomic_add_f32.one_address"] / 1e3
    assert estimated("one_address", 65536, 32).timing.us == pytest.approx(65536 * each, rel=0.1)


def test_addresses_from_data_widen_the_range_and_keep_their_pattern():
    plain, rows, gather = (
        estimated(x, 16384, n=1).summary() for x in ("strided", "rows", "gather")
    )
    assert not plain.assumptions
    assert "addresses of LDG" in gather.assumptions[0]
    assert gather.range_us[1] / gather.range_us[0] > 1.3 * plain.range_us[1] / plain.range_us[0]
    assert rows.l2_bytes < 1.2 * plain.l2_bytes < gather.l2_bytes / 3


def test_a_loop_that_data_ends_has_no_time():
    found = estimated("ragged", 1024).summary()
    assert (found.time_us, found.range_us, found.limit) == (None, None, None)
    assert "how often loop" in found.reason
    assert found.at_least_us > 3


def test_a_sine_is_taken_to_go_its_usual_way():
    assert estimated("sine", 16384).time_us < 2 * estimated("strided", 16384, n=1).time_us


def test_the_timeline_draws_the_inner_loop_of_a_nest():
    estimate = estimated("tiles", 1, 32, n=200).summary()
    inner = max(estimate.roles[0].loops, key=lambda loop: loop.passes)
    assert (len(estimate.roles[0].loops), estimate.timeline.loop) == (2, inner.name)
