"""The manual's page on declared indices, run as it is written, gives the published values."""

import re

import numpy as np
import pandas as pd

from tests.support import ROOT, effort, run_examples


def test_the_tutorial_rebuilds_both_indices(data, command, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    for path in data.glob("indices/*/*.csv"):
        (tmp_path / path.name).symlink_to(path)
    page = ROOT / "docs/indices.md"
    (tmp_path / "hdi-dictionary.csv").write_text(re.search(r"```csv\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1])
    with effort("quick"):
        run_examples(page, command)

    hdi, asem = (pd.read_csv(f"out/{name}/tables/scores.csv", index_col="id") for name in ("hdi", "asem"))
    published = pd.read_csv("published.csv", index_col="iso3")["hdi_2022"].dropna()
    rated = hdi.loc[hdi["band_probability"].notna(), "score"]
    assert len(rated) == 193
    assert rated.round(3).to_dict() == published[rated.index].to_dict()
    said = "geometric mean of Health, Education and Income, with each measure from 0 to 1 between its goalposts"
    assert said in (tmp_path / "out/hdi/report.html").read_text("utf-8")
    coinr = pd.read_csv("coinr_aggregated.csv", index_col="uCode")["Index"]
    np.testing.assert_allclose(asem["score"][coinr.index], coinr, rtol=0, atol=1e-9)
