"""Everything that the manual shows is run: its Python, its commands and its examples."""

import re
import runpy
import sys
import types
from pathlib import Path

import pytest

import cenas_core
from cenas_core.cli import main

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if not path.name.startswith("nas_")]
OUTPUT = {
    "ask_tell": "The best compromise: <Trial",
    "custom_evaluator": "<Trial",
    "optuna_study": "of 20 trials are on",
    "ranking_preferences": "untried designs has cost",
    "ray_tune": "'rate'",
    "sklearn_forest": "The best compromise: <Trial",
}


def blocks(page, language):
    """Each starts with as many empty lines as keep its line numbers those of the page."""
    text = page.read_text("utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks_run(page, request, monkeypatch):
    code = blocks(page, "python")
    if re.search(r"RayEvaluator|ray_cluster|import ray|cenas_nas", "".join(code)):
        request.getfixturevalue("shared_ray")
    if "import torch" in "".join(code):
        pytest.importorskip("torch", reason="the core is also tested alone")
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    for block in code:
        exec(compile(block, page, "exec"), vars(script))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples_run(example, request, capsys):
    if "ray" in example.stem:
        request.getfixturevalue("shared_ray")
    names = runpy.run_path(str(example), run_name="__main__")
    assert OUTPUT[example.stem] in capsys.readouterr().out
    if example.stem == "ray_tune":  # Tune's trials are the ones that the strategy chose
        ours = [trial.params for trial in names["sampler"]._mirror.opt.trials]
        assert ours == [result.config for result in names["results"]] and not names["results"].errors


def test_settings_shown_in_the_manual_are_valid():
    shown = [block for page in PAGES for block in blocks(page, "toml") if "objectives" in block]
    for i, block in enumerate(shown):
        Path(str(i)).mkdir()
        Path(f"{i}/search.toml").write_text(block, "utf-8")
        assert main(["ask", f"{i}/search.toml"]) == 0
    assert shown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_manual_has_every_public_name():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in cenas_core.__all__ if not re.search(rf"`{name}\b", text)] == []
