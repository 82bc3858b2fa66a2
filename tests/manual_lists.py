"""`python -m tests.manual_lists` rewrites the manual's lists of tables and warnings from the catalogue."""

import re
from pathlib import Path

from anchormap.catalogue.codes import LEADS, Code, Urgency
from anchormap.catalogue.tables import MORE, Tables, Workflow

PAGE = Path(__file__).parents[1] / "docs" / "outputs.md"


def _tables(workflow):
    lines = [
        f"| `{table}` | {table.meaning} | {', '.join('…' if name == MORE else f'`{name}`' for name in table.columns)} |"
        for table in Tables
        if table.workflow == workflow
    ]
    return ["| Table | What | Columns |", "|---|---|---|", *lines]


def _codes(urgency):
    return [
        "| Code | Meaning |",
        "|---|---|",
        *(f"| `{code}` | {code.meaning} |" for code in Code if max(code.urgency, LEADS) == urgency),
    ]


def with_lists(page):
    """The page with each list in its place, after a comment that names it."""
    lists = {each.name.lower(): _tables(each) for each in Workflow} | {"both": _tables(~Workflow(0))}
    lists |= {each.name.lower(): _codes(each) for each in Urgency}
    return re.sub(r"(<!-- (\w+) -->\n\n)(?:\|.*\n)+", lambda found: found[1] + "\n".join(lists[found[2]]) + "\n", page)


if __name__ == "__main__":
    PAGE.write_text(with_lists(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
