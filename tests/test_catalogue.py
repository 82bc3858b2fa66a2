"""The catalogue, the results and the manual agree."""

import inspect
from dataclasses import dataclass

import click
import pytest
from click.testing import CliRunner

import anchormap as am
from anchormap.catalogue.tables import MORE, Tables
from anchormap.cli.options import flags
from anchormap.options import option, takes
from anchormap.settings import Seeded
from tests.manual_lists import PAGE, with_lists


def test_the_manuals_lists_are_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_lists(page), "run python -m tests.manual_lists"


@pytest.mark.parametrize("kind", ["trained", "deck", "atlas"])
def test_results_have_no_column_that_the_catalogue_lacks(kind, request):
    for name, table in request.getfixturevalue(kind).tables.items():
        assert MORE in Tables(name).columns or set(table.columns) <= set(Tables(name).columns), name


def test_one_field_gives_an_argument_a_flag_a_check_and_a_line_of_the_manual():
    @dataclass(frozen=True, kw_only=True)
    class Rounds(Seeded):
        most_rounds: int = option(3, "How many, whatever the `seed`.", within=(1, 9))

    @takes(Rounds)
    def run(settings):
        """Runs."""
        return settings.summary()

    command = click.command()(flags(Rounds)(lambda **given: print(run(**given))))
    assert run(most_rounds=4) == {"seed": 0, "most_rounds": 4}
    assert inspect.signature(run).parameters["most_rounds"].default == 3
    assert "most_rounds: How many" in run.__doc__
    assert "'most_rounds': 5" in CliRunner().invoke(command, ["--most-rounds", "5"]).output
    assert "whatever the --seed" in CliRunner().invoke(command, ["--help"]).output
    with pytest.raises(am.InputError, match="--most-rounds is 10"):
        run(most_rounds=10)
