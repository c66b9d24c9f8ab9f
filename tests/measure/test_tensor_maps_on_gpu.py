"""Tensor maps, against the driver and against what a GPU of sm_90 or later copies."""

import random
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from asmscope.core.launch import Buffer, Launch, Member, Struct
from asmscope.core.module import Kernel
from asmscope.core.selection import Selection
from asmscope.core.tensor_map import ELEMENT_BITS, Im2col, TensorMap, decode_tensor_map
from asmscope.measure.arguments import encode_tensor_map, packer
from asmscope.measure.driver import local_arch
from asmscope.measure.launch import LoadedVariant
from asmscope.workflows.inputs import load

pytestmark = [pytest.mark.gpu, pytest.mark.compilers]

TILE = 16384
PLAIN = TensorMap("x", (8, 64), 0, "uint16", (64, 64), (128,), offset=256)
CUBE = replace(PLAIN, shape=(8, 64, 32), stride_bytes=(4096, 64), box=(2, 4, 32))


def drawn_map(draw):
    rank, dtype = draw.randint(1, 5), draw.choice(list(ELEMENT_BITS)[:13])
    interleave = draw.choice([0, 0, 16, 32]) if rank > 2 else 0
    swizzle = 32 if interleave == 32 else draw.choice([0, 32, 64, 128])
    inner = draw.randint(1, (swizzle or 128) // 16) * 128 // ELEMENT_BITS[dtype]
    steps = tuple(draw.randint(1, 8) for _ in range(rank))
    return TensorMap(
        tensor=None,
        box=(*(draw.randint(1, 256 if rank == 2 else 3) for _ in range(rank - 1)), inner),
        swizzle_bytes=swizzle,
        dtype=dtype,
        shape=tuple(draw.randint(1, 1 << draw.randint(1, 31)) for _ in range(rank)),
        stride_bytes=tuple(32 * draw.getrandbits(draw.randint(1, 35)) for _ in range(rank - 1)),
        element_strides=steps if max(steps) > 1 and draw.random() < 0.5 else (),
        interleave_bytes=interleave,
        l2_promotion_bytes=draw.choice([0, 64, 128, 256]),
        nan_fill="float" in dtype and draw.random() < 0.5,
    )


def test_the_decoder_reads_what_the_driver_encodes():
    import torch

    address, draw = torch.zeros(1, device="cuda").data_ptr(), random.Random(0)
    for _ in range(2000):
        stated = drawn_map(draw)
        assert decode_tensor_map(encode_tensor_map(stated, address)) == (address, stated)


def test_a_map_that_is_moved_equals_one_that_is_encoded_there():
    import torch

    address, draw = torch.zeros(1 << 20, device="cuda").data_ptr(), random.Random(1)
    for _ in range(200):
        stated = drawn_map(draw)
        pack = packer(stated)
        assert pack(address) != pack(address + 4096) == packer(stated)(address + 4096)


@pytest.fixture(scope="module")
def copy():
    """Gives what one copy leaves in shared memory, and whether it ended a wait for `box_bytes`."""
    import torch

    source = Path(__file__).with_name("probes") / "boxes.cu"
    (module,) = load(str(source), Selection(local_arch())).modules
    x = (torch.arange(1 << 20, device="cuda") % 199).to(torch.uint8)

    def run(tensor_map):
        out = torch.zeros(TILE + 64, dtype=torch.uint8, device="cuda")
        kind = 0 if tensor_map.im2col else len(tensor_map.shape)
        numbers = struct.pack("<ii48x", tensor_map.box_bytes or 0, kind)
        members = Member(0, tensor_map), Member(128, Buffer("out", 16)), Member(136, numbers)
        launch = Launch("one_box", (1, 1, 1), (1, 1, 1), (Struct(members),))
        LoadedVariant([Kernel(module, "one_box", launch)], 0).launch({"x": x, "out": out})
        *tile, ended = out[16 : 17 + TILE].tolist()
        return tile, ended

    return run


def test_a_structure_is_launched_with_its_map_its_pointer_and_their_offsets(copy):
    tile, ended = copy(PLAIN)
    assert ended
    assert tile[:1025] == [*(at % 199 for at in range(256, 1280)), 0xEE]


@pytest.mark.parametrize(
    "tensor_map",
    [
        replace(PLAIN, swizzle_bytes=128),
        replace(PLAIN, box=(8, 32), swizzle_bytes=128),
        replace(PLAIN, box=(8, 8), swizzle_bytes=32),
        replace(PLAIN, box=(7, 24)),
        replace(PLAIN, element_strides=(3, 1)),
        replace(PLAIN, element_strides=(2, 2)),
        CUBE,
        replace(CUBE, box=(20, 16), im2col=Im2col((0,), (0,))),
        replace(CUBE, box=(20, 16), im2col=Im2col((0,), (0,)), element_strides=(1, 2, 1)),
    ],
)
def test_a_box_has_the_bytes_that_are_said(copy, tensor_map):
    tile, ended = copy(tensor_map)
    written = [at for at, byte in enumerate(tile) if byte != 0xEE]
    assert (len(written), ended) == (tensor_map.box_bytes, 1)
    assert tensor_map.shared_bytes - 128 < written[-1] < tensor_map.shared_bytes
