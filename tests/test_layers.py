import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import anchormap as am
from tests.support import ROOT

SOURCE = ROOT / "src" / "anchormap"
LAYERS = [
    "cli",
    "plot",
    "store",
    "explaining",
    "organizing",
    "pages",
    "results",
    "attribution",
    "nets",
    "evaluation",
    "models",
    "survival",
    "tables",
    "files",
    "datasets",
    "diffusion_estimator",
    "diffusion",
    "runtime",
    "effort",
    "settings",
    "options",
    "limits",
    "people",
    "arrays",
    "messages",
    "catalogue",
    "version",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_and_module_is_a_layer():
    assert {path.stem for path in SOURCE.iterdir() if path.stem[0] != "_" and path.stem != "py"} == set(LAYERS)


def test_imports_point_down():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py", SOURCE / "__main__.py"}:
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for name in imports(path):
            package, _, rest = name.partition(".")
            if package == "anchormap" and layer != "cli":
                assert rest, f"{path} imports the whole package"
                assert LAYERS.index(rest.split(".")[0]) >= LAYERS.index(layer), f"{path} imports {name}"
            # Only torch can read its own files.
            assert package != "torch" or layer == "nets" or path.match("files/vectors.py"), path


def test_neither_workflow_imports_the_other():
    for own, other in (("explaining", "organizing"), ("organizing", "explaining")):
        paths = list(SOURCE.glob(f"{own}/**/*.py"))
        assert paths
        assert [(path.name, name) for path in paths for name in imports(path) if f".{other}." in name] == []


def test_import_and_help_load_nothing_heavy():
    script = "import sys, anchormap.cli.main; print(sorted({'torch', 'matplotlib', 'numpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("module", [am, am.plot, am.datasets])
def test_every_public_name_exists_and_is_documented(module):
    assert all(getattr(module, name).__doc__ for name in module.__all__)


def test_no_files_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    graph = {
        module: {each for name in imports(path) for each in (name, name.rpartition(".")[0]) if each in paths}
        for module, path in paths.items()
    }
    assert sum(map(len, graph.values())) > len(graph)
    TopologicalSorter(graph).prepare()


def test_histories_are_reached_only_where_they_are_listed():
    outside = (path for path in SOURCE.rglob("*.py") if path.parent.name != "histories")
    assert {path.stem for path in outside if any(".histories" in name for name in imports(path))} == {
        *("cohort", "settings", "selection", "telling", "page", "sheet"),
        *("plot", "records", "checking", "options"),
    }
