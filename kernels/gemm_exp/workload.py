"""C = exp(A @ B), in Triton, in cuTile and in CUDA C++."""

from math import sqrt
from typing import Literal

from asmscope import Case, CuTile, Tensor, Tolerance, Torch, Triton, Workload, cdiv
from asmscope.kernels.gemm_exp import persistent, plans, tuned

STUDY_TILE = "64x64x32"


def case(
    M: int,
    K: int,
    N: int,
    *,
    arch: int,
    exp: bool = True,
    b_layout: Literal["row", "column"] = "row",  # "column" stores B with K contiguous
    dtype: Literal["float32", "float16", "bfloat16"] = "float32",
    round_tf32: bool = False,  # `triton` only: cuTile always rounds
    # Left at None, these are the study's for its two variants, and chosen for the tuned ones.
    tile: str | None = None,  # M x N x K; the study's is 64x64x32
    stages: int | None = None,  # Triton only; 3
    warps: int | None = None,  # Triton only; 4
    cluster: int | None = None,  # cuTile only: blocks a cluster; 2 on sm_100
    # `triton_tuned` only. With any of these, or a tile, stages or warps, `tuned` is that kernel.
    split: int | None = None,  # blocks that share each tile's K in the last wave; 1 with `tile`
    swap: bool | None = None,  # multiply B's transpose by A's
    transpose: bool | None = None,  # first copy a row-major B so that K is contiguous
    known_k: bool = True,  # compile for this very K
    plan: str | None = None,  # `tuned` on sm_90 only: such as 144x192, 256x128/a or 64x128/4
) -> Case:
    a = Tensor("a", dtype, (M, K), scale=0.1)
    b = Tensor("b", dtype, (K, N), strides=(N, 1) if b_layout == "row" else (1, K), scale=0.1)
    c = Tensor("c", dtype, (M, N), role="output")
    formula = "c = torch.exp(a @ b)" if exp else "c = a @ b"

    # The error of a sum grows with the root of its length, and exp turns it into a relative one.
    unit = 2**-8 if dtype == "bfloat16" else 2**-10
    error = 0.1 * sqrt(K) * unit
    tolerance = Tolerance(unit + error) if exp else Tolerance(unit, absolute=error)

    def tiled(sizes: str) -> tuple[tuple[int, int], dict[str, int]]:
        m, n, k = plans.sizes_of(tile or sizes)
        return (cdiv(M, m), cdiv(N, n)), {"TILE_M": m, "TILE_N": n, "TILE_K": k, "EXP": exp}

    def cutile(sizes: str, blocks: int | None) -> CuTile:
        (rows, columns), constants = tiled(sizes)
        return CuTile(
            source="cutile_kernel.py",
            function="gemm_exp",
            grid=(rows * columns,),
            args=[a, b, c],
            constants=constants,
            options={"num_ctas": blocks if cluster is None else cluster},
        )

    grid, constants = tiled(STUDY_TILE)
    triton = Triton(
        source="triton_kernel.py",
        function="gemm_exp",
        grid=grid,
        args=[a, b, c, M, N, K, *a.strides, *b.strides, *c.strides],
        constants={**constants, "ROUND": round_tf32 and dtype == "float32"},
        options={
            "num_warps": 4 if warps is None else warps,
            "num_stages": 3 if stages is None else stages,
        },
    )
    product = plans.Product(M, K, N, 4 if dtype == "float32" else 2, b_layout == "row", arch)
    given = {"stages": stages, "warps": warps, "split": split, "swap": swap, "transpose": transpose}
    chosen = plans.choose(product, tile, **given)
    launches, scratch = tuned.launches(a, b, c, product, chosen, exp, known_k)
    of_triton = launches if tuned.suits_tma(a, c) else [triton]
    for_triton = tile or not known_k or any(value is not None for value in given.values())
    best = of_triton
    if arch == 90 and tuned.suits_tma(a, c) and (plan or not for_triton):
        best = [persistent.launch(a, b, c, product, persistent.choose(product, plan), exp)]
    return Case(
        tensors=[a, b, c, *scratch],
        reference=formula,
        tolerance=tolerance,
        flops=2 * M * K * N,
        variants={
            "triton": triton,
            "cutile": cutile(STUDY_TILE, 2 if arch == 100 else None),
            "tuned": best,
            "triton_tuned": of_triton,
            "cutile_tuned": cutile(tuned.cutile_tile(product), None),
            "torch": Torch(formula),
        },
    )


TILES = ["64x128x32", "128x64x32", "128x128x32", "128x128x64", "128x256x32", "256x256x32"]
TRITON_GRID = {"tile": TILES, "stages": [2, 3, 4, 6], "warps": [4, 8]}
workload = Workload(
    name="gemm_exp",
    summary="C = exp(A @ B), multiplied as tf32",
    case=case,
    shapes=tuned.SHAPES,
    shape=(1024, 1024, 1024),
    compare=["triton", "cutile", "torch"],
    experiments={
        "narrow-access": "b_layout=column",
        "uncoalesced-access": "b_layout=column",
        "bank-conflict": "b_layout=column",
        "sync-before-epilogue": "exp=off",
        "tf32-truncation": "round_tf32=on",
    },
    tune={
        "triton": {"tile": TILES[:3], "stages": [2, 3, 4], "warps": [4, 8]},
        "cutile": {"tile": TILES[:3], "cluster": [1, 2]},
        "tuned": TRITON_GRID,
        "triton_tuned": TRITON_GRID,
        "cutile_tuned": {"tile": TILES[:5], "cluster": [1, 2]},
    },
)
