"""What several test files share."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.cards import group_scores
from anchormap.organizing.scoring.measures import standardise

ROOT = Path(__file__).parents[1]
TASTE = {"mortality": 5, "readmission": 0.5, "experience": 2.5, "waiting": 1}

SHEETS = ["calculator", "patient", "appeal"]
PAGES = ["explain", "validation", "organize", "changes", "cards", "interview", *SHEETS]
LABEL_FAULTS = """() => {
  for (const section of document.querySelectorAll('details')) section.open = true;
  const faults = [];
  for (const svg of document.querySelectorAll('.drawing svg')) {
    if (!svg.childElementCount) faults.push('not drawn');
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll('text')].map(t => [t.textContent, t.getBoundingClientRect()]);
    texts.forEach(([text, a], at) => {
      const slack = Math.min(a.width, a.height) / 4;
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - slack
          || a.bottom > frame.bottom + slack) faults.push(`clipped: ${text}`);
      for (const [other, b] of texts.slice(0, at)) {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 1 && down > 1 && Math.max(across, down) > slack && Math.min(across, down) > slack)
          faults.push(`overlap: ${text} / ${other}`);
      }
    });
  }
  return faults;
}"""

PHONE_FAULTS = """async () => {
  for (const section of document.querySelectorAll('details')) section.open = true;
  await new Promise((done) => setTimeout(done, 100));
  const faults = new Set(), walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  if (document.documentElement.scrollWidth > innerWidth) faults.add('the page scrolls sideways');
  for (const box of document.querySelectorAll('.scroll, figure:not(.wide) .drawing'))
    if (box.scrollWidth > box.clientWidth + 1) faults.add(`cut off: ${box.textContent.trim().slice(0, 30)}`);
  for (let node; (node = walker.nextNode()); ) {
    const own = node.parentElement;
    if (!node.data.trim() || !own.checkVisibility() || own.closest('style')) continue;
    const turn = own.getScreenCTM?.(), scale = turn ? Math.hypot(turn.a, turn.b) : 1;
    if (scale * parseFloat(getComputedStyle(own).fontSize) < 10) faults.add(`small: ${node.data}`);
    for (const word of own.closest('table') ? node.data.matchAll(/[0-9][0-9.,]*%?|[A-Za-z]{2,20}/g) : []) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((each) => each.top)).size > 1) faults.add(`broken: ${word}`);
    }
  }
  return [...faults];
}"""


def effort(name):
    """For a block in which every run has this effort, in this process or one that it starts."""
    return patch.dict(os.environ, ANCHORMAP_EFFORT=name)


def without_figures():
    return patch("anchormap.pages.drawing._draw", lambda *_: "<svg></svg>")


def save_undrawn(result, folder):
    """For a test of all but the figures, which take most of the time."""
    with without_figures():
        return am.save(result, folder, quiet=True)


def skip_or_fail(reason):
    """What CI must have may be missing on a laptop."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or skip_or_fail(f"{name} is not on the PATH")


def with_embedding(cohort):
    """The cohort with a made-up unit embedding that knows two of the planted risks, and a log risk."""
    metastatic, kidney = cohort["cancer"] == "metastatic", cohort["creatinine"] > 1.6
    noise = np.random.default_rng(0).normal(0, 0.2, (len(cohort), 4))
    # The two groups are of about one size. If they lay equally far out, there would be two ways to make two clusters.
    raw = np.column_stack([1.5 * metastatic, 3 * kidney, np.ones(len(cohort)), np.zeros(len(cohort))]) + noise
    unit = pd.DataFrame(raw / np.linalg.norm(raw, axis=1, keepdims=True), index=cohort.index).add_prefix("emb_")
    return cohort.join(unit).assign(log_risk=1.6 * metastatic + 1.1 * kidney)


def explain_ready(table, **options):
    """Explain a table from `with_embedding`, without training."""
    model = am.from_arrays("emb_*", log_risk="log_risk")
    return am.explain(table, **{"id": "id", "time": "time", "event": "event", "model": model, "quiet": True} | options)


def codes(result):
    return [notice.code for notice in result.warnings]


def message(result, code):
    return " ".join(notice.message for notice in result.warnings if notice.code == code)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fill_in(path, ratings):
    book, given = openpyxl.load_workbook(path), dict(ratings.to_numpy())
    for card, rating, *_ in book["Ratings"].iter_rows(min_row=2):
        rating.value = given[card.value]
    book.save(path)


def sign(page, name):
    """Says who is there, on the interview or the cards."""
    if page.locator("#gate").is_hidden():
        page.get_by_role("button", name="Not you?").click()
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Start").click()
    return page


def download(page, path):
    with page.expect_download() as started:
        page.locator("#save").click()
    started.value.save_as(path)
    return path


def profile_worth(deck, weights):
    """What a simulated rater, with these weights for the groups, makes of each of the interview's profiles."""
    measures = deck.prepared.layout.measures
    means = pd.DataFrame(group_scores(standardise(deck.interview.values, measures), measures), deck.interview.names)
    return means @ pd.Series(weights)


def chosen(deck, worth, rater="A", size=60, seed=0):
    """An interview's file, for pairs that are taken at random from its pool."""
    pairs = np.random.default_rng(seed).permuted(np.random.default_rng(seed).permutation(deck.interview.pairs), axis=1)
    lines = pd.DataFrame(deck.interview.names[pairs[:size]], columns=["a", "b"]).assign(rater=rater)
    when = pd.date_range("2026-01-01", periods=size, freq="min").strftime("%Y-%m-%dT%H:%M:%SZ")
    return lines.assign(choice=np.where(lines["a"].map(worth) > lines["b"].map(worth), "a", "b"), answered=when)


def rated_with_veto(deck, table, quality, column):
    """The deck after two more rounds, and the ratings of a simulated rater who gives 1 to a card whose `column` is two
    deviations too high."""
    values = table.set_index("id")[column]

    def rate(deck):
        ratings, members = am.datasets.simulate_ratings(deck, quality, noise=0.3), deck.card_members
        shown = members["id"].map(values).groupby(members["card"]).mean()
        return ratings.assign(
            rating=ratings["rating"].mask(ratings["card"].map(shown) > values.mean() + 2 * values.std(), 1)
        )

    for _ in range(2):
        deck = am.more_cards(deck, rate(deck))
    return deck, rate(deck)


def sheets_of(page):
    """How many sheets a page prints on, as A4 and as Letter."""
    return [len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter")]


def run_examples(page, command):
    """A page's blocks of Python, of R and of commands, in order, in the current folder."""
    names = {}
    for language, code in re.findall(r"```(python|sh|r)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "r":
            if not shutil.which("Rscript"):
                skip_or_fail("Rscript is not on the PATH")
            subprocess.run(["Rscript", "--vanilla", "-"], input=code, text=True, check=True)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                command(*shlex.split(line)[1:])


def concordance_in_folds(time, risk, event, fold):
    """By counting every pair, for times without ties."""
    time, risk, event, fold = (np.asarray(each)[:, None] for each in (time, risk, event, fold))
    return ((np.sign(risk - risk.T) + 1) / 2)[(time < time.T) & (event > 0) & (fold == fold.T)].mean()
