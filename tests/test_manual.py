"""The README's example runs, and the manual's links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))


def links(page):
    found = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    return {(page.parent / target).resolve() for target in found}


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[1], names)
    assert names["model"].score(names["X"], names["y"]) > 0.95


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES} <= links(README)


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    assert [target for target in links(page) if not target.exists()] == []
