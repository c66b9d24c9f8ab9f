"""The choice of a plan, and the launches that follow from it."""

import random

import pytest

from asmscope import cdiv
from asmscope.kernels.gemm_exp.plans import Product, candidates, choose, resident
from asmscope.kernels.gemm_exp.workload import case


@pytest.mark.parametrize("arch", [90, 100, 120])
def test_any_shape_gets_a_plan_that_fits_covers_c_and_needs_no_zeroing(arch):
    draw = random.Random(arch)
    for _ in range(40):
        M, K, N = (8 * round(2 ** draw.uniform(0, 11)) for _ in range(3))
        dtype, layout = draw.choice(["float32", "bfloat16"]), draw.choice(["row", "column"])
        product = Product(M, K, N, 4 if dtype == "float32" else 2, layout == "row", arch)
        plan, made = choose(product), case(M, K, N, arch=arch, dtype=dtype, b_layout=layout)
        launch = made.variants["triton_tuned"][-1]
        whole, split = launch.constants["WHOLE"], launch.constants["SPLIT"]
        shared = cdiv(M, plan.m) * cdiv(N, plan.n) - whole
        scratch = {each.name: each for each in made.tensors if each.role == "scratch"}
        assert resident(plan, product)
        assert launch.grid == (whole + shared * split,)
        assert scratch["partials"].shape[0] >= shared * split * plan.m * plan.n
        assert scratch["arrivals"].shape[0] >= shared
        assert "each call" not in {each.zeroed for each in scratch.values()}
        assert plan.transpose or arch == 90 or not product.b_is_awkward


def test_k_is_split_only_where_tiles_are_few():
    assert choose(Product(64, 16384, 64, 2, True, 90)).split > 1
    assert choose(Product(16384, 256, 16384, 2, True, 90)).split == 1


def test_settings_that_are_given_are_kept():
    product = Product(1552, 2064, 3088, 4, True, 90)
    for plan in candidates(product):
        settings = {name: getattr(plan, name) for name in plan._fields[3:]}
        assert choose(product, plan.tile, **settings) == plan


def test_no_part_of_a_split_is_left_without_a_step():
    launch = case(64, 64, 64, arch=90, tile="64x64x32", split=8).variants["triton_tuned"][-1]
    assert launch.constants["STEPS"] == 8


@pytest.mark.parametrize(
    "settings",
    [{"tile": "96x96x32"}, {"tile": "64x112x32"}, {"tile": "64x96x32", "swap": True}, {"split": 0}],
)
def test_a_plan_that_the_kernel_cannot_run_is_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))}="):
        choose(Product(512, 512, 512, 2, True, 90), **settings)
