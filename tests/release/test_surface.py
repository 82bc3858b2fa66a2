"""A program written against any release keeps working. The recorded surfaces are never edited."""

import json

import pytest

from anchormap.messages import Notice
from tests.release import surface
from tests.support import ROOT, effort

UPGRADE_STEPS = {
    ("anchormap.explain", "net"): "`--net deepsurv` is the paper's",
    ("anchormap.organize", "min_groups"): "`--min-groups 1` rates every row",
}
"""The defaults that were changed on purpose, each with what the manual says to do."""
WITH_NETS = {"atlas": ("paper", "come with `--method paper`")}
"""Runs whose nets' checks moved to another run on purpose, which must still have them."""
NETS_CHECKS = ("affinity_tails", "concentration", "spectrum", "layer_weights", "rating_bands", "core", "summary.json")


@pytest.fixture(params=sorted(surface.HOME.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def outputs(cohort, trained, hospitals, atlas):
    with effort("full"):
        return surface.outputs(cohort, trained, hospitals, atlas)


def test_every_name_and_argument_keeps_its_position_and_default(released):
    today = surface.calls()
    assert set(released["calls"]) - set(today) == set()
    for path, arguments in released["calls"].items():
        for name, was in arguments.items():
            now = today[path][name]
            assert was["position"] in (None, now["position"]), (path, name)
            is_kept = was["default"] in ("required", now["default"])
            assert is_kept or UPGRADE_STEPS[path, name] in (ROOT / "docs/upgrading.md").read_text("utf-8")
        added = [name for name, now in today[path].items() if name not in arguments and now["default"] == "required"]
        assert added == [], path


def test_every_flag_takes_what_it_took(released):
    today = surface.flags()
    for command, flags in released["flags"].items():
        for flag, was in flags.items():
            now = today[command][flag]
            assert now["values"] == was["values"], (command, flag)
            assert now["repeats"] >= was["repeats"], (command, flag)
            assert set(now["choices"]) >= set(was["choices"]), (command, flag)
        required = {flag for flag, now in today[command].items() if now["required"]}
        assert required <= {flag for flag, was in flags.items() if was["required"]}, command


def test_every_table_keeps_its_columns_and_the_summary_its_keys(released, outputs):
    lost = [
        (run, table, column)
        for run, tables in released["outputs"].items()
        for table, columns in tables.items()
        for column in columns
        if column not in outputs[run].get(table, ())
    ]
    for run, table, column in lost:
        other, step = WITH_NETS[run]
        assert table in NETS_CHECKS
        assert table != "summary.json" or column.startswith(("diagnostics", "seconds"))
        assert column in outputs[other][table]
        assert step in (ROOT / "docs/upgrading.md").read_text("utf-8")


def test_every_warning_code_is_still_known(released):
    assert [Notice(code, "").code for code in released["codes"]] == released["codes"]
