"""Compiles CUDA C++: NVRTC makes the PTX, and ptxas the cubin.

NVRTC's own cubin holds full paths. Between the two steps they can be made relative.

A CUDA toolkit's headers are used only if the wheels lack one. Common C headers get small
stand-ins. If a header has functions with no `__device__`, as CuTe's do, the file is compiled again
with those taken for device code.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from .host_code import has_host_code_in_headers, without_host_code
from .identify import in_wheels
from .imports import Imports, WorkloadError
from .ptxas import assemble, first_error, may_read_files, release
from .serve import Message, RejectedError
from .watch_native import watch

# NVRTC puts the program's path and a random number in the symbols of anonymous namespaces.
_FIXED_FOLDER = "/program/"
_FIXED_SEED = "--frandom-seed=1"
_ALL_ON_DEVICE = "--device-as-default-execution-space"
_MISSING_HEADER = re.compile(r'(?:could not|cannot) open source file "(.+?)"')
_OF_THE_PROCESS = ("/proc/", "/sys/", "/dev/urandom")  # NVRTC asks for these, but no #include does
_CLOCK_MACROS = re.compile(r"\b__(DATE|TIME|TIMESTAMP)__\b")

# NVRTC has no C library. It declares printf, assert and the maths functions itself.
_IN_STD = "".join(f"using ::{u}int{n}_t; " for u in ("", "u") for n in (8, 16, 32, 64, "ptr"))
_C_LIBRARY = {
    "stdint": f"#include <cuda/std/cstdint>\nnamespace std {{ {_IN_STD}}}",
    "float": "#include <cuda/std/cfloat>",
    "limits": "#include <cuda/std/climits>",
    "math": "#ifndef INFINITY\n#define INFINITY __int_as_float(0x7f800000)\n#endif\n"
    "#ifndef NAN\n#define NAN __int_as_float(0x7fc00000)\n#endif\n"
    "#ifndef M_PI\n#define M_PI 3.14159265358979323846\n#endif",
    **dict.fromkeys(("assert", "stddef", "stdio", "stdlib", "string"), ""),
}
_STAND_INS = {
    name: f"#pragma once\n{text}\n"
    for stem, text in _C_LIBRARY.items()
    for name in (f"{stem}.h", f"c{stem}")
}


def build(request: Message, imports: Imports) -> Message:
    source, function = request["source"], request["function"]
    flags, ptxas_flags = _split_flags(request["flags"])
    system = _system_includes()
    _watch_nvrtc(imports)
    imports.sources.clear()
    _take_source(Path(source), imports)
    options = [
        f"--gpu-architecture={request['arch'].replace('sm_', 'compute_')}",
        *([] if "-G" in ptxas_flags else ["--generate-line-info"]),
        f"-I{Path(source).parent}",
        *(f"-D{name}={_macro(value)}" for name, value in request["constants"].items()),
        *([_FIXED_SEED] if tuple(nvrtc.nvrtcVersion()[1:]) >= (12, 9) else []),
        *flags,
        *(f"-I{folder}" for folder in _wheel_includes() or system),
    ]
    ptx, name, log, trimmed = _compile_device_code(source, options, function, system)
    ptx = re.sub(
        r'(?m)^(\s*\.file\s+\d+\s+)"([^"]*)".*',
        lambda found: f'{found[1]}"{_relative(found[2], source, system)}"',
        ptx,
    )
    _check_what_is_known(request, ptxas_flags, imports)
    # A library's headers run to megabytes. Only those that gave code are of use to a reader.
    for header in imports.sources.keys() - set(re.findall(r'\.file\s+\d+\s+"(.*)"', ptx)):
        if Path(header).parent != Path(source).parent:
            del imports.sources[header]
    debug = [flag.replace("-G", "-g") for flag in ptxas_flags]
    line_info = [] if "-g" in debug else ["-lineinfo"]
    ptx, cubin, ptxas_log = assemble(request["ptxas"], ptx, request["arch"], [*line_info, *debug])
    if cubin is None:
        print(ptxas_log)
        line, cause = first_error(ptxas_log)
        raise RejectedError(cause, _source_of(ptx, line, imports))
    return {
        "name": name,
        "host_code": trimmed,
        "ptx": ptx,
        "cubin": cubin,
        "version": ".".join(map(str, nvrtc.nvrtcVersion()[1:])),
        "ptxas": release(request["ptxas"]),
        "log": f"{log}\n{ptxas_log}".strip(),
        "options": {**request["constants"], **dict.fromkeys(request["flags"], True)},
        "parameters": list(_parameter_kinds(ptx, name)) if name else [],
    }


def _macro(value: object) -> object:
    return int(value) if isinstance(value, bool) else "" if value is None else value


def _split_flags(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """NVRTC's flags, and those that it would hand on to ptxas."""
    kept, handed_on, words = [], [], iter(flags)
    for flag in words:
        if found := re.fullmatch(r"(?:-Xptxas|--ptxas-options)(?:[= ](.*))?", flag):
            handed_on += re.split(r"[, ]+", (found[1] or next(words, "")).strip())
            continue
        kept.append(flag)
        if re.fullmatch(r"--?(maxrregcount|fmad)=\w+", flag):
            handed_on.append(flag)
        elif flag in ("-G", "--device-debug"):
            handed_on.append("-G")
    return kept, handed_on


