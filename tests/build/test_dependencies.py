"""The cache serves a build only while all that it read or looked for is unchanged."""

import os
import py_compile
import re
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from asmscope.build import jobs
from asmscope.build.builder import build
from asmscope.build.plan import plan
from asmscope.build.workloads import load_workload
from asmscope.core.selection import Selection

pytestmark = pytest.mark.compilers

WORKLOAD = """\
from asmscope import *
def case(N):
    y = Tensor("y", "int32", (N,), role="output")
    call = {call}
    return Case(tensors=[y], reference="y = y", tolerance=Tolerance(0), variants={{"v": call}})
workload = Workload(name="w", case=case, shapes=[(1,)])
"""
TRITON = """\
import glob, importlib.util, os, pathlib, pkgutil, sys, triton, triton.language as tl
{head}
VALUE = tl.constexpr(int(C))
@triton.jit
def k(y):
    tl.store(y, {value})
"""
CUDA = '{head}\nextern "C" __global__ void k(int* y) {{ *y = C; }}\n'
OPTIONAL = "try:\n    from {} import C\nexcept ImportError:\n    C = 1003"
IF_THERE = "C = 1005 if {} else 1003"
HAS = '#if __has_include("cfg.h")\n#include "cfg.h"\n#else\n#define C 1003\n#endif'
PY3, PY5, H3, H5 = "C = 1003", "C = 1005", "#define C 1003\n", "#define C 1005\n"


def link_to(target):
    return lambda path: path.symlink_to(target)


