import gc
import re
import subprocess
import sys
from pathlib import Path

import tabwise
from tabwise.boost import warmup
from tabwise.cli import main
from tabwise.jit import Kernel


def test_every_kernel_in_the_source_is_found():
    root, declared = Path(tabwise.__file__).parent, []
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        names = re.findall(r"^\s*@kernel\n\s*def (\w+)", path.read_text("utf-8"), re.MULTILINE)
        declared += [f"<kernel {module}.{name}>" for name in names]
    assert len(declared) > 30
    found = set(warmup.find_kernels())
    assert set(map(repr, found)) >= set(declared)
    # Some kernels are made by a function, and could be kept where no search of modules looks.
    made = [value for value in gc.get_objects() if type(value) is Kernel]
    assert {kernel for kernel in made if repr(kernel).startswith("<kernel tabwise.")} == found


def test_another_process_finds_every_kernel_under_the_same_fingerprint():
    script = (
        "from tabwise.boost.warmup import find_kernels\n"
        "print(*(kernel.fingerprint for kernel in find_kernels()))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == [kernel.fingerprint for kernel in warmup.find_kernels()]


def test_warmup_says_when_it_compiles(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "small_package" / "inner"
    folder.mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    (folder / "work.py").write_text(
        "from tabwise.jit import Worker, kernel\n"
        "@kernel\ndef idle(state: Worker, worker: Worker):\n    pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(warmup, "PACKAGES", ["small_package"])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for is_first in (True, False):
        assert main(["warmup"]) == 0
        out, err = capsys.readouterr()
        assert ("First run: compiling" in err) == is_first
        assert "Everything is compiled" in out
        del sys.modules["small_package.inner.work"]  # So that only the disk holds the kernel.
    (path,) = (tmp_path / "tabwise").iterdir()
    assert path.name.startswith("small_package.inner.work.idle-")


def test_warmup_finds_its_kernels_without_any_extra():
    extras = ("dask", "distributed", "onnx", "optuna", "ubjson", "numba.cuda")
    script = f"""
import sys
sys.modules.update(dict.fromkeys({extras}))
from tabwise.boost.warmup import find_kernels
print(len(set(find_kernels())))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [str(len(set(warmup.find_kernels())))], done.stderr