@functools.cache
def _wheel_includes() -> list[Path]:
    """The headers of NVRTC's own major release."""
    major = nvrtc.nvrtcVersion()[1]
    pattern = f"nvidia/cu{major}/include" if major > 12 else "nvidia/cuda_*/include"
    return _with_cccl(in_wheels(pattern))


@functools.cache
def _system_includes() -> list[Path]:
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return [*_wheel_includes(), *_with_cccl([Path(toolkit, "include")])]


def _with_cccl(folders: Sequence[Path]) -> list[Path]:
    return [path for folder in folders for path in (folder / "cccl", folder) if path.is_dir()]


@functools.cache
def _watch_nvrtc(imports: Imports) -> None:
    """From now on, all that NVRTC reads is a dependency, and the user's headers are sources."""
    dependencies, system = imports.dependencies, tuple(f"{at}/" for at in _system_includes())

    def used(kind: str, name: str) -> None:
        if kind == "variable":
            dependencies.variables.add(name)
        elif name.startswith(system):
            dependencies.note("status", name)
        elif not name.startswith(_OF_THE_PROCESS):
            dependencies.note(kind, name)
            if kind == "content" and os.access(name, os.R_OK) and Path(name).is_file():
                _take_source(Path(name), imports)

    if library := watch("libnvrtc", used):
        dependencies.note("status", library)
    else:
        dependencies.give_up("the headers that this NVRTC reads cannot be seen")


def _as_utf8(content: bytes) -> bytes:
    """NVRTC takes a source as a C string, which UTF-16 would end at its first character."""
    encoding = json.detect_encoding(content)  # by the mark, or by where the first NULs stand
    if encoding.startswith("utf-8"):
        return content.removeprefix(b"\xef\xbb\xbf")
    return content.decode(encoding, "replace").encode()


def _take_source(path: Path, imports: Imports) -> None:
    name, content = imports.read(path)
    content = _as_utf8(content)
    if b"\0" not in content:  # else it is no text, but perhaps a precompiled header
        imports.sources[name] = content.decode("utf-8", "replace").replace("\r\n", "\n")


def _check_what_is_known(request: Message, ptxas_flags: Sequence[str], imports: Imports) -> None:
    texts = (*imports.sources.values(), *request["flags"], *map(str, request["constants"].values()))
    if any(map(_CLOCK_MACROS.search, texts)):
        imports.dependencies.give_up("it uses the date or the time")
    if may_read_files(ptxas_flags):
        imports.dependencies.give_up("a flag of ptxas names a file")


def _compile_device_code(
    source: str, options: Sequence[str], function: str | None, system: Sequence[Path]
) -> tuple[str, str | None, str, bool]:
    """As `_compile`, and whether host code had to be left out."""
    whole = text = _as_utf8(Path(source).read_bytes()).decode("latin-1")
    file, options = os.path.normpath(source), list(options)
    while True:
        ptx, name, log = _compile(source, text.encode("latin-1"), options, function, system)
        if ptx is not None:
            return ptx, name, log, text != whole
        before, text = text, without_host_code(text, file, log, _ALL_ON_DEVICE in options)
        more = [option for option in _options_against(log, file, system) if option not in options]
        options += more
        if text == before and not more:
            print(log)
            raise _rejection(log, function, ", with host code left out" * (text != whole))


