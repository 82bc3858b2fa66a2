"""The manual builds, and its examples and notebooks run."""

import subprocess
import sys

import nbclient
import nbformat
import pytest

import anchormap as am
from anchormap import limits
from tests.support import ROOT, run_examples, skip_or_fail


@pytest.mark.parametrize("page", ["README.md", "docs/explain.md", "docs/histories.md", "docs/own-model.md"])
def test_a_pages_examples_run_in_order(page, command, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    run_examples(ROOT / page, command)
    assert list(tmp_path.glob("out/*/report.html"))


def test_the_tutorial_on_slides_runs_on_the_real_ones(command, tmp_path, monkeypatch, undrawn):
    if not (data := ROOT.parent / "shared/data/tcga").is_dir():
        skip_or_fail("the reference data is not in ../shared/data")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tcga").symlink_to(data)
    run_examples(ROOT / "docs/slides.md", command)
    assert (tmp_path / "out/kidney/private-patient-rows/anchor_items.html").is_file()
    assert "anchor_phrases" in am.load("out/reports").tables


@pytest.mark.parametrize("name", ["explain", "organize"])
def test_a_notebook_runs_and_shows_its_results(name, tmp_path):
    notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in each for each in shown) == 2
    assert any("<ul>" in each.get("text/html", "") and "<table" in each["text/html"] for each in shown)


def test_the_site_builds_strictly_and_has_every_public_name_and_flag(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "--site-dir", tmp_path], cwd=ROOT, check=True
    )
    api = (tmp_path / "api/index.html").read_text(encoding="utf-8")
    assert [name for name in (*am.__all__, *am.plot.__all__, *am.datasets.__all__) if f'.{name}"' not in api] == [
        "__version__"
    ]
    assert "--feature-test" in (tmp_path / "commands/index.html").read_text(encoding="utf-8")


def test_the_manual_states_every_limit():
    page = (ROOT / "docs/files.md").read_text(encoding="utf-8")
    for name, limit in vars(limits).items():
        if name.isupper():
            assert (f"{limit >> 30} GiB" if "BYTES" in name else f"{limit:,}") in page, name
