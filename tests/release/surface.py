"""What the manual shows to programs. On a release, `python -m tests.release.surface` records it in released.json."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

import anchormap as am
from anchormap.cli.main import main
from tests.support import ROOT, explain_ready, with_embedding

RECORD = Path(__file__).with_name("released.json")


def _arguments(function):
    """Each argument with its position, if it can be given by one, and its default."""
    return {
        each.name: {
            "position": None if each.kind == each.KEYWORD_ONLY else at,
            "default": "required" if each.default is each.empty else repr(each.default),
        }
        for at, each in enumerate(inspect.signature(function).parameters.values())
    }


def _members(kind):
    """A class's own public methods with their arguments, and its properties and fields."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("anchormap")]
    names = {name for base in ours for name in vars(base)}
    names |= {each.name for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    members = {name: getattr(kind, name, None) for name in sorted(names) if not name.startswith("_")}
    found = {name: _arguments(each) if inspect.isfunction(each) else {} for name, each in members.items()}
    return found | ({"__init__": _arguments(kind)} if hasattr(kind, "get_params") else {})


def calls():
    found = {}
    for module in (am, am.plot, am.datasets):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _arguments(value) if inspect.isfunction(value) else {}
            if inspect.isclass(value):
                found |= {f"{path}.{member}": own for member, own in _members(value).items()}
    return found


def _flag(parameter):
    about = {"values": parameter.nargs, "repeats": parameter.multiple, "required": parameter.required}
    return about | {"choices": list(getattr(parameter.type, "choices", ()))}


def flags():
    """Each command's flags by name, and its arguments by position."""
    found = {}
    for name, command in main.commands.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        options = [each for each in command.params if each not in arguments]
        found[name] = {f"argument {at}": _flag(each) for at, each in enumerate(arguments, 1)}
        found[name] |= {flag: _flag(each) for each in options for flag in (*each.opts, *each.secondary_opts)}
    return found


def results(cohort, trained, hospitals, atlas):
    """Runs that between them write every table and column."""
    small, ratings = with_embedding(cohort.head(300)), atlas.tables["ratings"]
    baseline = {"time": np.arange(1.0, 90), "cumulative_hazard": np.arange(1, 90) / 70}
    model = am.from_arrays("emb_*", log_risk="log_risk", baseline=baseline)
    causes = small.assign(event=small["event"] * (1 + small.index % 2))
    quick = {"id": "id", "search": "quick", "ensemble": 2, "clusters": 2, "quiet": True}
    deck = am.make_cards(hospitals[0].head(200), id="id", dictionary=hospitals[1], peers="size", cards=8, quiet=True)
    two = pd.concat([ratings.assign(rater="a"), ratings.assign(rater="b", rating=ratings["rating"][::-1].to_numpy())])
    return {
        "trained": trained,
        "groups": explain_ready(small, model=model, group="sex", clusters=2),
        "competing": explain_ready(causes, event_value=1, group="sex", clusters=2),
        "classes": am.explain(cohort.head(150).drop(columns="time"), class_column="smoker", folds=2, **quick),
        "deck": atlas.deck,
        "later round": am.more_cards(atlas.deck, two, cards=2),
        "atlas": atlas,
        "paper": am.organize(deck, am.datasets.simulate_ratings(deck, hospitals[2]), method="paper", quiet=True),
    }


def _keys(summary, path=""):
    for key, value in summary.items():
        yield f"{path}{key}"
        if isinstance(value, dict) and key != "seconds":
            yield from _keys(value, f"{path}{key}.")


def outputs(cohort, trained, hospitals, atlas):
    """For each run, the columns of its tables and the keys of its summary; and the columns of `apply`."""
    found = {
        run: {name: list(table.columns) for name, table in result.tables.items()}
        | {"summary.json": list(_keys(result.summary))}
        for run, result in results(cohort, trained, hospitals, atlas).items()
    }
    # The headings of the bands are numbers from the data.
    found["paper"]["rating_bands"] = found["paper"]["rating_bands"][:1]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        placed = {"explain": trained.apply(cohort.head(20)), "organize": atlas.apply(hospitals[0].head(20))}
    return found | {"apply": {name: list(table.columns) for name, table in placed.items()}}


def codes():
    page = (ROOT / "docs/outputs.md").read_text(encoding="utf-8")
    return sorted(re.findall(r"^\| `(\w+)` \|", page[page.index("## Warnings") :], re.MULTILINE))


def _documented_calls(words):
    """Those with an entry on the API's page, and the members that the manual's text or examples name."""
    with tempfile.TemporaryDirectory() as site:
        subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", site], cwd=ROOT, check=True)
        page = Path(site, "api/index.html").read_text(encoding="utf-8")
    shown = words | set(re.findall(r"<code>(\w+)</code>", page)) | {"__init__"}
    return {path: own for path, own in calls().items() if f'id="{path}"' in page or path.split(".")[-1] in shown}


def _documented_outputs(words):
    cohort, hospitals = am.datasets.simulate_cohort(1_200, seed=1), am.datasets.simulate_hospitals(700, seed=1)
    trained = am.explain(cohort, id="id", time="time", event="event", search="quick", clusters=3, folds=1, quiet=True)
    deck = am.make_cards(hospitals[0], id="id", dictionary=hospitals[1], quiet=True)
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, hospitals[2]), quiet=True)
    found = outputs(cohort, trained, hospitals, atlas)
    for tables in found.values():
        if "summary.json" in tables:
            tables["summary.json"] = [key for key in tables["summary.json"] if set(key.split(".")) <= words]
    return found


def record():
    pages = "\n".join(path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`\n]+`", pages, re.DOTALL))))
    parts = {"calls": _documented_calls(words), "flags": flags(), "outputs": _documented_outputs(words)}
    lines = [
        f"{json.dumps(part)}: {{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in own.items()) + "\n}"
        for part, own in parts.items()
    ]
    RECORD.write_text("{" + ",\n".join([*lines, f'"codes": {json.dumps(codes())}']) + "}\n", encoding="utf-8")


if __name__ == "__main__":
    record()
