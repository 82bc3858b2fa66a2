"""The tiles at the ends of anchors."""

from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import anchormap as am
from anchormap.explaining.anchors.directions import RankedAnchors
from anchormap.explaining.anchors.items import PER_END, furthest_vectors, items_table, project_bag
from anchormap.explaining.anchors.projection import Anchor, AnchorSet
from anchormap.models.model import Bag
from anchormap.models.resampling import Resampled
from tests.support import contents

PATIENTS, WIDTH = 60, 24
IDS = np.array([f"p{row:02}" for row in range(PATIENTS)], dtype=object)


def one_anchor(center, direction):
    return AnchorSet(center, (Anchor("planted", "concept", np.arange(0), direction),))


def listed(sources, sets, fold):
    fitted = Resampled([SimpleNamespace(outputs=SimpleNamespace(bags=bags)) for bags in sources], fold)
    return items_table(furthest_vectors(fitted, RankedAnchors(sets, np.empty((0, 1)), []), IDS))["anchor_items"]


@pytest.fixture
def planted():
    """Tile 3 of the first 20 patients lies along the first axis, and tile 5 of the last 20 lies against it."""
    vectors = np.random.default_rng(0).normal(size=(PATIENTS, 30, WIDTH))
    vectors[:20, 3, 0], vectors[-20:, 5, 0] = 30, -30
    return vectors


def assert_planted(table):
    ends = {end: set(zip(own["id"], own["index"], strict=True)) for end, own in table.groupby("end")}
    assert ends == {"high": {(name, 3) for name in IDS[:20]}, "low": {(name, 5) for name in IDS[-20:]}}


@pytest.mark.parametrize(("dtype", "offset"), [(np.float16, 0), (np.float32, 1000), (np.float64, 0), (np.int8, 0)])
def test_a_tiles_projection_is_its_cosine(dtype, offset):
    rng = np.random.default_rng(1)
    vectors = (offset + 20 * rng.normal(size=(50, 1024))).astype(dtype)
    anchors = one_anchor(offset + rng.normal(size=1024), rng.normal(size=1024))
    expected = 1 - cdist(vectors.astype(float) - anchors.center, anchors.directions, "cosine")
    np.testing.assert_allclose(project_bag(vectors, anchors), expected, atol=1e-5)


def test_each_patient_goes_through_their_own_fold(planted):
    turns, fold = ortho_group.rvs(WIDTH, 3, random_state=0), np.arange(PATIENTS) % 3
    sets = [one_anchor(np.full(WIDTH, 5.0 * at), turn[0]) for at, turn in enumerate(turns)]
    sources = [
        [Bag(row, "slide", own @ turn + 5 * at) for row, own in enumerate(planted)] for at, turn in enumerate(turns)
    ]
    assert_planted(table := listed(sources, sets, fold))
    assert "x" not in table
    # The folds' one file is read once: a second reading of this iterator would find nothing.
    shared = iter([sources[fold[row]][row] for row in range(PATIENTS)])
    pd.testing.assert_frame_equal(listed([shared] * 3, sets, fold), table)


def test_one_patients_slides_do_not_fill_an_end_and_a_tile_at_the_centre_is_at_neither(planted):
    planted[:, 0], axis = 0, np.eye(WIDTH)[0]
    bags = [Bag(row, "first", own) for row, own in enumerate(planted)]
    bags += [Bag(0, f"more {at}", np.tile(axis, (9, 1)), np.arange(18).reshape(9, 2)) for at in range(30)]
    table = listed([bags], [one_anchor(0 * axis, axis)], np.zeros(PATIENTS, int))
    assert list(table.loc[0, ["id", "projection", "x", "y"]]) == ["p00", 1, 0, 1]
    assert_planted(table.assign(index=[3, *table["index"][1:]]))
    assert table["x"][1:].isna().all()


def test_the_demo_finds_the_planted_tissue_and_only_its_private_folder_names_slides(command, tmp_path, undrawn):
    command("demo", "slides", "--out", out := tmp_path / "out", "--quiet")
    result, tiles = am.load(out), am.datasets.simulate_slides(folder := tmp_path / "slides")[1]
    anchor = result.anchors.iloc[0]
    assert (anchor["verdict"], "necrosis" in anchor["description"]) == ("supported", True)
    items = result.tables["anchor_items"].merge(tiles.assign(item=tiles["slide"] + ".h5"))
    worst = items[(items["anchor"] == anchor["anchor"]) & (items["end"] == "high")]
    assert list(worst["tissue"]) == ["necrosis"] * PER_END
    for line in worst.to_dict("records"):
        with h5py.File(folder / line["item"]) as file:
            assert list(file["coords"][line["index"]]) == [line["x"], line["y"]]
        assert line["item"].startswith(line["id"])
    files = contents(out)
    naming = {name for name, content in files.items() if worst["slide"].iloc[0].encode() in content}
    assert naming == {
        f"private-patient-rows/{name}"
        for name in ("anchor_items.csv", "anchor_items.html", "explorer.html", "rows.json")
    }
    assert b"private-patient-rows/anchor_items.html" in files["report.html"]
    assert b"are simulated" in files["report.html"]


def test_simulated_slides_never_join_other_files(tmp_path):
    (tmp_path / "real.h5").touch()
    with pytest.raises(am.InputError, match="not empty"):
        am.datasets.simulate_slides(tmp_path)
