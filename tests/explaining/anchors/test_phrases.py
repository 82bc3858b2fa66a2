"""The phrases at an anchor's ends are beyond chance, length and site, and point to nobody."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import anchormap as am
from anchormap.explaining.anchors.phrases import TOLD, _described, make_corpus, phrase_table, phrases_of
from tests.support import contents, save_undrawn

ROWS = 400
WORDS = np.array([a + b for a in "bcdfghjklm" for b in ("ar", "el", "im", "os", "un")])


def filler(rng, lengths):
    return np.array([" ".join(rng.choice(WORDS, each)) + ". " for each in lengths], object)


def found(texts, projection, level=None):
    level = np.zeros(len(texts), int) if level is None else level
    return phrase_table(texts, level, ["a"], projection[:, None], 0.1)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Grade 3, pT3a; no\nnecrosis.", {"grade 3", "pt3a", "no necrosis"}),
        (
            "Necrosis: absent. Ki-67 high, HER2+ and ER-, 4.5 cm",
            {"necrosis absent", "ki-67", "her2+ and er-", "4.5 cm"},
        ),
        ("Некроза нет. कैंसर नहीं है। 괴사 없음", {"некроза нет", "कैंसर नहीं है", "괴사 없음"}),
    ],
)
def test_denials_grades_and_other_scripts_survive(text, kept):
    assert kept <= set(phrases_of(text))


def test_no_phrase_has_a_date_or_a_record_number_or_crosses_a_clause():
    text = "Seen 3/4/21, 2021-03-04, 04.03.2021, 03/2021. MRN 00123456 S21-48213 (555) 123-4567. No. Necrosis"
    assert set(phrases_of(text)) == {"seen", "mrn", "no", "necrosis"}


def test_the_trend_in_one_block_is_the_rank_sum_test():
    rng = np.random.default_rng(0)
    has, projection = np.arange(19) < 11, rng.normal(size=19)
    corpus = make_corpus(np.where(has, "yes", "no"), np.zeros(19, int))
    assert corpus.trend(projection) == pytest.approx([stats.ranksums(projection[has], projection[~has]).statistic])


@pytest.mark.parametrize("denial", ["no necrosis", "no viable tumour necrosis is seen in any section"])
def test_each_end_has_one_form_of_its_phrase_with_its_denial(denial):
    rng = np.random.default_rng(0)
    projection = rng.normal(size=ROWS)
    planted = np.select([projection > 0.8, projection < -0.8], ["Grade 4", f"{denial} "], "").astype(object)
    planted[projection < -0.8] += filler(rng, [2] * (projection < -0.8).sum())
    table = found(filler(rng, [20] * ROWS) + planted, projection)
    table = table[~table["phrase"].isin(WORDS)]  # Beside true findings, q lets a chance word through at times.
    assert table[["phrase", "end", "rows", "end_rows"]].to_numpy().tolist() == [
        ["grade 4", "high", 40, 40],
        [denial, "low", 40, 40],
    ]


@pytest.mark.parametrize("sites", [1, 30])
def test_longer_texts_at_one_end_give_no_phrase(sites):
    rng = np.random.default_rng(0)
    projection = rng.normal(size=ROWS)
    texts = filler(rng, np.exp(3 + projection).astype(int) + 1)
    assert found(texts, projection, np.arange(ROWS) % sites).empty


def test_a_sites_template_leads_only_if_the_site_is_ignored():
    rng = np.random.default_rng(0)
    site = np.arange(ROWS) % 2
    texts, projection = filler(rng, [20] * ROWS) + np.where(site, "received", "labeled"), site + rng.normal(size=ROWS)
    assert set(found(texts, projection)["phrase"]) == {"received", "labeled"}
    assert found(texts, projection, site).empty


def cohort():
    rng = np.random.default_rng(0)
    kind = rng.random(ROWS) < 0.3
    embedding = rng.normal(0, 0.3, (ROWS, 4)) + np.outer(kind, [2, 0, 0, 0])
    notes = filler(rng, [10] * ROWS) + np.where(kind, "<b>sarcomatoid</b> change", "bland cells")
    notes += [f". Patient Zq{at}x" for at in range(ROWS)]
    notes[::10] = None
    table = pd.DataFrame({"id": range(ROWS), "time": rng.exponential(np.exp(-1.5 * kind)), "event": 1, "note": notes})
    return table.join(pd.DataFrame(embedding).add_prefix("e")).assign(risk=1.5 * kind, noise=rng.normal(size=ROWS))


def explain(table, **options):
    fixed = {"id": "id", "time": "time", "event": "event", "text": "note", "clusters": 2, "effort": "quick"}
    return am.explain(table, model=am.from_arrays("e0,e1,e2,e3", log_risk="risk"), quiet=True, **fixed | options)


def test_a_run_names_its_anchors_and_keeps_whole_texts_private(tmp_path):
    result = explain(cohort(), features=["no*"])
    assert result.anchors["description"][0] == "text with “<b>sarcomatoid</b> change”"
    assert set(result.features["feature"]) == {"noise"}
    assert any("“bland cells” in those" in each for each in result.findings)
    assert result.summary["texts"] == (result.rows["split"].eq("view") & cohort()["note"].notna()).sum()
    assert "stratified by length" in result.summary["methods"]
    save_undrawn(result, tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "The phrases at its ends" in page
    assert "<b>sarcomatoid" not in page
    holders = [name for name, content in contents(tmp_path / "out").items() if b"atient zq" in content.lower()]
    assert {name.partition("/")[0] for name in holders} == {"private-patient-rows"}


def test_a_phrase_of_few_people_is_not_shown_however_many_rows_they_have():
    table = cohort()
    few = table["e0"].nlargest(9).index
    table.loc[few, "note"] = "Smithers family"
    phrases = explain(pd.concat([table, *[table.loc[few]] * 5])).tables["anchor_phrases"]
    assert len(phrases)
    assert not phrases["phrase"].str.contains("smithers").any()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"text": "noise"}, "holds no text"),
        ({"group": "note"}, "is a --group, so it can't be the --text"),
        ({"text": "few"}, "has a text for 3 ids"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(options, error):
    with pytest.raises(am.InputError, match=error):
        explain(cohort().assign(few=["a note"] * 3 + [None] * (ROWS - 3)), **options)


def test_a_phrase_that_is_about_as_common_at_an_end_does_not_mark_it():
    rank = np.arange(1000)
    has = ((rank >= 600) & (rank < 850)) | (rank >= 900) & (rank % 10 < 3)
    texts = np.where(has, "template", "other").astype(object)
    phrases = phrase_table(texts, np.zeros(1000, int), ["a"], rank[:, None].astype(float), 0.1)
    assert phrases[["phrase", "end"]].to_numpy().tolist() == [["other", "low"]]


def test_a_phrase_that_most_have_names_no_anchor():
    anchors = pd.DataFrame({"anchor": ["a", "b"], "description": ""})
    phrases = anchors.assign(phrase=["gland", "thrombus"], end="high", rows=47, end_rows=48, cohort_share=[0.76, 0.2])
    assert list(_described(anchors, phrases)["description"]) == ["", "text with “thrombus”"]


def test_without_a_supported_anchor_the_texts_are_not_said_to_lack_phrases():
    result = explain(cohort())
    tables = dict(result.tables) | {"anchors": result.anchors.assign(verdict="no_signal")}
    assert not [each for said in TOLD.findings(result.summary, tables).values() for each in said]
