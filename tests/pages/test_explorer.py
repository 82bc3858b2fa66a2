"""The explorer in a browser, against the package's own estimators, numpy and matplotlib."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from scipy.spatial.distance import cdist
from scipy.stats import norm

import anchormap as am
from anchormap.explaining.anchors.concepts import _listed_ids
from anchormap.explaining.explorer.gathering import components_of
from anchormap.explaining.explorer.page import explorer_page
from anchormap.messages import InputError
from anchormap.survival.curves import Observed
from anchormap.survival.outcome import Outcome
from tests.support import PHONE_FAULTS, download, explain_ready

HOSTILE = '</script><img src=x onerror=alert(1)>,"'


@pytest.fixture
def show(visit, tmp_path):
    def opened(result, **changes):
        page = explorer_page(replace(result.explored, **changes), result.summary, [])
        (path := tmp_path / "explorer.html").write_text(page, encoding="utf-8")
        return visit(path)

    return opened


def test_risks_and_intervals_are_pythons_in_every_design(show, ready, rng):
    page, size, moments = show(ready), 300, [4.0, 9.0, 99.0]
    rows = list(range(0, size, 2))
    time, status = rng.integers(1, 15, size).astype(float), rng.integers(0, 3, size)
    entry, weight, person = time - rng.integers(1, 9, size), rng.uniform(1, 5, size), rng.integers(0, 200, size)
    late = {"entry": entry, "origin": 2.0, "early": 3.0}
    for design in ({}, late, {"weight": weight}, {"person": person}, late | {"weight": weight, "person": person}):
        for own in (status, status % 2):
            given = {"time": time, "status": own, "person": np.arange(size)} | design
            found = page.evaluate(
                "([outcome, moments, rows]) => moments.map(observedRisk(outcome, rows).by)",
                [{name: np.asarray(each).tolist() for name, each in given.items()}, moments, rows],
            )
            observed = Observed(Outcome(time, own == 1, own == 2, **design).take(np.array(rows)))
            assert np.array(found[:2]) == pytest.approx(np.array([observed.risk(each) for each in moments[:2]]))
            assert found[2] is None


def test_a_drawn_group_is_described_and_its_ids_make_an_anchor_that_is_never_supported(show, ready, embedded, tmp_path):
    page, rows = show(ready), ready.explored.rows
    table = embedded.set_index("id").loc[rows["id"]]
    box = page.locator("#frame canvas").bounding_box()
    pixels = np.array(page.evaluate("everybody.map((row) => map.projection()(map.x[row], map.y[row]))"))
    is_right = pixels[table["creatinine"] > 1.6, 0].mean() > box["width"] / 2
    corners = np.round(np.array([[0.5, 0.01], [0.5, 0.99], [0.99, 0.99], [0.99, 0.01]]) * [box["width"], box["height"]])
    corners[:, 0] = corners[:, 0] if is_right else round(box["width"]) - corners[:, 0]
    for at, corner in enumerate(corners):
        page.mouse.move(*(corner + np.array([box["x"], box["y"]])))
        if not at:
            page.mouse.down()
    page.mouse.up()
    inside, path = Path(corners).contains_points(pixels), download(page, tmp_path / "chosen-ids.csv")
    assert list(pd.read_csv(path, dtype=str)["hand_picked_id"]) == list(rows["id"][inside])
    ours, theirs = table["creatinine"][inside], table["creatinine"][~inside]
    difference = (ours.mean() - theirs.mean()) / np.sqrt((ours.var(ddof=0) + theirs.var(ddof=0)) / 2)
    first = page.locator("#apart tbody tr").first.locator("td").all_inner_texts()
    assert (first[0], first[3]) == ("creatinine", f"{difference:.2f}")
    own = Outcome.of(table["time"].to_numpy(float), table["event"].to_numpy(bool)).take(inside)
    risk = Observed(own).risk(min(ready.summary["horizons"]))[0]
    assert page.locator("#survival td").nth(1).inner_text().startswith(f"{risk:.0%} (")

    (listed := tmp_path / "listed.csv").write_text(path.read_text().replace("hand_picked_id", "id"))
    anchors = explain_ready(embedded, clusters=2, concept=[f"mine: {path}", f"listed: {listed}"]).anchors
    picked, plain = (anchors.set_index("anchor").loc[name] for name in ("mine", "listed"))
    assert (picked["own_rows"], picked["doubt"], plain["verdict"]) == (inside.sum(), "hand_picked", "supported")
    listed.write_text("p1\np2\n")
    with pytest.raises(InputError, match="has no column 'id'"):
        explain_ready(embedded, concept=f"mine: {listed}")


def test_saved_ids_run_no_formula_and_stay_hand_picked_when_the_heading_is_retyped(show, ready, tmp_path):
    rows = ready.explored.rows.assign(id="=é" + ready.explored.rows["id"])
    page = show(ready, rows=rows)
    page.locator("#in-view").click()
    text = (path := download(page, tmp_path / "ids.csv")).read_text(encoding="utf-8")
    assert text.startswith("\ufeffhand_picked_id\n\"'=é")
    for heading in ("hand_picked_id", "HAND_PICKED_ID", "Hand picked id"):
        path.write_text(text.replace("hand_picked_id", heading), encoding="utf-8")
        assert _listed_ids(SimpleNamespace(id_column="id", ids=rows["id"]), path) == (list(rows["id"]), True)


def test_a_keyboard_chooses_and_opens_and_neighbours_are_the_embeddings(show, ready, embedded):
    page, ids = show(ready), ready.explored.rows["id"]
    for key in ("+", "+", "Enter"):
        page.locator("#frame canvas").press(key)
    vectors = embedded.set_index("id").loc[ids].filter(like="emb_")
    distances = cdist(vectors.loc[[page.locator("#opened h2").inner_text()]], vectors)[0]
    assert page.locator("#opened button").all_inner_texts() == list(ids[np.argsort(distances)[1:9]])
    page.locator("#frame canvas").press("0")
    page.locator("#in-view").press("Enter")
    assert page.locator("#count").inner_text().startswith(f"{len(ids)} ")


def test_back_restores_the_page_as_it_was_left_and_a_button_leads_to_the_open_patient(show, ready):
    page = show(ready)
    page.locator("#colour").select_option(label="Outcome")
    page.get_by_role("button", name="event", exact=True).click()
    page.locator("#frame canvas").press("Enter")
    panels = page.locator("#legend, #count, #apart, #opened")
    before = panels.all_inner_texts()
    page.goto("about:blank")
    page.go_back()
    assert (panels.all_inner_texts(), page.evaluate("picked('colour').name")) == (before, "Outcome")
    page.locator("#go-to").click()
    assert page.evaluate("document.activeElement.matches('#opened h2')")
    assert "Nobody" in show(ready, components=-ready.explored.components).locator("#count").inner_text()


def test_the_difference_by_chance_is_the_normal_one_and_counts_people(show, ready, rng):
    page, values = show(ready), rng.normal(size=(20, 400))
    expected = norm.ppf((1 + 0.95 ** (1 / 20)) / 2) * np.sqrt(1 / 50 + 1 / 350)
    for copies in (1, 4):
        found = page.evaluate(
            """([columns, person]) => {
                const [rows, cut] = [[...person.keys()], person.indexOf(50)];
                return differenceByChance(columns, rows.slice(0, cut), rows.slice(cut), undefined, person);
            }""",
            [[{"values": each.repeat(copies).tolist()} for each in values], np.arange(400).repeat(copies).tolist()],
        )
        assert found == pytest.approx(expected, rel=0.2)


def test_a_finger_draws_and_a_pinch_leaves_the_choice_alone(show, ready):
    page = show(ready)
    box, session = page.locator("#frame canvas").bounding_box(), page.context.new_cdp_session(page)

    def gesture(*steps):
        for kind, fingers in zip(
            ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"], [*steps, []], strict=True
        ):
            points = [{"x": box["x"] + x, "y": box["y"] + y, "id": at} for at, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    right, bottom = box["width"] - 2, box["height"] - 2
    gesture([(2, 2)], [(2, bottom)], [(right, bottom)], [(right, 2)])
    gesture(*([(100 - step, 100), (150 + step, 150 + 2 * step)] for step in (0, 10, 20, 30)))
    page.wait_for_function("!map.isWhole")
    assert page.locator("#count").inner_text().startswith(f"{len(ready.explored.rows)} ")


def test_curves_leave_out_the_rows_that_the_net_learned_from(show, trained):
    page, tested = show(trained), trained.rows["split"].isin(["anchor", "view"])
    assert f"Everybody: {tested.sum():,} " in page.locator("#survival").inner_text()
    page.locator("#seen").check()
    assert f"Everybody: {len(tested):,} " in page.locator("#survival").inner_text()


def test_folds_have_their_own_maps_hostile_text_stays_text_and_axe_passes_on_a_phone(show, ready, tmp_path):
    from axe_playwright_python.sync_playwright import Axe

    own, size = ready.explored, len(ready.explored.rows)
    rows = own.rows.assign(id=HOSTILE + own.rows["id"], text=HOSTILE, axes=np.arange(size) % 2, image=0)
    columns = [c | {"name": HOSTILE, "levels": c["levels"] and [HOSTILE] * len(c["levels"])} for c in own.columns]
    tiles = pd.DataFrame(
        [{"row": 1, "item": HOSTILE, "anchor": HOSTILE, "index": 3, "projection": 0.5, "x": 7, "y": 8}]
    )
    images, variances = np.full((1, 4, 6, 1), 90, np.uint8), own.variances[[0, 0]]
    page = show(ready, rows=rows, columns=columns, tiles=tiles, images=images, variances=variances)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#wanted").fill(rows["id"][1])
    page.locator("#wanted").press("Enter")
    assert page.evaluate("[...map.points]") == list(range(1, size, 2))
    assert set(page.locator("#opened button").all_inner_texts()) < set(rows["id"][1::2])
    assert page.locator("#opened blockquote").inner_text() == HOSTILE
    assert "3 (7, 8)" in page.locator("#opened").inner_text()
    pixel = "(canvas) => [...canvas.getContext('2d').getImageData(5, 3, 1, 1).data]"
    assert page.locator("#opened > canvas").evaluate(pixel) == [90, 90, 90, 255]
    page.locator("#in-view").click()
    assert list(pd.read_csv(download(page, tmp_path / "ids.csv"))["hand_picked_id"]) == list(rows["id"][1::2])
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
    assert page.evaluate(PHONE_FAULTS) == []


def test_a_saved_result_keeps_its_explorer_among_the_private_files(report, trained):
    (path,) = report.parent.rglob("explorer.html")
    assert path.parent.name == "private-patient-rows"
    loaded = am.load(report.parent)
    assert explorer_page(loaded.explored, trained.summary, loaded.withholding) == path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def coin_flips():
    rng, size = np.random.default_rng(0), 400
    table = pd.DataFrame({"time": rng.exponential(size=size), "event": rng.integers(0, 2, size)})
    table = table.assign(site=rng.integers(1, 5, size), kind=rng.integers(1, 4, size))
    table["split"] = np.where(np.arange(size) % 4, "test", "train")
    options = {"split": "split", "nuisance": "site", "group": "kind", "concept": {"died": "event == 1"}}
    model = am.from_arrays(rng.normal(size=(size, 400)))
    return am.explain(table, time="time", event="event", model=model, clusters="none", quiet=True, **options)


def test_likeness_to_the_dead_tells_nothing_of_coin_flips_among_the_rows_that_gave_its_direction(coin_flips):
    own, split = coin_flips.explored, coin_flips.rows.set_index("id")["split"]
    likeness = own.values[[each["name"] for each in own.columns].index("Likeness to died")]
    gave = (split[own.rows["id"]] == "anchor").to_numpy()
    assert abs(np.corrcoef(likeness[gave], own.rows["status"][gave])[0, 1]) < 3 / np.sqrt(gave.sum())


def test_numbered_sites_and_groups_are_categories(coin_flips):
    levels = {each["name"]: each["levels"] for each in coin_flips.explored.columns}
    assert (levels["site"], levels["kind"]) == (("1", "2", "3", "4"), ("1", "2", "3"))


def test_a_level_that_the_group_lacks_sets_it_apart_and_means_that_differ_look_different(show, ready):
    rows = np.arange(len(ready.explored.rows))
    is_chosen = rows < 90
    named = {
        "grade": (list("1234"), np.where(is_chosen, rows % 3, rows % 4)),
        "side": (["left", "right"], is_chosen),
        "year": (None, 2006 + np.where(is_chosen, rows % 3 == 0, rows % 6 == 0)),
        "cancer": (["kidney"], 0 * rows),
    }
    columns = [{"name": name, "group": "Table", "levels": levels} for name, (levels, _) in named.items()]
    page = show(ready, columns=columns, values=np.array([values for _, values in named.values()], np.float32))
    page.locator("#colour").select_option(label="side")
    page.get_by_role("button", name="right", exact=True).click()
    assert [line.split("\t")[:3] for line in page.locator("#apart tbody tr").all_inner_texts()] == [
        ["side: right", "100%", "0%"],
        ["grade: 4", "0%", "25%"],
        ["year", "2006.333", "2006.167"],
    ]


def test_ids_whose_zeros_a_spreadsheet_dropped_are_refused_with_that_cause(embedded, tmp_path):
    (path := tmp_path / "ids.csv").write_text("hand_picked_id\n7\n8\n")
    with pytest.raises(InputError, match=r"'7' where .* has '0007'.*leading zeros"):
        explain_ready(embedded.assign(id=[f"{at:04}" for at in range(len(embedded))]), concept=f"mine: {path}")


def test_numbered_strata_are_categories(cohort):
    table = cohort.head(300).assign(centre=np.arange(300) % 3)
    result = am.explain(table, id="id", time="time", event="event", strata="centre", folds=1, quiet=True)
    assert {each["name"]: each["levels"] for each in result.explored.columns}["centre"] == ("0", "1", "2")


def test_an_embedding_that_never_varies_lies_at_one_point():
    steps, shares = components_of(np.ones((30, 3)), 32)
    assert not steps.any()
    assert not shares.any()
