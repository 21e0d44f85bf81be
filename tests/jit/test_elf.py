"""Our own linker against LLVM's."""

import importlib
import math
import platform
import subprocess
import sys

import numpy as np
import pytest

from tabwise.jit import Struct, Worker, cache, elf, kernel
from tabwise.jit.struct import Doubles

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="LLVM links everything"
)
kernels = importlib.import_module("tabwise.jit.kernel")


class Numbers(Struct):
    values: Doubles


@kernel
def use_constants_and_the_c_library(state: Numbers, worker: Worker) -> None:
    for i in range(len(state.values)):
        state.values[i] = 0.3 * math.log2(state.values[i]) + 1.7


def object_code():
    assert use_constants_and_the_c_library.address
    return cache.read(use_constants_and_the_c_library.function)


def test_both_linkers_give_the_same_answers():
    answers = []
    for link in (elf.link, kernels._link_by_llvm):
        state, slot = Numbers(values=2.0 ** np.arange(9)), kernels._Slot()
        native = kernels._Native(link(*object_code()))
        assert native(slot, slot, state.address, kernels._ALONE.address) == 0
        answers.append(state.values.tolist())
    assert answers[0] == answers[1] == (0.3 * np.arange(9) + 1.7).tolist()


def test_what_needs_a_full_linker_is_declined(monkeypatch):
    symbol, code = object_code()
    assert elf.link(symbol, code.replace(b"log2\0", b"l_g2\0")) is None
    assert elf.link(symbol, b"\xcf\xfa\xed\xfe" + code[4:]) is None  # Mach-O.
    monkeypatch.setattr(elf, "_ABSOLUTE_64", -1)
    assert elf.link(symbol, code) is None


FIT = """
import sys
import numpy as np
import tabwise as tw
if sys.argv[1] == "llvm":
    from tabwise.jit import elf
    elf.link = lambda symbol, code: None
X = np.random.default_rng(0).normal(size=(3000, 20))
model = tw.BoostClassifier(preset="plain", n_estimators=5, n_jobs=2).fit(X, X[:, 0] > X[:, 1])
print(model.predict_proba(X)[:, 1].sum().hex(), "llvmlite.binding" in sys.modules)
"""


def test_a_fit_from_the_cache_does_without_llvm():
    def fit(linker):
        command = [sys.executable, "-c", FIT, linker]
        return subprocess.check_output(command, text=True).split()

    total, has_llvm = fit("llvm")
    assert has_llvm == "True"
    assert fit("own") == [total, "False"]
