"""An fp8 product with a scale for each 1x128 of A and each 128x128 of B. Tiles must divide."""

from asmscope import Case, Tensor, Tolerance, Triton, Workload

REFERENCE = """
left = a * a_scale.repeat_interleave(128, 1)
right = b * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)
c = left @ right.T
"""


def case(M: int, K: int, N: int, *, tile: str = "64x128", warps: int = 4, stages: int = 4):
    m, n = map(int, tile.split("x"))
    tensors = [
        Tensor("a", "float8_e4m3fn", (M, K)),
        Tensor("b", "float8_e4m3fn", (N, K)),
        Tensor("a_scale", "float32", (M, K // 128), scale=0.1, positive=True),
        Tensor("b_scale", "float32", (N // 128, K // 128), scale=0.1, positive=True),
        Tensor("c", "bfloat16", (M, N), role="output"),
    ]
    kernel = Triton(
        source="triton_kernel.py",
        function="scaled_matmul",
        grid=(M // m, N // n),
        args=[*tensors, K, N],
        constants={"TILE_M": m, "TILE_N": n},
        options={"num_warps": warps, "num_stages": stages},
    )
    return Case(
        tensors=tensors,
        reference=REFERENCE,
        tolerance=Tolerance(relative=8e-3, absolute=1e-2),
        flops=2 * M * K * N,
        variants={"triton": kernel},
    )


workload = Workload(
    name="scaled_matmul",
    case=case,
    shapes=[(2048, 7168, 2048)],
    tune={"triton": {"tile": ["64x64", "64x128", "128x64"], "warps": [4, 8], "stages": [2, 4]}},
)
