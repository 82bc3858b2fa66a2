from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.formula.calculator import MOST_INPUTS, calculator, calculator_page
from tests.support import sheets_of

QUICK = {"id": "id", "time": "time", "event": "event", "search": "quick", "ensemble": 3, "quiet": True}
DESIGNS = {
    "plain": {"drop": ["site", "entry"]},
    "designed": {"strata": "site", "entry": "entry", "event_value": 1},
}


def changing_cohort(rows, *, has_other_causes):
    """Shock matters only early. Age and pressure go together, and have gaps, as has the ward."""
    rng = np.random.default_rng(0)
    age, noise, shock = rng.normal(size=(3, rows))
    ward = np.array(["acute", "b & c", "day"])[np.digitize(age + rng.normal(size=rows), [-0.5, 0.7])]
    late, clock = np.exp(0.6 * age + 0.5 * (ward == "day")), rng.exponential(size=rows)
    early = late * np.exp(1.2 * shock)
    time = np.where(clock < 0.3 * early, clock / early, 0.3 + (clock - 0.3 * early) / late)
    end, other = rng.exponential(3, rows), rng.exponential(3 * np.exp(noise / 2)) if has_other_causes else np.inf
    seen = np.minimum(np.minimum(time, end), other)
    table = pd.DataFrame({"age": 60 + 10 * age, "pressure": 120 + 9 * (age + noise), "shock": shock}).round(2)
    table = table.assign(ward=ward).mask(rng.random((rows, 4)) < [0.1, 0.1, 0, 0.1])
    return table.assign(
        id=np.arange(rows),
        half=np.where(np.arange(rows) % 2, "odd", "even"),
        site=rng.choice(["north", "south"], rows),
        entry=np.where(rng.random(rows) < 0.2, rng.random(rows) * 100 * seen, 0),
        time=100 * seen,
        event=(seen == time) + 2 * (seen == other),
    )


@pytest.fixture(scope="module", params=DESIGNS)
def run(request):
    table = changing_cohort(700, has_other_causes=request.param == "designed")
    return table, am.explain(
        table, **QUICK, **DESIGNS[request.param], folds=2, clusters="none", group="half", horizon=[10, 80]
    )


def using(result, use):
    return replace(result, fitted=replace(result.fitted, use=use))


@pytest.fixture
def form_of(visit, tmp_path):
    def open_form(result):
        (tmp_path / "form.html").write_text(calculator_page(result, calculator(result)), encoding="utf-8")
        return visit(tmp_path / "form.html")

    return open_form


def notes(page):
    """What each marked field says of itself."""
    fields = page.locator(".fields > div:has(.marked)").all()
    return {field.locator("bdi").inner_text(): field.locator(".used").inner_text() for field in fields}


