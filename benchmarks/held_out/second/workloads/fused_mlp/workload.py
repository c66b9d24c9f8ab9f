"""A narrow two-layer network with a squared ReLU and a residual. The tile must divide."""

from asmscope import Case, CuTile, Tensor, Tolerance, Workload


def case(R: int, D: int, H: int, *, rows: int = 128, hidden: int = 64):
    x, y = Tensor("x", "float16", (R, D)), Tensor("y", "float16", (R, D), role="output")
    up, down = (
        Tensor("up", "float16", (D, H), scale=0.1),
        Tensor("down", "float16", (H, D), scale=0.1),
    )
    kernel = CuTile(
        source="cutile_kernel.py",
        function="fused_mlp",
        grid=(R // rows,),
        args=[x, up, down, y],
        constants={"ROWS": rows, "HIDDEN": hidden, "D": D},
    )
    return Case(
        tensors=[x, up, down, y],
        reference="y = x + (x @ up).relu().square() @ down",
        tolerance=Tolerance(relative=2e-3, absolute=1e-2),
        flops=4 * R * D * H,
        variants={"cutile": kernel},
    )


workload = Workload(
    name="fused_mlp",
    case=case,
    shapes=[(262144, 64, 256)],
    tune={"cutile": {"rows": [64, 128, 256], "hidden": [16, 32, 64]}},
)