def _options_against(log: str, file: str, system: Sequence[Path]) -> Iterator[str]:
    """Options that may cure its errors, and that would do harm where they are not needed."""
    # Headers such as CuTe's leave their constexpr functions unmarked.
    if has_host_code_in_headers(file, log):
        yield _ALL_ON_DEVICE
    # A toolkit may be of another release than the wheels, and `__has_include` would mix the two.
    for header in _MISSING_HEADER.findall(log):
        yield from [f"-I{folder}" for folder in system if (folder / header).is_file()][:1]


def _compile(
    source: str, text: bytes, options: Sequence[str], function: str | None, system: Sequence[Path]
) -> tuple[str | None, str | None, str]:
    """The PTX, the kernel's symbol, and the log. There is no PTX if it failed."""
    names, texts = ([text.encode() for text in part] for part in (_STAND_INS, _STAND_INS.values()))
    program_name = (_FIXED_FOLDER + Path(source).name).encode()
    program = _checked(nvrtc.nvrtcCreateProgram(text, program_name, len(names), texts, names))
    try:
        if function:
            _checked(nvrtc.nvrtcAddNameExpression(program, function.encode()))
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program).strip()
        log = re.sub(r'(?<![\w.])/[^\s(")]+', lambda at: _relative(at[0], source, system), log)
        if failed:
            return None, None, log
        symbol = function and _checked(nvrtc.nvrtcGetLoweredName(program, function.encode()))
        ptx = _text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program)
        return ptx, symbol.decode() if isinstance(symbol, bytes) else None, log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(returned: Sequence[Any]) -> Any:
    if returned[0]:
        raise RejectedError(f"NVRTC: {returned[0].name}")
    return returned[-1]


def _text(get_size: Any, get: Any, program: Any) -> str:
    buffer = bytearray(_checked(get_size(program)))
    _checked(get(program, buffer))
    return buffer.rstrip(b"\0").decode("utf-8", "replace")


def _relative(name: str, source: str, system: Sequence[Path]) -> str:
    if name.startswith(_FIXED_FOLDER):
        return os.path.normpath(Path(source).parent / name.removeprefix(_FIXED_FOLDER))
    path = Path(os.path.normpath(Path(name).absolute()))
    if not path.is_file():
        return name
    inside = next((folder for folder in system if folder in path.parents), Path.cwd())
    return os.path.relpath(path, inside)


def _rejection(log: str, function: str | None, context: str) -> Exception:
    found = re.search(r"(?m)^(?:(.+?)\((\d+)\): )?.*?error(?: #[\w-]+)?: (.*)", log)
    if not found:
        return RejectedError(log.partition("\n")[0] or "NVRTC gave no reason")
    if found[1] == "__nv_name_map":
        return WorkloadError(f"{function} does not name one kernel: {found[3]}")
    header = Path(found[1] or "")
    if (
        header.is_file()
        and json.detect_encoding(header.read_bytes()).startswith(("utf-16", "utf-32"))
        and found[2] == "1"
    ):
        context += "; NVRTC reads headers only in UTF-8"
    cause = found[3].partition(". Consider using -default-device")[0] + context
    if found[1] and not Path(found[1]).is_file():  # one of CUDA's own headers
        return RejectedError(f"in {found[1]}:{found[2]}: {cause}")
    return RejectedError(cause, found[1] and f"{found[1]}:{found[2]}")


def _source_of(ptx: str, line: int | None, imports: Imports) -> str | None:
    """The last place in the user's files that the PTX names before `line`."""
    files = dict(re.findall(r'\.file\s+(\d+)\s+"(.*)"', ptx))
    before = "\n".join(ptx.split("\n")[: line or 0])
    for number, at in reversed(re.findall(r"\.loc\s+(\d+)\s+(\d+)", before)):
        if files.get(number) in imports.sources:
            return f"{files[number]}:{at}"
    return None


def _parameter_kinds(ptx: str, name: str) -> Iterator[str]:
    """PTX does not always tell a pointer from another 64-bit integer: both are "wide"."""
    entry = re.search(rf"\.entry\s+{re.escape(name)}\s*\(([^)]*)\)", ptx)
    if not entry:
        raise WorkloadError(f"{name} is not a __global__ function")
    for parameter in filter(str.strip, entry[1].split(",")):
        if "[" in parameter:
            yield "map" if re.search(r"\.align\s+(64|128)\b.*\[128]", parameter) else "other"
        elif re.search(r"\.f(32|64)\b", parameter):
            yield "float"
        else:
            yield "wide" if re.search(r"\.[usb]64\b", parameter) else "int"
