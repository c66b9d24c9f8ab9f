import struct
from dataclasses import replace

import pytest

from asmscope import InputError
from asmscope.core.launch import Buffer, Member, Struct
from asmscope.core.tensor_map import TensorMap
from asmscope.measure import arguments
from asmscope.measure.arguments import pack_constant, pack_parameters, packer

MAP = TensorMap("a", (8, 64), 128, "float16", (512, 64), (256,))


@pytest.mark.parametrize(
    ("value", "code"), [(-2, "<i"), (2**32 - 1, "<I"), (-(2**40), "<q"), (0.1, "<f"), (0.1, "<d")]
)
def test_a_number_takes_the_size_that_the_cubin_declares(value, code):
    assert pack_constant(value, struct.calcsize(code)) == struct.pack(code, value)


@pytest.mark.parametrize(
    ("value", "size"),
    [
        *((2**32, 4), (1e300, 4), (0.5, 2), (Buffer("a"), 4), (Buffer("a"), 16), (MAP, 8)),
        (Struct((Member(2, b"abc"),)), 4),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(value, size):
    with pytest.raises(ValueError, match="does not fit"):
        pack_constant(value, size)


def test_nothing_that_the_launch_leaves_out_is_made_up():
    whole = Struct((Member(0, b"abcd1234"), Member(8, Buffer("a"))))
    assert pack_constant(whole, 16) == b"abcd1234" + bytes(8)
    with pytest.raises(ValueError, match="does not give byte 16"):
        pack_constant(whole, 20)
    with pytest.raises(ValueError, match="does not give the map's swizzle_bytes"):
        pack_constant(replace(MAP, swizzle_bytes=None), 128)


def test_arguments_are_held_against_the_cubins_parameters(shipped_variants):
    (kernel,) = shipped_variants[1].kernels
    assert [len(value) for value in pack_parameters(kernel)] == [8, 4, 4, 4, 4] * 3
    short = replace(kernel.launch, args=kernel.launch.args[1:])
    with pytest.raises(InputError, match="takes 15 parameters, and its launch has 14"):
        pack_parameters(replace(kernel, launch=short))


def test_a_pointer_has_its_offset():
    assert packer(Buffer("a", 48))(4096) == struct.pack("<Q", 4144)


@pytest.mark.parametrize(("rows", "kept"), [(512, False), (513, True)])
def test_bit_85_is_cleared_in_the_map_of_a_tensor_under_128_kib(monkeypatch, rows, kept):
    pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(arguments, "encode_tensor_map", lambda *_: b"\xff" * 128)
    words = struct.unpack("<16q", packer(replace(MAP, shape=(rows, 64)))(4096))
    assert words == (-1, -1 if kept else ~(1 << 21), *[-1] * 14)
