"""The shortest titles that tell kernels apart: `triton`, `cutile`; `good`, `bad`; `num_warps=8`."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from asmscope.analysis.kernel.summary import KernelSummary, TimedCode
from asmscope.core.grouping import group_by
from asmscope.core.names import short_name, template_arguments, told_apart
from asmscope.core.problem import Setting, settings_text, shape_text
from asmscope.core.text import shortened

_Value = TypeVar("_Value")
_LONGEST_NAME = 40
_LONGEST_DETAIL = 80
_LONG_DIGEST = re.compile(r"([0-9A-Za-z]{8})[0-9A-Za-z]{24,}")  # as compilers' caches have
# A capture labels a kernel NAME-DIGEST, and may add a remark. A Python object is <NAME NUMBER>.
_MADE_UP_LABEL = re.compile(r"([^/]+)-\w{8}( \(\w+\))?|<(.+?)(?: \d+)?>")


def titles_of(kernels: Sequence[TimedCode]) -> list[str]:
    def each(part: Callable[[TimedCode], str | None]) -> list[str | None]:
        return list(map(part, kernels))

    told = told_apart(
        [""] * len(kernels),
        (
            each(lambda kernel: kernel.variant),
            each(_file),
            each(_name),
            each(lambda kernel: kernel.arch),
            each(lambda kernel: None if _LONG_DIGEST.search(_folder(kernel)) else _folder(kernel)),
            each(lambda kernel: shortened(template_arguments(kernel.name), _LONGEST_DETAIL)),
            list(map(_settings_in_title, kernels, differing_settings(kernels))),
            each(lambda kernel: shape_text(kernel.case.shape) if kernel.case else None),
            each(_dtypes),
            _differing_assumptions(kernels),
            each(lambda kernel: _LONG_DIGEST.sub(r"\1", _folder(kernel))),
            each(lambda k: None if k.variant else PurePath(k.label.partition("#")[0]).suffix),
            each(lambda kernel: kernel.code_hash and kernel.code_hash[:8]),
        ),
    )
    titles = [t or k.variant or _name(k) for t, k in zip(told, kernels, strict=True)]
    titles = [
        title if titles.count(title) == 1 else f"{title} ({number})"
        for number, title in enumerate(titles, 1)
    ]
    remarks = each(_remark)
    if len(set(remarks)) == 1 < len(kernels):
        return titles
    return [title + (remark or "") for title, remark in zip(titles, remarks, strict=True)]


def differing_settings(kernels: Sequence[TimedCode]) -> list[dict[str, Setting]]:
    """Each kernel's value of the settings in which the builds of its function differ."""
    found: dict[int, dict[str, Setting]] = {}
    for builds in group_by(kernels, _function).values():
        settings = _differing([_settings(kernel) for kernel in builds])
        changed = _differing([kernel.case.changed if kernel.case else {} for kernel in builds])
        # Experiments change one setting each, and are best named by that one alone.
        one_at_a_time = max(map(len, changed)) == 1 < max(map(len, settings))
        found |= zip(map(id, builds), changed if one_at_a_time else settings, strict=True)
    return [found[id(kernel)] for kernel in kernels]


def _settings_in_title(kernel: TimedCode, settings: Mapping[str, Setting]) -> str:
    """A workload's setting that was left unset, as in `split=none`, tells a reader nothing."""
    unset = {name for name, value in settings.items() if value is None and kernel.case}
    return settings_text({name: value for name, value in settings.items() if name not in unset})


def _differing_assumptions(kernels: Sequence[TimedCode]) -> list[str]:
    """Triton builds a function again for arguments that are aligned otherwise, or equal to 1."""
    found: dict[int, str] = {}
    summaries = [kernel for kernel in kernels if isinstance(kernel, KernelSummary)]
    for builds in group_by(summaries, lambda k: (_function(k), *_settings(k).items())).values():
        assumed = _differing([kernel.build.assumptions for kernel in builds])
        for kernel, own in zip(builds, assumed, strict=True):
            text = ", ".join(f"{name} {what}" for name, what in own.items())
            found[id(kernel)] = text and f"({shortened(text, _LONGEST_DETAIL)})"
    return [found.get(id(kernel), "") for kernel in kernels]


def _differing(mappings: Sequence[Mapping[str, _Value]]) -> list[dict[str, _Value]]:
    """Each without the items that all have."""
    shared = set.intersection(*(set(each.items()) for each in mappings))
    return [dict(item for item in each.items() if item not in shared) for each in mappings]


def _function(kernel: TimedCode) -> tuple[str | None, ...]:
    return kernel.case.workload if kernel.case else None, kernel.variant, short_name(kernel.name)


def _settings(kernel: TimedCode) -> Mapping[str, Setting]:
    if kernel.case:
        return {**kernel.case.settings, **kernel.case.changed}
    return kernel.build.options if isinstance(kernel, KernelSummary) else {}


def _dtypes(kernel: TimedCode) -> str | None:
    launch = kernel.launch if isinstance(kernel, KernelSummary) else None
    return ",".join(launch.dtypes) if launch else None


def _name(kernel: TimedCode) -> str:
    """Keeps the end of a long name, where torch.compile numbers its kernels and namespaces end."""
    name = short_name(kernel.name)
    return name if len(name) <= _LONGEST_NAME else f"{name[:17]}...{name[20 - _LONGEST_NAME :]}"


def _made_up_label(kernel: TimedCode) -> re.Match[str] | None:
    """Such a label says no more than the kernel's name."""
    found = _MADE_UP_LABEL.fullmatch(kernel.label)
    return found if found and (found[1] or found[3]) in kernel.name else None


def _file(kernel: TimedCode) -> str | None:
    if kernel.variant:
        return None
    stem = PurePath(kernel.label).stem
    if stem == kernel.name or _made_up_label(kernel):
        return _name(kernel)
    return _LONG_DIGEST.sub(r"\1", stem)


def _folder(kernel: TimedCode) -> str:
    return PurePath(kernel.label).parent.name


def _remark(kernel: TimedCode) -> str | None:
    found = _made_up_label(kernel)
    return found[2] if found else None
