"""The built package works outside the checkout."""

import os
import subprocess
import sys
import zipfile

import anchormap as am
from tests.support import ROOT


def test_the_demo_runs_from_a_wheel_built_from_the_sdist(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "anchormap/py.typed" in wheel.namelist()
        assert any(name.endswith("licenses/LICENSE") for name in wheel.namelist())
        wheel.extractall(tmp_path / "site")
    script = "import anchormap.cli.main as cli; print(cli.__file__); cli.main(['demo'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(tmp_path / "site"))
    assert "An interaction" in (tmp_path / "demo/survival/report.html").read_text(encoding="utf-8")
    assert all((tmp_path / "demo" / name / "report.html").is_file() for name in ("survival/patient", "ratings/appeal"))
    for name in ("survival", "ratings"):
        assert "are simulated" in (tmp_path / "demo" / name / "report.html").read_text(encoding="utf-8")


def test_version_and_shell_completion(command):
    assert am.__version__ in command("--version").stdout
    environment = os.environ | {"_ANCHORMAP_COMPLETE": "bash_complete", "COMP_WORDS": "anchormap mo", "COMP_CWORD": "1"}
    assert "more-cards" in subprocess.check_output([sys.executable, "-m", "anchormap"], env=environment, text=True)