def type_in(page, row):
    for field in page.locator("#calculator label").all():
        value = row[field.locator("bdi").inner_text()]
        if field.locator("select").count():
            field.locator("select").select_option(label="(missing)" if pd.isna(value) else value)
        else:
            field.locator("input").fill("" if pd.isna(value) else str(value))


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize("use", ["formula", "net"])
def test_the_calculator_equals_apply(run, use, form_of):
    table, result = run[0], using(run[1], use)
    assert calculator(result)["changes"]
    rows = table.dropna().head(4).reset_index(drop=True)
    rows.loc[1, "age"], rows.loc[2, ["ward", "pressure", "shock"]], rows.loc[3, "shock"] = np.nan, np.nan, 7.0
    rows["site"] = ["north", "south"] * 2
    page, applied = form_of(result), result.apply(rows, same_units=True)
    assert page.locator("output").last.inner_text() == "1.00"
    ratios = []
    for at, row in rows.iterrows():
        type_in(page, row)
        *risks, ratio = page.locator("output").all_inner_texts()
        assert risks == [f"{applied.loc[at, name]:.1%}" for name in ("risk_10", "risk_80")]
        assert {name for name, note in notes(page).items() if "Missing" in note} == set(row.index[row.isna()])
        assert ("Outside" in notes(page).get("shock", "")) == (at == 3)
        ratios.append(float(ratio))
    relative = np.exp(applied["log_risk"] - applied["log_risk"].max()).to_numpy()
    assert ratios == pytest.approx(max(ratios) * relative, abs=0.011)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_updated_model_has_a_calculator_that_equals_its_apply(run, visit, tmp_path, undrawn):
    """The site's hazard is higher and depends less on the features. The plain model meets other causes only there."""
    site = changing_cohort(500, has_other_causes=True).assign(id=lambda d: d["id"] + 1000)
    site[["time", "entry"]] = site[["time", "entry"]].mul(np.linspace(0.2, 1.5, len(site)), axis=0)
    use = "net" if run[1].fitted.strata else "formula"
    updated = using(run[1], use).validate(site, update=True, event_value=1, quiet=True)
    assert abs(updated.summary["update"]["slope"] - 1) > 0.02
    report = am.save(updated, tmp_path, quiet=True)
    assert 'href="calculator.html"' in report.read_text(encoding="utf-8")
    page = visit(report.with_name("calculator.html"))
    assert "recalibrated" in page.inner_text("body")
    rows = site.dropna().head(2).assign(site=["north", "south"], shock=[-1, 1]).reset_index(drop=True)
    applied, ratios = updated.apply(rows, same_units=True), []
    for at, row in rows.iterrows():
        type_in(page, row)
        *risks, ratio = page.locator("output").all_inner_texts()
        assert risks == [f"{applied.loc[at, name]:.1%}" for name in ("risk_10", "risk_80")]
        ratios.append(float(ratio))
    relative = np.exp(applied["log_risk"] - applied["log_risk"].max()).to_numpy()
    assert ratios == pytest.approx(max(ratios) * relative, abs=0.011)


@pytest.mark.filterwarnings("ignore:Values lie beyond")
@pytest.mark.parametrize("run", ["plain"], indirect=True)
def test_a_logarithm_is_worked_out_as_apply_does(run, form_of):
    result = using(run[1], "formula")
    (formula,) = result.fitted.models["formula"]
    age = [each.name for each in formula.codings].index("age")
    pieces = tuple(
        tuple(
            replace(each, is_log=True, base=60.0) if each.feature == age and each.level is None else each
            for each in piece
        )
        for piece in formula.pieces
    )
    is_logged = np.array([any(each.is_log for each in piece) for piece in pieces])
    logged = replace(formula, pieces=pieces, coefficients=np.where(is_logged, 3, formula.coefficients))
    result = replace(result, fitted=replace(result.fitted, models=result.fitted.models | {"formula": (logged,)}))
    rows = run[0].dropna().head(3).assign(age=[45, 75, -4]).reset_index(drop=True)
    page, applied = form_of(result), result.apply(rows, same_units=True, real="age")
    assert is_logged.any()
    for at, row in rows.iterrows():
        type_in(page, row)
        assert page.locator("output").first.inner_text() == f"{applied.loc[at, 'risk_10']:.1%}"


@pytest.mark.parametrize("run", ["plain"], indirect=True)
def test_the_answer_names_the_event_and_never_covers_the_field_in_use(run, visit, tmp_path):
    result = using(run[1], "formula")
    settings = result.summary["settings"] | {"event": "status", "event_value": [2, 3]}
    form = calculator(result := replace(result, summary=result.summary | {"settings": settings}))
    form["inputs"] += [next(each for each in form["inputs"] if each["column"] == "age")] * 10
    (tmp_path / "form.html").write_text(calculator_page(result, form), encoding="utf-8")
    page = visit(tmp_path / "form.html")
    assert "Risk of status = 2, 3 by time 10" in page.inner_text(".answer")
    page.set_viewport_size({"width": 360, "height": 600})
    overlap = """() => document.activeElement.getBoundingClientRect().bottom
        - document.querySelector(".answer").getBoundingClientRect().top"""
    for _ in form["inputs"]:
        page.keyboard.press("Tab")
        assert page.evaluate(overlap) <= 0
        page.keyboard.press("Delete")
        assert page.evaluate(overlap) <= 0


