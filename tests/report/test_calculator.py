from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.report import pages
from anchormap.report.explaining.calculator import calculator

FORM = '{% from "calculator.html" import calculator_form %}{{ calculator_form(calculator, summary) }}'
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
        text = pages._environment().from_string(FORM).render(calculator=calculator(result), summary=result.summary)
        (tmp_path / "form.html").write_text(f"<meta charset=utf-8>{text}", encoding="utf-8")
        return visit(tmp_path / "form.html")

    return open_form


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
        assert page.locator("#filled").is_visible() == (at in (1, 2))
        assert page.locator("#outside").is_visible() == (at == 3)
        ratios.append(float(ratio))
    relative = np.exp(applied["log_risk"] - applied["log_risk"].max()).to_numpy()
    assert ratios == pytest.approx(max(ratios) * relative, abs=0.011)


def test_a_blank_field_says_what_it_was_filled_with(run, form_of):
    page, said = form_of(using(run[1], "net")), []
    for pressure, ward in [(100, "acute"), (140, "day")]:
        type_in(page, {"age": np.nan, "pressure": pressure, "shock": 0, "ward": ward, "site": "north"})
        said.append(float(page.locator("#filled bdi").last.inner_text()))
    assert 45 < said[0] < 53 < 67 < said[1] < 75


def test_there_is_none_without_a_model_that_a_page_can_run(run, monkeypatch):
    result = using(run[1], "net")
    hit = [
        replace(each, model=replace(each.model, ensemble=replace(each.model.ensemble, cuts=np.arange(3.0))))
        for each in result.fitted.models
    ]
    assert calculator(using(result, "none")) is None
    assert calculator(replace(result, fitted=replace(result.fitted, models=tuple(hit)))) is None
    monkeypatch.setattr("anchormap.report.explaining.calculator.MOST_INPUTS", 3)
    assert calculator(result) is None
