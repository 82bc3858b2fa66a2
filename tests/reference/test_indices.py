"""Two published indices: the UNDP's Human Development Index, and COINr's ASEM example."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.publishing.audit import write_audit
from tests.support import program

HDI = pd.DataFrame(
    {
        "column": ["le", "eys", "mys", "gnipc"],
        "group": ["Health", "Education", "Education", "Income"],
        "transform": [None, None, None, "log"],
        "worst": [20, 0, 0, 100],
        "best": [85, 18, 15, 75_000],
    }
)


@pytest.fixture(scope="module")
def hdi(data):
    folder = data / "indices" / "hdi"
    return am.organize(folder / "hdi_2022.csv", id="iso3", dictionary=HDI, mean="geometric", map=False, quiet=True)


@pytest.fixture(scope="module")
def asem(data):
    folder = data / "indices" / "asem"
    meta = pd.read_csv(folder / "meta.csv", index_col="iCode")
    pillars = meta.loc[meta["Level"] == 1, "Parent"]
    dictionary = pd.DataFrame({"column": pillars.index, "group": pillars.map(meta["Parent"]) + "/" + pillars})
    options = {"dictionary": dictionary.assign(higher_is_better=1), "scale": "none", "map": False, "quiet": True}
    return am.organize(folder / "coinr_normalised.csv", id="uCode", **options)


def test_the_human_development_index_comes_out_as_published(data, hdi):
    folder = data / "indices" / "hdi"
    published = pd.read_csv(folder / "published.csv", index_col="iso3")
    scores, wanted = hdi.scores.set_index("id"), published["hdi_2022"].dropna()
    assert len(wanted) == 193
    np.testing.assert_array_equal(scores["score"][wanted.index].round(3), wanted)
    assert set(scores.index[scores["band"] == "not rated"]) == {"PRK", "MCO"}
    earlier, wanted = hdi.fitted.index(_values(folder / "hdi_2010.csv", published.index)), published["hdi_2010"]
    np.testing.assert_array_equal(earlier[wanted.notna()].round(3), wanted.dropna())


def _values(file, ids):
    return pd.read_csv(file, index_col="iso3").loc[ids, HDI["column"]].to_numpy()


def test_the_asem_index_and_its_subindices_are_those_of_coinr(data, asem):
    folder = data / "indices" / "asem"
    meta, wanted = pd.read_csv(folder / "meta.csv", index_col="iCode"), pd.read_csv(folder / "coinr_aggregated.csv")
    np.testing.assert_allclose(asem.scores["score"], wanted["Index"], rtol=0, atol=1e-9)
    found = asem.tables["subindices"].drop(columns="id").rename(columns=lambda path: path.split("/")[-1])
    assert set(found) == set(meta.index[meta["Level"].isin([2, 3])])
    np.testing.assert_allclose(found, wanted[found.columns], rtol=0, atol=1e-9)


def test_the_workbooks_give_both_when_libreoffice_recalculates_them(data, hdi, asem, tmp_path):
    books = [tmp_path / "hdi.xlsx", tmp_path / "asem.xlsx"]
    for atlas, book in zip((hdi, asem), books, strict=True):
        write_audit(atlas, book)
    command = [program("soffice"), f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    subprocess.run([*command, "--convert-to", "xlsx", "--outdir", tmp_path / "out", *books], check=True, timeout=120)
    countries, partners = (pd.read_excel(tmp_path / "out" / book.name, "Scores", index_col="id") for book in books)
    wanted = pd.read_csv(data / "indices/hdi/published.csv", index_col="iso3")["hdi_2022"].dropna()
    np.testing.assert_array_equal(countries["score"][wanted.index].round(3), wanted)
    assert set(countries.index[countries["band"] == "not rated"]) == {"PRK", "MCO"}
    found = partners.filter(like="sub-index").rename(columns=lambda head: head.split()[-1].split("/")[-1])
    found["Index"] = partners["score"]
    wanted = pd.read_csv(data / "indices/asem/coinr_aggregated.csv")
    assert len(found.columns) == 11
    np.testing.assert_allclose(found, wanted[found.columns], rtol=0, atol=1e-9)