def zipped(text):
    def make(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("cfg.py", text)

    return make


def bytecode(text):
    def make(path):
        path.with_suffix(".txt").write_text(text)
        py_compile.compile(path.with_suffix(".txt"), path)

    return make


def database(value):
    return lambda path: sqlite3.connect(path).execute(f"pragma user_version = {value}").close()


# The head of the kernel's file, its files, and the change that turns 1003 into 1005. "$NAME" is a
# variable, and ../site is on PYTHONPATH.
PYTHON = {
    "new module": (OPTIONAL.format("cfg"), {}, {"cfg.py": PY5}),
    "new relative module": (OPTIONAL.format(".cfg"), {}, {"cfg.py": PY5}),
    "new submodule": (OPTIONAL.format("pkg.cfg"), {"pkg/a.py": ""}, {"pkg/cfg.py": PY5}),
    "new library": (OPTIONAL.format("cfg"), {}, {"../site/cfg.py": PY5}),
    "find_spec": (IF_THERE.format("importlib.util.find_spec('cfg')"), {}, {"cfg.py": ""}),
    "hidden library": ("from cfg import C", {"../site/cfg.py": PY3}, {"cfg.py": PY5}),
    "hidden module": ("from cfg import C", {"cfg.py": PY3, "cfg/a": ""}, {"cfg/__init__.py": PY5}),
    "new folder": ("sys.path.append('d')\n" + OPTIONAL.format("cfg"), {}, {"d/cfg.py": PY5}),
    "zip": (
        "sys.path.append('a.zip')\nfrom cfg import C",
        {"a.zip": zipped(PY3)},
        {"a.zip": zipped(PY5)},
    ),
    "bytecode": ("from cfg import C", {"cfg.pyc": bytecode(PY3)}, {"cfg.pyc": bytecode(PY5)}),
    "library's file": (
        "from cfg import C",
        {"../site/cfg.py": "C = open('c').read()", "c": "1003"},
        {"c": "1005"},
    ),
    "library's variable": (
        "from cfg import C",
        {"../site/cfg.py": "import os\nC = os.getenv('CFG', 1003)"},
        {"$CFG": "1005"},
    ),
    "package data": (
        "C = pkgutil.get_data('pkg', 'c')",
        {"pkg/__init__.py": "", "pkg/c": "1003"},
        {"pkg/c": "1005"},
    ),
    "glob": ("C = open(max(glob.glob('d/*'))).read()", {"d/1": "1003"}, {"d/2": "1005"}),
    "rglob": (IF_THERE.format("[*pathlib.Path().rglob('*.x')]"), {"d/e/a": ""}, {"d/e/b.x": ""}),
    "listdir": (IF_THERE.format("'c' in os.listdir()"), {}, {"c": ""}),
    "isdir": (IF_THERE.format("os.path.isdir('d')"), {}, {"d/a": ""}),
    "gone": (IF_THERE.format("not os.path.exists('d')"), {"d": Path.mkdir}, {"d": None}),
    "access": (IF_THERE.format("os.access('c', os.R_OK)"), {}, {"c": ""}),
    "size": ("C = os.path.getsize('c')", {"c": "." * 1003}, {"c": "." * 1005}),
    "link": ("C = os.readlink('c')", {"c": link_to("1003")}, {"c": link_to("1005")}),
    "all variables": (IF_THERE.format("'CFG' in list(os.environ)"), {}, {"$CFG": ""}),
    "numpy": ("import numpy\nC = numpy.fromfile('c', sep=' ')[0]", {"c": "1003"}, {"c": "1005"}),
}
# The same, after the compiler's flags.
HEADERS = {
    "pre-include": (["--pre-include=cfg.h"], "", {"cfg.h": H3}, {"cfg.h": H5}),
    "nested": (
        ["-include", "a.h", "-I", "d"],
        "",
        {"a.h": "#include <cfg.h>\n", "d/cfg.h": H3},
        {"d/cfg.h": H5},
    ),
    "has_include": ([], HAS, {}, {"cfg.h": H5}),
    "only asked": ([], HAS.replace('#include "cfg.h"', H5), {}, {"cfg.h": ""}),
    "hidden": (["-Ia", "-Ib"], "#include <cfg.h>", {"b/cfg.h": H3}, {"a/cfg.h": H5}),
    "by macro": (['-DH="../c.def"'], "#include H", {"../c.def": H3}, {"../c.def": H5}),
    "split line": ([], '#inc\\\nlude /**/ "cfg.h"', {"cfg.h": H3}, {"cfg.h": H5}),
    "link": (
        [],
        '#include "d/../cfg.h"',
        {"../e/f/a": "", "../e/cfg.h": H3, "d": link_to("../e/f")},
        {"../e/cfg.h": H5},
    ),
    "toolkit": (
        [],
        "#include <cfg.h>",
        {"$CUDA_HOME": "../cuda", "../cuda/include/cfg.h": H3},
        {"../cuda/include/cfg.h": H5},
    ),
}
OPAQUE = {
    "subprocess.Popen": "import subprocess\nC = subprocess.check_output(['cat', 'c'])",
    "os.system": "C = 1005 if os.system('grep -q 1003 c') else 1003",
    "sqlite3.connect": "import sqlite3\n"
    "(C,) = sqlite3.connect('db').execute('pragma user_version').fetchone()",
    "ctypes.dlopen": "import ctypes\nC = 1003 + 2 * (ctypes.CDLL(None).access(b'new', 0) + 1)",
}


class Folder:
    def __init__(self, path, monkeypatch):
        self.path, self.monkeypatch, self.compiled = path / "project", monkeypatch, 0
        self.path.mkdir()
        monkeypatch.setenv("PYTHONPATH", str(path / "site"))
        run_all = jobs.run_all

        def counted(work, *rest):
            self.compiled += len(work)
            return run_all(work, *rest)

        monkeypatch.setattr(jobs, "run_all", counted)

    def put(self, files):
        for name, content in files.items():
            path = self.path / name
            if name.startswith("$"):
                self.monkeypatch.setenv(name[1:], content.replace("..", str(self.path.parent)))
            elif content is None:
                path.rmdir()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                content(path) if callable(content) else path.write_text(content)

    def triton(self, head, value="VALUE", options=None):
        call = f"Triton(source='k.py', function='k', grid=(1,), args=[y], options={options or {}})"
        self.put(
            {"w.py": WORKLOAD.format(call=call), "k.py": TRITON.format(head=head, value=value)}
        )

    def cuda(self, flags, head):
        call = f"Cuda(source='k.cu', function='k', grid=(1,), block=(1,), args=[y], flags={flags})"
        self.put({"w.py": WORKLOAD.format(call=call), "k.cu": CUDA.format(head=head)})

    def module(self):
        (built,) = build(plan(load_workload(str(self.path / "w.py")), Selection("sm_90")))
        assert built.error is None
        return built.variant.kernels[0].module

    def value(self):
        (found,) = re.findall(r"mov\.\w+\s+%r\d+, (100\d);", self.module().ptx)
        return int(found)

    def follows(self, before, after):
        """The code follows the change, and is compiled only for that."""
        self.put(before)
        assert (self.value(), self.value(), self.compiled) == (1003, 1003, 1)
        self.put(after)
        assert (self.value(), self.value(), self.compiled) == (1005, 1005, 2)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    return Folder(tmp_path, monkeypatch)


@pytest.mark.parametrize("name", PYTHON)
def test_what_python_read_or_looked_for_counts(folder, name):
    head, *files = PYTHON[name]
    folder.triton(head)
    folder.follows(*files)


@pytest.mark.parametrize("name", HEADERS)
def test_what_nvrtc_read_or_looked_for_counts(folder, name):
    flags, head, *files = HEADERS[name]
    folder.cuda(flags, head)
    folder.follows(*files)


def test_a_file_that_is_read_only_as_the_kernel_compiles_counts(folder):
    function = "@triton.constexpr_function\ndef f():\n    return int(pathlib.Path('c').read_text())"
    folder.triton(f"C = 0\n{function}", "f()")
    folder.follows({"c": "1003"}, {"c": "1005"})


def test_a_file_that_an_option_names_counts(folder):
    folder.triton(PY3)
    ptx, folder.compiled = folder.module().ptx, 0
    folder.triton(PY3, options={"ir_override": "k.ptx"})
    folder.follows({"k.ptx": ptx}, {"k.ptx": ptx.replace("1003", "1005")})


def test_an_edit_during_the_build_is_a_change(folder):
    folder.triton("C = open('c').read()\nopen('c', 'w').write('1005')")
    folder.put({"c": "1003"})
    assert (folder.value(), folder.value()) == (1003, 1005)


def test_a_copy_in_another_folder_is_built_for_itself(folder):
    folder.triton(IF_THERE.format("'copy' in __file__.split('/')"))
    assert folder.value() == 1003
    folder.path = shutil.copytree(folder.path, folder.path.with_name("copy"))
    assert folder.value() == 1005


def test_what_was_never_used_may_change(folder):
    folder.cuda([], f'#if 0\n#include "unused.h"\n#endif\n{H3}')
    for text in ("a", "b"):
        folder.put({"unused.h": text})
        assert list(folder.module().sources) == ["k.cu"]
    folder.triton(f"import time\n{PY3}\nif __name__ == '__main__':\n    time.time()")
    for name in ("notes.txt", "other.py"):
        folder.put({name: ""})
        os.utime(folder.path / "k.py")
        folder.module()
    assert folder.compiled == 2


@pytest.mark.parametrize("call", OPAQUE)
def test_what_cannot_be_seen_is_not_cached(folder, call):
    folder.triton(OPAQUE[call])
    folder.put({"c": "1003", "db": database(1003)})
    assert folder.value() == 1003
    folder.put({"c": "1005", "db": database(1005), "new": ""})
    assert folder.value() == 1005


@pytest.mark.parametrize(
    ("head", "why"),
    [
        ("import datetime; datetime.datetime.now()", "it calls datetime.now"),
        ("from time import time; time()", "it calls time.time"),
        ("import random; random.randrange(5)", "it calls Random.getrandbits"),
        ("import lz4.block", "which is native code"),
        ("open('/dev/urandom', 'rb').read(1)", "/dev/urandom, which is not a plain file"),
        ("// __TIME__", "it uses the date or the time"),
    ],
)
def test_a_build_that_is_not_cached_says_why(folder, head, why):
    folder.cuda([], H3 + head) if head.startswith("//") else folder.triton(f"{head}\n{PY3}")
    (note,) = folder.module().notes
    assert note.startswith("the build of w:v was not cached: ")
    assert note.endswith(why)


def test_a_file_of_options_for_ptxas_is_not_cached(folder):
    folder.cuda([f"-Xptxas=--options-file={folder.path}/options"], H3)
    cubins = set()
    for options in ("-O0", "-O3"):
        folder.put({"options": options})
        cubins.add(folder.module().cubin)
    assert len(cubins) == 2


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_every_header_that_strace_sees_is_a_dependency(folder, empty_cache):
    folder.cuda(["-Id"], f"#include <cooperative_groups.h>\n#include <cuda_fp16.h>\n{HAS}")
    script = "import sys, asmscope.build.builder as b; b.build_workload(sys.argv[1], b.Selection())"
    log, workload = folder.path / "log", folder.path / "w.py"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=%file", "-o", log]
    if subprocess.call([*trace, "true"]):
        pytest.skip("strace may not trace here")
    subprocess.run([*trace, sys.executable, "-c", script, workload], check=True)
    seen = {folder.path / name for name in re.findall(r'"([^"]+\.h(?:pp)?)"', log.read_text())}
    (entry,) = empty_cache.glob("builds/*/*")
    files = jobs._load(entry.parent.name + entry.name)["dependencies"]["files"]
    assert len(seen) > 100
    assert seen <= {Path(name) for names in files.values() for name in names}
