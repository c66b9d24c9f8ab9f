"""The backward pass of RMS normalisation. Each block sums its own rows' part of dw."""

from asmscope import Case, Tensor, Tolerance, Triton, Workload

REFERENCE = """
inverse = torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6)
normed = x * inverse
scaled = dy * weight
dx = inverse * (scaled - normed * (scaled * normed).mean(1, keepdim=True))
partial_dw = (dy * normed).view(-1, rows, W).sum(1)
"""


def case(R: int, W: int, *, rows: int = 16, warps: int = 8):
    x, dy = Tensor("x", "bfloat16", (R, W)), Tensor("dy", "bfloat16", (R, W))
    weight, dx = Tensor("weight", "bfloat16", (W,)), Tensor("dx", "bfloat16", (R, W), role="output")
    tensors = [x, weight, dy, dx, Tensor("partial_dw", "float32", (R // rows, W), role="output")]
    kernel = Triton(
        source="triton_kernel.py",
        function="rms_backward",
        grid=(R // rows,),
        args=[*tensors, rows, W],
        constants={"BLOCK": 1 << (W - 1).bit_length()},
        options={"num_warps": warps},
    )
    return Case(
        tensors=tensors,
        reference=REFERENCE,
        tolerance=Tolerance(relative=8e-3, absolute=1e-3),
        flops=11 * R * W,
        variants={"triton": kernel},
    )


workload = Workload(
    name="rms_backward",
    case=case,
    shapes=[(8192, 3072)],
    tune={"triton": {"rows": [4, 16, 64], "warps": [4, 8, 32]}},
)
