import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from torch.overrides import TorchFunctionMode

from anchormap.cli.main import main
from tests.support import contents, without_figures

OUTCOME = ["--id", "id", "--time", "time", "--event", "event"]
QUICK = [*OUTCOME, "--search", "quick", "--clusters", 2, "--folds", 1]


@pytest.fixture(scope="module")
def earlier(command, cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    cohort.head(400).to_csv(folder / "cohort.csv", index=False)
    with without_figures():
        command("explain", folder / "cohort.csv", *QUICK, "--out", folder / "out")
    return folder


def test_the_same_seed_gives_the_same_tables_byte_for_byte(command, earlier, tmp_path, undrawn):
    result = command("explain", earlier / "cohort.csv", *QUICK, "--out", tmp_path)
    assert contents(tmp_path / "tables") == contents(earlier / "out" / "tables")
    assert result.stdout.splitlines()[-1] == str(tmp_path / "report.html")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["concordance"]["kind"] == "harrell"
    assert {"read", "model", "report"} <= set(summary["seconds"])


def test_apply_writes_the_columns_of_rows(command, earlier, tmp_path):
    command("apply", earlier / "out", earlier / "cohort.csv", "--out", tmp_path / "new.csv")
    placed, fitted = pd.read_csv(tmp_path / "new.csv"), pd.read_csv(earlier / "out/tables/rows.csv")
    fitted = fitted.drop(columns=["split", "fold", "log_risk"])
    pd.testing.assert_frame_equal(placed[fitted.columns], fitted, atol=1e-6)


def test_a_ready_embedding_never_loads_torch(embedded, tmp_path):
    embedded.head(300).filter(regex="^(id|time|event|age|cancer|emb_.)$").to_csv(tmp_path / "table.csv", index=False)
    arguments = ["explain", "table.csv", *OUTCOME, "--embedding", "emb_*", "--clusters", "2", "--out", "out"]
    script = f"import sys; from anchormap.cli.main import main; main({arguments}, standalone_mode=False)"
    subprocess.run([sys.executable, "-c", script + "; assert 'torch' not in sys.modules"], cwd=tmp_path, check=True)
    assert (tmp_path / "out/report.html").exists()


BAD = {
    "no column 'time'": (lambda table: table.rename(columns={"time": "days"}), None),
    "holds '1' and '2'": (lambda table: table.assign(event=table["event"] + 1), None),
    "negative in 1 row (row 4)": (
        lambda table: table.assign(time=table["time"].where(table.index != 3, -1)),
        None,
    ),
    "no event": (lambda table: table.assign(event=0), None),
    "Too few rows": (lambda table: table.head(30), None),
    "holds 'soon'": (lambda table: table.assign(time=["soon", *table["time"][1:]]), None),
    "has 399 rows": (lambda table: table, np.ones((399, 3))),
    "NaN or infinite value for row 2": (
        lambda table: table,
        np.where(np.arange(400)[:, None] == 1, np.nan, [1, 2]),
    ),
}


class NoTraining(TorchFunctionMode):
    def __torch_function__(self, *_, **__):
        pytest.fail("trained on bad input")


@pytest.mark.parametrize("said", BAD)
def test_bad_input_gets_one_message_and_leaves_the_earlier_result(command, earlier, said, tmp_path):
    change, embedding = BAD[said]
    change(pd.read_csv(earlier / "cohort.csv")).to_csv(tmp_path / "bad.csv", index=False)
    flags = []
    if embedding is not None:
        np.save(tmp_path / "embedding.npy", embedding)
        flags = ["--embedding", tmp_path / "embedding.npy"]
    before = contents(earlier / "out")
    with NoTraining():
        result = command(
            "explain", tmp_path / "bad.csv", *OUTCOME, *flags, "--jobs", 1, "--out", earlier / "out", code=2
        )
    assert said in result.stderr
    assert result.stderr.count("\n") == 1
    assert contents(earlier / "out") == before


def test_help_has_every_flag_once_with_the_usual_ones_first(command):
    for name, each in main.commands.items():
        text = command(name, "--help").output
        flags = [own.opts[0] for own in each.params if own.opts[0].startswith("--")]
        assert sorted(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)) == sorted(flags)
    usual = command("explain", "--help").output.split("\n\n")[2]
    assert {"--time", "--event", "--id", "--out"} < set(found := re.findall(r"^  (--[a-z-]+)", usual, re.MULTILINE))
    assert len(found) <= 10
