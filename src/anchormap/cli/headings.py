"""A command's help, with its flags under headings."""

import click

USUAL = "The usual options"
HEADINGS = {
    "A trial, or terms named beforehand": "treatment control term discover added",
    "The study's design": (
        "event_value censored_value start entry weights strata date_order allow_missing_outcomes class_column"
    ),
    "Repeated measurements": "history history_time landmark",
    "Which columns count": "features categorical vouch without same_units",
    "Held-out rows": "split test folds",
    "Kinds of patient": "group concept clusters mixture feature_test",
    "Bands and reporting rules": "bands cuts min_groups min_measures require_group",
    "How scores are learned": "method gaps withdraw labels time event",
    "The model": "formula net search ensemble unit_norm uniformity",
    "Your own model": "embedding log_risk baseline curves probabilities",
    "Images": "images image_column samples",
    "Reading files": "sheet encoding missing real long",
    "Running": "effort seed quiet jobs device scheduler",
}
"""Each heading's flags. One that none lists is usual, and so is the outcome unless the command takes ratings."""


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = {each.name: record for each in flags if (record := each.get_help_record(ctx))}
        places = {name: heading for heading, names in HEADINGS.items() for name in names.split()}
        places |= {} if "ratings" in records else {"time": USUAL, "event": USUAL}
        for heading in (USUAL, *HEADINGS):
            if own := [record for name, record in records.items() if places.get(name or "", USUAL) == heading]:
                with formatter.section(heading):
                    formatter.write_dl(own)
