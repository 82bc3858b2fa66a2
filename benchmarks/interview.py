"""The interview, with simulated raters who answer the real page in Chromium, beside cards for the same raters.

A rater applies one rule to the two profiles, each with noise of a point, where the first cards span 1 to 10. The
truth is that rule applied to what well-reported rows report. Arguments: the first seed, the runs, and the raters.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import anchormap as am
from anchormap.organizing.asking.cards import group_scores
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.organizing.asking.pages import interview_page
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.measures import standardise
from anchormap.settings import Reading
from benchmarks.organize_raters import Study
from benchmarks.shared import DATA, colleges, hospitals, spearman

TIE = 0.5
ANSWER = """([worth, noise, slips, tie, habit]) => {
  localStorage.clear();
  rater = "Simulated";
  show(true);
  const [times, before] = [[], []];
  noise.forEach((own, at) => {
    const gap = (worth[asking.a] - worth[asking.b] + own) * (slips[at] ? -1 : 1);
    const start = performance.now();
    choose(habit ?? (Math.abs(gap) < tie ? "same" : gap > 0 ? "a" : "b"));
    document.body.offsetHeight;
    times.push(performance.now() - start);
    before.push(byId("end").hidden);
  });
  return [answers(), Math.max(...times), before.includes(false) ? before.indexOf(false) + 1 : null];
}"""


class Interviewer(Study):
    def __init__(self, deck, browser, folder):
        super().__init__(deck)
        (path := Path(folder) / "interview.html").write_text(interview_page(deck), encoding="utf-8")
        self.page = browser.new_page()
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("#start:enabled")
        z = standardise(deck.interview.values, self.population.measures)
        self.profiles = z, np.column_stack(list(group_scores(z, self.population.measures).values()))

    def interviewed(self, worth, answers, seed, slip=0.0, habit=None):
        """The evidence, the slowest question in milliseconds, and when the page said that it had enough."""
        rng = np.random.default_rng([seed, 1])
        given = [worth, np.sqrt(2) * rng.standard_normal(answers), rng.random(answers) < slip]
        lines, slowest, enough = self.page.evaluate(ANSWER, [*(own.tolist() for own in given), TIE * (seed % 2), habit])
        frame = pd.DataFrame(lines).assign(rater="Simulated")
        return deck_ratings(self.deck, frame, Reading(), (), self.population), slowest, enough

    def agreement(self, scorer, truth):
        known = self.deck.prepared.is_well_reported
        return spearman(pd.Series(scorer.assess(self.z[known]).score), pd.Series(truth[known]))

    def trial(self, rule, answers, seed, veto=None, cards=0, **manner):
        view, (rate, truth) = self.view(rule, veto), self.rater(rule, veto)
        worth = view(*self.profiles) * (manner.pop("care", 1))
        evidence, slowest, enough = self.interviewed(worth, answers, seed, **manner)
        scorer = fit_panel(self.population, evidence, "fill").scorer
        found = self.judge(scorer, truth)
        line = {"spearman": self.agreement(scorer, truth), "overstated": found["said"] - found["spearman"]}
        line |= {"coverage": found["coverage"], "veto": found["veto"], "ms": slowest, "enough": enough or np.nan}
        line["sound"] = float(evidence.tables["rater_checks"]["verdict"][0] == "consistent")
        if cards == 32:
            rated = fit_panel(self.population, self.evidence(rate, self.deck.card_list, 1, seed), "fill").scorer
        line["cards"] = self.agreement(rated if cards == 32 else self.fit(rate, 1, seed), truth) if cards else np.nan
        return line, [each.group for each in scorer.judgement.vetoes]


def trials(study, seed, wanted):
    rules, at = study.rules(np.random.default_rng(seed)), seed % len(study.names)
    vetoes = study.vetoes(at)
    plans = {
        "groups": ("groups", 30, {"cards": 32}),
        "slips": ("groups", 30, {"slip": 0.1}),
        **{name: (name, 50, {"cards": 64}) for name in ("four measures", "losses double", "worst group")},
        **{name: ("groups", 50, {"veto": veto}) for name, veto in vetoes.items()},
        "random": ("groups", 30 + seed % 3 * 10, {"care": 0}),
        "always A": ("groups", 30, {"habit": "a"}),
    }
    for name, (rule, answers, manner) in plans.items():
        if not wanted or name.startswith(tuple(wanted)):
            line, named = study.trial(rules[rule], answers, seed, **manner)
            yield (
                {"rater": name} | line | {"veto": float(named == [study.names[at]]) if name in vetoes else line["veto"]}
            )


def wide_table():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(1_500, 12)), 25, axis=1) + rng.normal(size=(1_500, 300))
    table = pd.DataFrame(values.round(2)).add_prefix("m").rename_axis("id").reset_index()
    dictionary = pd.DataFrame({"column": table.columns[1:], "group": np.arange(300) // 25, "higher_is_better": 1})
    return am.make_cards(table, id="id", dictionary=dictionary.astype({"group": str}), quiet=True)


if __name__ == "__main__":
    first, runs, *wanted = sys.argv[1:] or (300, 10)
    older = DATA / "hospitals" / "2013"
    decks = {
        "2016-10": hospitals()[0],
        "2013": am.make_cards(
            older / "hospitals.csv", id="provider_id", dictionary=older / "dictionary.csv", quiet=True
        ),
        "colleges": colleges(),
    }
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, deck in decks.items():
            study, seeds = Interviewer(deck, browser, folder), range(int(first), int(first) + int(runs))
            lines = pd.DataFrame(line for seed in seeds for line in trials(study, seed, wanted)).groupby(
                "rater", sort=False
            )
            medians = lines[["spearman", "cards", "enough"]].median().assign(worst=lines["spearman"].min())
            print(
                name,
                medians.join(lines[["overstated", "coverage", "veto", "sound"]].mean()).round(3).to_string(),
                flush=True,
            )
        wide = Interviewer(wide_table(), browser, folder)
        slowest = wide.trial(wide.rules(np.random.default_rng(0))["groups"], 60, 0)[0]["ms"]
        print(f"The slowest of 60 questions, with 300 measures: {slowest:.0f} ms")
