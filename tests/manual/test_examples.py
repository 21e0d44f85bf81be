"""The examples in the manual and in the docstrings run as written.

A page's Python blocks and `tabwise` commands run in order, in one folder and one namespace.
"""

import doctest
import re
import shlex
import sys
import types
from functools import partial
from importlib import import_module

import pytest

from tabwise.cli import main
from tests.manual import samples
from tests.manual.pages import BLOCK, PAGES, SOURCE

# They need a GPU.
NOT_RUN = {"cuda.md"}
WITH_EXAMPLES = [p for p in PAGES if BLOCK.search(p.read_text("utf-8")) and p.name not in NOT_RUN]
WITH_DOCTESTS = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def cheap(monkeypatch):
    """Training is brief, Auto has one candidate, and a cluster is one worker in this process."""
    from dask import distributed

    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 60)
    monkeypatch.setattr("tabwise.boost.auto.trials._MOST_ROUNDS", 15)
    monkeypatch.setattr("tabwise.study.blending.auto.portfolio.PORTFOLIO", [])
    monkeypatch.setattr("tabwise.neural.settings.Settings.max_iterations", lambda *_, **__: 1)
    local = partial(distributed.Client, processes=False, n_workers=1, dashboard_address=None)
    monkeypatch.setattr(distributed, "Client", local)


def run_page(text, names):
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # The empty lines give a traceback the page's own line numbers.
            exec("\n" * text.count("\n", 0, block.start(2)) + code, names)
            continue
        for command in re.findall(r"^tabwise (.*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0, command


@pytest.mark.filterwarnings("ignore:The class .* is never predicted")  # By a network of one epoch.
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, monkeypatch, request):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    names = samples.set_up()
    if page.name not in ("README.md", "CONTRIBUTING.md", "tutorial.md"):  # These stand alone.
        vars(module).update(names)
        request.getfixturevalue("cheap")
    run_page(page.read_text("utf-8"), vars(module))


@pytest.mark.parametrize("block", ["python\nassert False", "sh\ntabwise info absent.tw"])
def test_a_faulty_example_is_noticed(block):
    with pytest.raises(AssertionError):
        run_page(f"```{block}\n```\n", {})


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_a_modules_docstrings_run(module):
    result = doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS)
    assert result.attempted > 0
    assert result.failed == 0
