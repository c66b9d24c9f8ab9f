"""Sorts each row, as a router sorts its experts' scores. The width is a power of two."""

from asmscope import Case, Tensor, Tolerance, Triton, Workload


def case(R: int, W: int, *, rows: int = 4, warps: int = 4):
    x, y = Tensor("x", "float32", (R, W)), Tensor("y", "float32", (R, W), role="output")
    kernel = Triton(
        source="triton_kernel.py",
        function="row_sort",
        grid=(R // rows,),
        args=[x, y],
        constants={"ROWS": rows, "W": W},
        options={"num_warps": warps},
    )
    return Case(
        tensors=[x, y],
        reference="y = x.sort(1, descending=True).values",
        tolerance=Tolerance(),
        variants={"triton": kernel},
    )


workload = Workload(
    name="row_sort",
    case=case,
    shapes=[(32768, 256)],
    tune={"triton": {"rows": [1, 2, 4], "warps": [1, 4, 8]}},
)
