"""One step of AdamW, with gradients in bf16."""

from asmscope import Case, Tensor, Tolerance, Triton, Workload, cdiv

REFERENCE = """
new_mean = 0.9 * mean + 0.1 * gradient
new_square = 0.99 * square + 0.01 * gradient * gradient
new_weight = 0.999 * weight - 0.01 * new_mean / (new_square.sqrt() + 1e-6)
"""


def case(N: int, *, block: int = 1024, warps: int = 4):
    tensors = [
        Tensor("weight", "float32", (N,)),
        Tensor("gradient", "bfloat16", (N,)),
        Tensor("mean", "float32", (N,)),
        Tensor("square", "float32", (N,), positive=True),
        *(Tensor(f"new_{n}", "float32", (N,), role="output") for n in ("weight", "mean", "square")),
    ]
    kernel = Triton(
        source="triton_kernel.py",
        function="adamw",
        grid=(cdiv(N, block),),
        args=[*tensors, N],
        constants={"BLOCK": block},
        options={"num_warps": warps},
    )
    return Case(
        tensors=tensors,
        reference=REFERENCE,
        tolerance=Tolerance(relative=1e-5, absolute=1e-5),
        flops=13 * N,
        variants={"triton": kernel},
    )


workload = Workload(
    name="adamw",
    case=case,
    shapes=[(6_000_000,)],
    tune={"triton": {"block": [64, 256, 2048], "warps": [2, 4, 16]}},
)
