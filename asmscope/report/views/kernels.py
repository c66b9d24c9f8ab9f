"""How kernels were built, and what of the hardware they use.

               triton                        cutile
Compiler       triton 3.6.0, ptxas 12.9.86   cutile 1.9.0, tileiras 13.5.37
Target         sm_100a, PTX 8.8              sm_100a, PTX 9.5
Uses           tcgen05, cp.async             tcgen05, TMA, clusters of 2, setmaxnreg
"""

from collections.abc import Callable, Mapping

from asmscope.analysis.kernel.summary import KernelSummary
from asmscope.core.grouping import group_by
from asmscope.core.names import demangle, short_name
from asmscope.core.problem import settings_text
from asmscope.report.document import Cell, Section, Table, Text, labelled_rows
from asmscope.report.views.occupancy import occupancy_rows, roofline_rows

_BRIEF_ROWS = ("Occupancy", "Limited by")
_LONGEST_NAME = 200


def kernels_section(kernels: Mapping[str, KernelSummary], everything: bool) -> Section:
    cells: dict[str, Callable[[KernelSummary], Cell]] = {
        "Kernel": lambda kernel: _identity(kernel, everything),
        "Compiler": _compiler,
        "Target": _target,
        "Assumed": _assumptions,
        **({"Options": lambda k: settings_text(k.build.options) or None} if everything else {}),
        "Launch": _launch,
        "Uses": _features,
        "Holds": _resources,
    }
    summaries = list(kernels.values())
    rows = labelled_rows(summaries, cells)
    fitted = occupancy_rows([kernel.occupancy for kernel in summaries])
    if all(roofs := [kernel.roofline for kernel in summaries]):
        fitted += roofline_rows([roof for roof in roofs if roof])
    # The roofline says less than the estimate does, and can seem to contradict it.
    rows += [row for row in fitted if everything or row[0] in _BRIEF_ROWS]
    # Beside an estimate's "limited by", the bare words would read as being about time.
    rows = [["Capped by", *row[1:]] if row[0] == "Limited by" else row for row in rows]
    return Section("Builds", [Table(["", *kernels], rows, "l" * (len(kernels) + 1))])


def _joined(*parts: str | bool | None) -> str | None:
    return ", ".join(part for part in parts if isinstance(part, str) and part) or None


def _identity(kernel: KernelSummary, everything: bool) -> str | None:
    name = demangle(kernel.name)
    if name == kernel.name and not everything:
        name = short_name(name)  # cuTile appends the signature
    return _joined(name[:_LONGEST_NAME], kernel.code_hash and f"hash {kernel.code_hash}")


def _compiler(kernel: KernelSummary) -> str | None:
    build = kernel.build
    return _joined(build.compiler_text, build.backend, build.ptxas and f"ptxas {build.ptxas}")


def _target(kernel: KernelSummary) -> str | None:
    version = kernel.ptx.version if kernel.ptx else None
    return _joined(kernel.arch, version and f"PTX {version}")


def _assumptions(kernel: KernelSummary) -> Cell:
    """Arguments of which the same was assumed are named together."""
    assumed = kernel.build.assumptions
    arguments = group_by(assumed, assumed.__getitem__)
    if not arguments and kernel.build.specialised is False:
        return Text("nothing: not as launched", "warning")
    return "; ".join(f"{', '.join(names)}: {what}" for what, names in arguments.items()) or None


def _launch(kernel: KernelSummary) -> str | None:
    if kernel.launch is None:
        return None
    grid, block = (
        "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")
        for sizes in (kernel.launch.grid, kernel.launch.block)
    )
    return f"{grid} blocks of {block} threads"


def _features(kernel: KernelSummary) -> str | None:
    if (uses := kernel.features) is None:
        return None
    cluster = "clusters" if uses.cluster is None else f"clusters of {uses.cluster}"
    return _joined(
        *(uses.mma or ["no tensor cores"]),
        "TMA" if uses.tma else "no TMA",
        uses.async_copies and "cp.async",
        uses.cluster != 1 and cluster,
        uses.setmaxnreg and "setmaxnreg",
        {True: "warp specialisation", None: "warp roles unknown"}.get(uses.warp_specialised),
        bool(columns := kernel.resources.tensor_memory_columns) and f"{columns:,} TMEM columns",
    )


def _resources(kernel: KernelSummary) -> Cell:
    used = kernel.resources
    if used.static_shared_bytes is None:
        registers = f"{used.registers} registers; the rest " if used.registers else ""
        return Text(f"{registers}unknown without a cubin", "faint")
    shared = f"{used.static_shared_bytes:,} B static shared (dynamic unknown)"
    return _joined(
        used.registers is not None and f"{used.registers} registers",
        shared if used.shared_bytes is None else f"{used.shared_bytes:,} B shared",
        "stack unknown" if used.stack_bytes is None else f"{used.stack_bytes:,} B stack",
    )
