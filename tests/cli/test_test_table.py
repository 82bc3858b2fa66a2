import numpy as np
import pandas as pd

import anchormap as am


def test_a_test_table_equals_the_same_rows_given_by_a_split_column(cohort, command, tmp_path, undrawn):
    table = cohort.head(500)
    table.assign(part=np.repeat(["train", "test"], [300, 200])).to_csv(tmp_path / "whole.csv", index=False)
    table.head(300).to_csv(tmp_path / "train.csv", index=False)
    table.tail(200).iloc[:, ::-1].to_csv(tmp_path / "test.csv", index=False)
    options = {"id": "id", "time": "time", "event": "event", "search": "quick", "clusters": 2, "ensemble": 2}
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    command("explain", tmp_path / "train.csv", "--test", tmp_path / "test.csv", *flags, "--out", tmp_path / "out")
    two, one = am.load(tmp_path / "out"), am.explain(tmp_path / "whole.csv", split="part", quiet=True, **options)
    assert list(two.rows["split"].isin(["anchor", "view"])) == [False] * 300 + [True] * 200
    assert two.summary["concordance"] == one.summary["concordance"]
    assert two.tables.keys() == one.tables.keys()
    inputs = one.tables["inputs"].query("column != 'part'").reset_index(drop=True)
    for name, expected in (one.tables | {"inputs": inputs}).items():
        pd.testing.assert_frame_equal(two.tables[name], expected, check_dtype=False, obj=name)
