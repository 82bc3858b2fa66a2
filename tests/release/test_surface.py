"""What the last release's manual shows keeps working, or has a step in docs/upgrading.md."""

import json

import pytest

from tests.release import surface
from tests.support import ROOT, effort

RELEASED = json.loads(surface.RECORD.read_text(encoding="utf-8"))
STEPS = {}
"""Each break, as these tests name it, with some words of its upgrade step. A release empties it."""


def without_a_step(breaks):
    steps = (ROOT / "docs/upgrading.md").read_text(encoding="utf-8")
    return [each for each in breaks if each not in STEPS or STEPS[each] not in steps]


def broken_arguments(was, now):
    for name, own in was.items():
        if name not in now or own["position"] not in (None, now[name]["position"]):
            yield name
        elif own["default"] not in ("required", now[name]["default"]):
            yield f"{name}={now[name]['default']}"
    yield from (name for name, own in now.items() if name not in was and own["default"] == "required")


def takes_less(was, now):
    if now is None or was is None:
        return now is None or now["required"]
    is_narrower = now["repeats"] < was["repeats"] or not set(now["choices"]) >= set(was["choices"])
    return is_narrower or now["values"] != was["values"] or now["required"] > was["required"]


def test_every_name_and_argument_keeps_its_position_and_default():
    today, released = surface.calls(), RELEASED["calls"]
    breaks = [path for path in released if path not in today]
    for path in released.keys() & today.keys():
        breaks += [f"{path}({name})" for name in broken_arguments(released[path], today[path])]
    assert without_a_step(breaks) == []


def test_every_flag_takes_what_it_took():
    today, breaks = surface.flags(), []
    for command, was in RELEASED["flags"].items():
        now = today.get(command, {})
        breaks += [f"{command} {flag}" for flag in was | now if takes_less(was.get(flag), now.get(flag))]
    assert without_a_step(breaks) == []


@pytest.fixture(scope="module")
def outputs(cohort, trained, hospitals, atlas):
    with effort("full"):
        return surface.outputs(cohort, trained, hospitals, atlas)


def test_every_table_keeps_its_columns_and_the_summary_its_keys(outputs):
    breaks = [
        f"{run}: {table}.{column}"
        for run, tables in RELEASED["outputs"].items()
        for table, columns in tables.items()
        for column in columns
        if column not in outputs[run].get(table, ())
    ]
    assert without_a_step(breaks) == []


def test_every_warning_code_is_still_listed():
    assert without_a_step(set(RELEASED["codes"]) - set(surface.codes())) == []
