"""The plans of the CUDA C++ kernel, and when `tuned` is that kernel."""

import random

import pytest

from asmscope import Cuda
from asmscope.kernels.gemm_exp.persistent import Plan, candidates, choose
from asmscope.kernels.gemm_exp.plans import Product
from asmscope.kernels.gemm_exp.workload import case


def test_any_shape_gets_a_launch_that_fits_and_covers_the_product():
    draw = random.Random(0)
    for _ in range(40):
        M, K, N = (8 * round(2 ** draw.uniform(0, 11)) for _ in range(3))
        dtype, layout = draw.choice(["float32", "bfloat16"]), draw.choice(["row", "column"])
        (launch,) = case(M, K, N, arch=90, dtype=dtype, b_layout=layout).variants["tuned"]
        rows, columns, height, steps = launch.args[3:7]
        given = launch.constants
        down, across, split = 1 + given["SHARE_B"], 1 + given["SHARE_A"], given["SPLIT"]
        assert rows * down * given["TILE_M"] >= M
        assert columns * across * given["TILE_N"] >= N
        assert steps * 128 >= K * given["SIZE"]
        assert steps >= split
        assert 1 <= height <= rows
        assert launch.grid[0] % (down * across * split) == 0
        assert split == 1 or launch.grid[0] == rows * columns * split
        assert launch.dynamic_shared <= 227 * 1024
        assert max(max(each.block) for each in launch.args[:3]) <= 256


def test_k_is_split_only_where_tiles_are_few_and_tiles_are_shared_where_they_are_many():
    assert choose(Product(64, 16384, 64, 2, True, 90)).split > 1
    large = choose(Product(8192, 8192, 8192, 2, True, 90))
    assert (large.split, bool(large.share)) == (1, True)


def test_every_plan_can_be_given_by_its_text():
    product = Product(1552, 2064, 3088, 4, True, 90)
    assert choose(product, "64x128/4") == Plan(64, 128, split=4)
    assert [choose(product, str(plan)) for plan in candidates(product)] == candidates(product)


@pytest.mark.parametrize("plan", ["big", "72x64", "64x96", "256x256", "64x64/5", "192x192/2", ""])
def test_a_plan_that_the_kernel_cannot_run_is_refused(plan):
    with pytest.raises(ValueError, match=f"plan={plan}: expected"):
        choose(Product(512, 512, 512, 2, True, 90), plan)


@pytest.mark.parametrize(
    "settings",
    [{"arch": 100}, {"tile": "64x64x32"}, {"split": 2}, {"swap": False}, {"known_k": False}],
)
def test_another_target_or_a_setting_of_tritons_makes_tuned_the_triton_kernel(settings):
    assert isinstance(case(512, 512, 512, arch=90).variants["tuned"][0], Cuda)
    variants = case(512, 512, 512, **{"arch": 90, **settings}).variants
    assert variants["tuned"] == variants["triton_tuned"]