def test_a_blank_field_says_what_it_was_filled_with(run, form_of):
    page, said = form_of(using(run[1], "net")), []
    for pressure, ward in [(100, "acute"), (140, "day")]:
        type_in(page, {"age": np.nan, "pressure": pressure, "shock": 0, "ward": ward, "site": "north"})
        said.append(float(notes(page)["age"].removeprefix("Missing: used ").rstrip(".")))
    assert 45 < said[0] < 53 < 67 < said[1] < 75


@pytest.mark.parametrize("use", ["formula", "net"])
def test_an_impossible_value_is_named_with_the_one_that_gives_the_same_risk(run, use, form_of):
    page, row = form_of(using(run[1], use)), {"pressure": 120, "shock": 0, "ward": "day", "site": "north"}
    type_in(page, row | {"age": 640})
    risk, used = page.locator("output").first.inner_text(), notes(page)["age"].rpartition(" ")[2].rstrip(".")
    assert "age" in page.locator("#doubt").inner_text()
    type_in(page, row | {"age": used})
    assert 70 < float(used) < 130
    assert float(page.locator("output").first.inner_text()[:-1]) == pytest.approx(float(risk[:-1]), abs=0.15)


def test_a_number_is_read_as_people_type_it_or_gives_no_answer(run, form_of):
    page = form_of(using(run[1], "formula"))

    def answer(text):
        page.get_by_label("shock").fill(text)
        return page.locator("output").all_inner_texts()

    assert answer("0,9") == answer(" .9") == answer("0.9") != answer("9")
    assert answer("−1,5") == answer("-1.5") != answer("1.5")
    for text, note in {"1,250": "Write 1250 or 1.250.", "1.2.3": "This is not a number."}.items():
        assert set(answer(text)) == {"–"}
        assert notes(page) == {"shock": note}


def test_after_back_the_risk_is_that_of_the_values_shown(run, form_of):
    page = form_of(using(run[1], "formula"))
    page.get_by_label("shock").fill("2")
    page.goto("about:blank")
    page.go_back()
    shown = page.locator("output").all_inner_texts()
    page.get_by_label("shock").dispatch_event("input")
    assert page.locator("output").all_inner_texts() == shown
    # As a browser puts a value back.
    page.get_by_label("shock").evaluate("field => { field.value = '-2'; dispatchEvent(new Event('pageshow')) }")
    assert float(page.locator("output").last.inner_text()) < min(0.9, float(shown[-1]))


def test_the_longest_form_prints_on_one_sheet_with_every_field_marked(run, visit, tmp_path):
    form = calculator(result := using(run[1], "formula"))
    number = next(each for each in form["inputs"] if each["column"] == "age")
    form["inputs"] += [number | {"name": f"Serum marker number {at} (mg/dL)"} for at in range(56)]
    (tmp_path / "form.html").write_text(calculator_page(result, form), encoding="utf-8")
    page = visit(tmp_path / "form.html")
    page.evaluate("for (const each of document.querySelectorAll('input')) each.value = ''")
    page.locator("input").first.dispatch_event("input")
    assert sheets_of(page) == [1, 1]


def test_there_is_none_without_a_model_that_a_page_can_run(run):
    result = using(run[1], "net")
    hit = [replace(each, ensemble=replace(each.ensemble, cuts=np.arange(3.0))) for each in result.fitted.models["net"]]
    assert calculator(using(result, "none")) is None
    assert calculator(replace(result, fitted=replace(result.fitted, models={"net": tuple(hit)}))) is None


def test_there_is_none_for_more_inputs_than_anyone_would_type(rng):
    table = pd.DataFrame(rng.normal(size=(200, MOST_INPUTS + 1))).add_prefix("x")
    table = table.assign(id=range(200), time=rng.exponential(np.exp(-table["x0"])), event=1)
    assert calculator(using(am.explain(table, **QUICK, folds=1, clusters=2), "net")) is None
