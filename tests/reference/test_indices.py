"""Two published indices: the UNDP's Human Development Index, and COINr's ASEM example."""

import numpy as np
import pandas as pd

import anchormap as am

HDI = pd.DataFrame(
    {
        "column": ["le", "eys", "mys", "gnipc"],
        "group": ["Health", "Education", "Education", "Income"],
        "transform": [None, None, None, "log"],
        "worst": [20, 0, 0, 100],
        "best": [85, 18, 15, 75_000],
    }
)


def test_the_human_development_index_comes_out_as_published(data):
    folder = data / "indices" / "hdi"
    published = pd.read_csv(folder / "published.csv", index_col="iso3")
    atlas = am.organize(folder / "hdi_2022.csv", id="iso3", dictionary=HDI, mean="geometric", map=False, quiet=True)
    scores, wanted = atlas.scores.set_index("id"), published["hdi_2022"].dropna()
    assert len(wanted) == 193
    np.testing.assert_array_equal(scores["score"][wanted.index].round(3), wanted)
    assert set(scores.index[scores["band"] == "not rated"]) == {"PRK", "MCO"}
    earlier, wanted = atlas.fitted.index(_values(folder / "hdi_2010.csv", published.index)), published["hdi_2010"]
    np.testing.assert_array_equal(earlier[wanted.notna()].round(3), wanted.dropna())


def _values(file, ids):
    return pd.read_csv(file, index_col="iso3").loc[ids, HDI["column"]].to_numpy()


def test_the_asem_index_and_its_subindices_are_those_of_coinr(data):
    folder = data / "indices" / "asem"
    meta, wanted = pd.read_csv(folder / "meta.csv", index_col="iCode"), pd.read_csv(folder / "coinr_aggregated.csv")
    pillars = meta.loc[meta["Level"] == 1, "Parent"]
    dictionary = pd.DataFrame({"column": pillars.index, "group": pillars.map(meta["Parent"]) + "/" + pillars})
    options = {"dictionary": dictionary.assign(higher_is_better=1), "scale": "none", "map": False, "quiet": True}
    atlas = am.organize(folder / "coinr_normalised.csv", id="uCode", **options)
    np.testing.assert_allclose(atlas.scores["score"], wanted["Index"], rtol=0, atol=1e-9)
    found = atlas.tables["subindices"].drop(columns="id").rename(columns=lambda path: path.split("/")[-1])
    assert set(found) == set(meta.index[meta["Level"].isin([2, 3])])
    np.testing.assert_allclose(found, wanted[found.columns], rtol=0, atol=1e-9)
