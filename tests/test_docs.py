"""The manual's Python examples run, page by page, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import romo_fast as rf

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "demo.py"))
    known, names = set(rf.methods.METHODS), {}
    for example in examples(PAGES[name]):
        exec(example, names)
    for added in set(rf.methods.METHODS) - known:
        del rf.methods.METHODS[added]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!http)([^)#\s]+\.\w+)[^)]*\)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
