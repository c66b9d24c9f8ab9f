"""A built variant as a function of the user's own PyTorch tensors.

Scratch tensors that are small, or zeroed once, are kept for each stream, but not in a CUDA graph.
A small kernel takes less time than a call from Python, so each step of a call is kept short.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from asmscope.core.errors import InputError
from asmscope.core.formula import parse_formula
from asmscope.core.module import Variant
from asmscope.core.problem import Tensor
from asmscope.measure.dtypes import torch_dtype
from asmscope.measure.launch import LoadedVariant, scratch_of

# What every compiler is told of a pointer.
_ALIGNMENT = 16
_LARGEST_KEPT = 16 << 20  # bytes of a scratch tensor


class TorchFunction:
    """Takes the inputs by position or name, and returns the output, or a tuple of them.

    An output that is passed by name is written in place. It has no gradient.
    """

    def __init__(self, variant: Variant, device: Any) -> None:
        self._device, problem = device, variant.problem
        self._label = f"{problem.workload}:{variant.name}"
        self._inputs = [tensor.name for tensor in problem.tensors if tensor.role == "input"]
        self._outputs = [tensor.name for tensor in problem.tensors if tensor.role == "output"]
        self._declared = {t.name: t for t in problem.tensors if t.role != "scratch"}
        self._layouts = {
            name: (torch.Size(spec.shape), spec.strides, torch_dtype(spec.dtype), device)
            for name, spec in self._declared.items()
        }
        self._allocate = {
            t.name: partial(
                torch.empty_strided, t.shape, t.strides, dtype=torch_dtype(t.dtype), device=device
            )
            for t in problem.tensors
        }
        self._scratch = scratch_of(variant)
        self._kept: dict[int, dict[str, Any]] = {}  # by stream and name
        self._lock = threading.Lock()
        self._run: Callable[[dict[str, Any]], None]
        if variant.formula is None:
            self._run = LoadedVariant(variant.kernels, device.index).launch
        else:
            self._formula = parse_formula(variant.formula, problem, variant.name).compile()
            self._run = self._run_formula

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        tensors = dict(zip(self._inputs, inputs))  # noqa: B905 (a keyword makes it slower)
        if named or len(inputs) != len(self._inputs):
            tensors |= named
            self._check_names(tensors, len(inputs) + len(named))
        for name, given in tensors.items():
            usual = (
                isinstance(given, torch.Tensor)
                and given.layout is torch.strided
                and (given.shape, given.stride(), given.dtype, given.device) == self._layouts[name]
                and not (given.data_ptr() % _ALIGNMENT or given.requires_grad)
            )
            if not usual and (fault := self._fault(given, self._declared[name])):
                raise InputError(f"{self._label}: {name} {fault}")
        for name in self._outputs:
            if name in tensors:
                self._refuse_overlap(name, tensors)
            else:
                tensors[name] = self._allocate[name]()
        with self._lock:
            if self._scratch:
                self._add_scratch(tensors)
            self._run(tensors)
        if len(self._outputs) == 1:
            return tensors[self._outputs[0]]
        return tuple(tensors[name] for name in self._outputs)

    def _check_names(self, tensors: dict[str, Any], given: int) -> None:
        if len(tensors) != given or not {*self._inputs} <= tensors.keys() <= self._declared.keys():
            outputs = ", ".join(f"{name}=None" for name in self._outputs)
            raise InputError(f"{self._label} takes ({', '.join(self._inputs)}, *, {outputs})")

    def _run_formula(self, tensors: dict[str, Any]) -> None:
        results = self._formula(*(tensors[name] for name in self._inputs))
        for name, result in zip(self._outputs, results, strict=True):
            tensors[name].copy_(result.reshape(self._declared[name].shape))

    def _add_scratch(self, tensors: dict[str, Any]) -> None:
        # Calls on one stream never overlap, so they can share. A graph may be replayed on any.
        kept: dict[str, Any] = {}
        if not torch.cuda.is_current_stream_capturing():
            kept = self._kept.setdefault(torch._C._cuda_getCurrentRawStream(self._device.index), {})
        for spec in self._scratch:
            name, zeroed = spec.name, spec.zeroed
            tensors[name] = kept[name] if name in kept else self._allocate[name]()
            if zeroed == "each call" or (zeroed == "once" and name not in kept):
                tensors[name].zero_()
            if name not in kept and (zeroed == "once" or spec.extent <= _LARGEST_KEPT):
                kept[name] = tensors[name]

    def _fault(self, given: Any, spec: Tensor) -> str | None:
        if not isinstance(given, torch.Tensor) or given.layout != torch.strided:
            return "must be a dense torch.Tensor"
        for what, found, wanted in (
            ("is on", given.device, self._device),
            ("has the dtype", given.dtype, torch_dtype(spec.dtype)),
            ("has the shape", tuple(given.shape), spec.shape),
        ):
            if found != wanted:
                return f"{what} {found}, not {wanted}"
        steps = zip(spec.shape, given.stride(), spec.strides, strict=True)
        if any(size > 1 and found != wanted for size, found, wanted in steps):
            return f"has the strides {given.stride()}, not {spec.strides}"
        if given.data_ptr() % _ALIGNMENT:
            return f"does not start on a multiple of {_ALIGNMENT} bytes; pass a clone"
        if given.requires_grad and torch.is_grad_enabled():
            return "needs a gradient, and there is no backward pass; detach it"
        return None

    def _refuse_overlap(self, output: str, tensors: dict[str, Any]) -> None:
        """The compilers were told that no two tensors share memory."""
        start = tensors[output].data_ptr()
        for name, other in tensors.items():
            before, after = self._declared[name].extent, self._declared[output].extent
            if name != output and -before < other.data_ptr() - start < after:
                raise InputError(f"{self._label}: {output} shares memory with {name}")
