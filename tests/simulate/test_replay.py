"""A replay is in causal order, and its trace holds the bytes that instructions touch."""

import numpy as np
import pytest
from assembled import assembled
from launched import subject_of
from zoo import DUMPS

from asmscope.analysis.subject import Subject
from asmscope.analysis.sync.replayed import Replayed, bad_waits, described_handoffs
from asmscope.core.selection import Selection
from asmscope.simulate.trace.events import Async, Exit
from asmscope.simulate.trace.footprints import matrix
from asmscope.workflows.inputs import subjects


def cutile(arch):
    return subjects([f"{DUMPS}/gemm_exp-{arch}:cutile"], Selection(shape="512x512x512"))[0][0]


def places(footprint):
    return {
        footprint.first + at
        for at in range(footprint.bits.bit_length())
        if footprint.bits >> at & 1
    }


@pytest.mark.parametrize(("arch", "blocks"), [("sm_90", 1), ("sm_100", 2)])
def test_cutile_loads_then_multiplies_then_takes_its_exps(arch, blocks):
    log = Replayed(cutile(arch)).log
    assert (log.faults, log.unknown, len(log.trace.blocks)) == ([], {}, blocks)
    assert sum(isinstance(x.event.operation, Exit) for x in log.moments) == 8 * blocks
    order = {moment: at for at, moment in enumerate(log.moments)}
    for phase in log.phases:
        assert all(order[signal] < order[wait] for signal in phase.signals for wait in phase.waits)
    reached, ran = [0] * len(log.trace.warps), []
    for moment in log.moments:
        stretch = log.trace.warps[moment.warp][reached[moment.warp] : moment.position + 1]
        reached[moment.warp] = moment.position + 1
        code = (x for each in stretch if each.lanes for x in each.instructions)
        ran += [name for x in code for name in x.classes & {"tma-load", "mma", "exp", "tma-store"}]
    assert list(dict.fromkeys(ran)) == ["tma-load", "mma", "exp", "tma-store"]


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_the_mmas_read_just_the_bytes_of_a_that_the_copies_brought(arch):
    """The tensor maps come from the cubin's host code, and the descriptors from its PTX."""
    events = {each for warp in Replayed(cutile(arch)).log.trace.warps for each in warp}

    def touched(kind, writes):
        found = (x.operation for x in events if kind in x.instruction.classes and x.operation)
        footprints = {t.footprint for x in found for t in x.touches if t.writes == writes}
        return [places(x) for x in footprints if (x.memory, x.block) == ("shared", 0)]

    read = set().union(*touched("mma", False))
    boxes = [box for box in touched("tma-load", True) if box & read]
    assert len(boxes) >= 10
    assert all(box <= read for box in boxes)


@pytest.mark.parametrize(("mode", "width"), [(1, 128), (2, 64), (3, 32)])
def test_a_descriptor_steps_through_a_swizzled_tile(mode, width):
    """As TMA lays a tile out: bits 4 and up of an address are XORed with bits 7 and up."""
    for step in range(width // 32):
        descriptor = (2048 + 32 * step) // 16 | (8 * width // 16) << 32 | mode << 62
        plain = 2048 + width * np.arange(64)[:, None] + 32 * step + np.arange(32)
        swizzled = plain ^ (plain >> 7) % (width // 16) << 4
        found = matrix(0, descriptor, False, range(64), 16, 16, False)
        assert places(found) == set(swizzled.ravel().tolist())


def test_a_tensor_map_built_on_the_device_gives_its_copies_their_size():
    fields = (
        ["rank", "1"],
        ["box_dim", "0, 32"],
        ["box_dim", "1, 8"],
        ["elemtype", "6"],
        ["element_stride", "1, 1"],
    )
    body = "".join(
        f"tensormap.replace.tile.{name}.shared::cta.b1024.b32 [smem], {value};"
        for name, value in fields
    )
    body += """
    tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
    [%rd1], [smem], 128; INIT smem+128 1; @%p90 EXPECT smem+128 512;
    @%p90 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
    [smem+1024], [%rd1, {%n, %n}], [smem+128]; PHASE smem+128 0;"""
    log = Replayed(subject_of(body, threads=32)).log
    (copy,) = (x.event.operation for x in log.moments if isinstance(x.event.operation, Async))
    assert (copy.size, log.faults, log.trace.assumptions) == (32 * 8 * 2, [], ())


def test_handoffs_are_counted_where_there_is_a_launch():
    found = {(x.producer, x.consumer, x.times) for x in described_handoffs(cutile("sm_100"))}
    passes = 512 // 32
    assert {("load", "mma", passes), ("mma", "load", passes), ("mma", "epilogue", 1)} <= found


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_a_cubin_alone_gives_the_counts_of_its_handoffs(arch):
    def counted(subject):
        return sorted((x.producer, x.consumer, x.times) for x in described_handoffs(subject))

    whole = cutile(arch)
    bare = Subject.of(whole.kernel)
    vars(bare.code).update(ptx=None)
    assert bare.ptx is None
    assert counted(bare) == counted(whole)
    assert bad_waits(bare) == ()


@pytest.mark.compilers
def test_a_wait_that_never_ends_is_found_in_a_cubin_alone():
    kernel = subject_of("INIT smem 65; bar.sync 0; ARRIVE smem; PHASE smem 0; ret;")
    (hang,) = bad_waits(assembled(kernel.kernel.module.ptx, "sm_100a", kernel.launch, bare=True))
    assert hang.kind == "hang"
    assert hang.instructions[0].opcode.startswith("SYNCS.PHASECHK")
