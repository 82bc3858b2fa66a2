"""The interview, with simulated raters who answer the real page in Chromium, beside cards for the same raters.

A rater sees only what a phone's first screen shows, and never opens the details. They apply one rule to the two
profiles, each with noise of a point, where the first cards span 1 to 10. The truth is that rule applied to what
well-reported rows report. `all seen` is the same rater, told every measure of both profiles.
Arguments: the first seed, the runs, and the raters.
"""

import re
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
from anchormap.organizing.asking.profiles import MIDDLE
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.measures import group_label, standardise
from anchormap.settings import Reading
from benchmarks.organize_raters import Study
from benchmarks.shared import DATA, colleges, hospitals, spearman

TIE = 0.5
EVERYTHING = {"sees_all": True, "cards": 0}
BEGIN = """() => { localStorage.clear(); byId("name").value = "Simulated"; byId("gate").requestSubmit(); }"""
ANSWER = """(choice) => {
  const start = performance.now();
  if (choice) choose(choice);
  const isEnough = !byId("end").hidden;
  byId("end").hidden = true;
  const fold = document.querySelector(".choices").getBoundingClientRect().top;
  const ms = performance.now() - start;
  const isSeen = (own) => own.getBoundingClientRect().bottom <= fold;
  const read = (line) => [...line.querySelectorAll("bdi, td")].map((own) => own.textContent);
  const groups = [...byId("profiles").tBodies].map((own) => [...own.rows].filter(isSeen).map(read));
  const rest = isSeen(byId("rest")) ? byId("rest").textContent : "";
  return { groups: groups.filter((own) => own.length), rest, pair: [asking.a, asking.b], ms, isEnough };
}"""


class Interviewer(Study):
    def __init__(self, deck, browser, folder):
        super().__init__(deck)
        (path := Path(folder) / "interview.html").write_text(interview_page(deck), encoding="utf-8")
        self.page = browser.new_page(viewport={"width": 390, "height": 664})
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("#start:enabled")
        self.profiles = standardise(deck.interview.values, self.population.measures)
        self.labels = {group_label(name): at for at, name in enumerate(self.names)}
        # A rater knows the field: what a measure's value means, and what it takes to beat a share of the rows.
        ladders = self.page.evaluate("pool.measures")
        self.median = np.array([own["z"][MIDDLE] for own in ladders])
        self.meaning = {
            (own["group"], own["label"]): (at, dict(zip(own["texts"], own["z"], strict=True)))
            for at, own in enumerate(ladders)
        }

    def level(self, group, text):
        return np.nanquantile(self.groups[:, group], int(re.search(r"(\d+)%", text)[1]) / 100)

    def pictured(self, screen):
        """The two profiles' z-scores from the screen's text. Unlisted measures share what their group's line leaves."""
        z, members = np.tile(self.median, (2, 1)), list(self.columns.values())
        for group, columns in enumerate(members) if "%" in screen["rest"] else ():
            z[:, columns] = self.level(group, screen["rest"])
        for (label, *places), *lines in screen["groups"]:
            listed = []
            for name, *texts in lines:
                at, meaning = self.meaning[label, name]
                z[:, at] = [meaning[text] for text in texts]
                listed.append(at)
            columns = members[self.labels[label]] if places else []
            if len(others := np.setdiff1d(columns, listed)):
                totals = np.array([self.level(self.labels[label], text) for text in places]) * len(columns)
                z[:, others] += ((totals - z[:, columns].sum(axis=1)) / len(others))[:, None]
        return z

    def interviewed(self, view, answers, seed, slip=0.0, habit=None, care=1, sees_all=False):
        """The evidence, the slowest question in milliseconds, and when the page said that it had enough."""
        rng = np.random.default_rng([seed, 1])
        noise, slips = np.sqrt(2) * rng.standard_normal(answers), rng.random(answers) < slip
        self.page.evaluate(BEGIN)
        screens = [self.page.evaluate(ANSWER, None)]
        for own, is_slip in zip(noise, slips, strict=True):
            z = self.profiles[screens[-1]["pair"]] if sees_all else self.pictured(screens[-1])
            a, b = care * view(z, np.column_stack(list(group_scores(z, self.population.measures).values())))
            gap = (a - b + own) * (-1 if is_slip else 1)
            choice = "same" if abs(gap) < TIE * (seed % 2) else "a" if gap > 0 else "b"
            screens.append(self.page.evaluate(ANSWER, habit or choice))
        frame = pd.DataFrame(self.page.evaluate("answers()")).assign(rater="Simulated")
        enough = next((at for at, screen in enumerate(screens) if screen["isEnough"]), np.nan)
        slowest = max(screen["ms"] for screen in screens)
        return deck_ratings(self.deck, frame, Reading(), (), self.population), slowest, enough

    def agreement(self, scorer, truth):
        known = self.deck.prepared.is_well_reported
        return spearman(pd.Series(scorer.assess(self.z[known]).score), pd.Series(truth[known]))

    def trial(self, rule, answers, seed, veto=None, cards=0, **manner):
        view, (rate, truth) = self.view(rule, veto), self.rater(rule, veto)
        evidence, slowest, enough = self.interviewed(view, answers, seed, **manner)
        scorer = fit_panel(self.population, evidence, "fill").scorer
        found = self.judge(scorer, truth)
        line = {"spearman": self.agreement(scorer, truth), "overstated": found["said"] - found["spearman"]}
        line |= {"coverage": found["coverage"], "veto": found["veto"], "ms": slowest, "enough": enough}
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
            line["all seen"] = study.trial(rules[rule], answers, seed, **manner | EVERYTHING)[0]["spearman"]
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
        "300 measures": wide_table(),
    }
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, deck in decks.items():
            study, seeds = Interviewer(deck, browser, folder), range(int(first), int(first) + int(runs))
            lines = pd.DataFrame(line for seed in seeds for line in trials(study, seed, wanted)).groupby(
                "rater", sort=False
            )
            medians = lines[["spearman", "all seen", "cards", "enough"]].median()
            medians = medians.assign(worst=lines["spearman"].min(), ms=lines["ms"].max())
            print(
                name,
                medians.join(lines[["overstated", "coverage", "veto", "sound"]].mean()).round(3).to_string(),
                flush=True,
            )
