"""The pull of the first S bodies on each of N. A body is x, y, z and a charge."""

from asmscope import Case, Cuda, Tensor, Tolerance, Workload

REFERENCE = """
apart = bodies[None, :S, :3] - bodies[:, None, :3]
strength = bodies[:S, 3] * (apart.square().sum(2) + 0.01) ** -1.5
pull = (apart * strength[:, :, None]).sum(1)
"""


def case(N: int, S: int, *, threads: int = 128, own: int = 2):
    bodies = Tensor("bodies", "float32", (N, 4))
    pull = Tensor("pull", "float32", (N, 3), role="output")
    kernel = Cuda(
        source="kernel.cu",
        function="n_body",
        grid=(N // (threads * own),),
        block=(threads,),
        args=[bodies, pull, S],
        constants={"THREADS": threads, "OWN": own},
    )
    return Case(
        tensors=[bodies, pull],
        reference=REFERENCE,
        tolerance=Tolerance(relative=1e-4, absolute=2e-3),
        flops=19 * N * S,
        variants={"cuda": kernel},
    )


workload = Workload(
    name="n_body",
    case=case,
    shapes=[(65536, 2048)],
    tune={"cuda": {"threads": [32, 128, 512], "own": [1, 2, 4]}},
)
