"""Templates to pages. Outside a `.txt` template, everything is escaped unless it is marked as our own markup."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from anchormap.arrays import Array, Vector
from anchormap.catalogue.codes import NOTE, Code
from anchormap.messages import Notice, shorten
from anchormap.pages import printing
from anchormap.results import Result
from anchormap.tables.printing import in_units
from anchormap.version import __version__

_LETTERS = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
_RIGHT_TO_LEFT = re.compile(f"{_LETTERS}(?:[ _\u200c-]{_LETTERS})*")
INPUTS_SHOWN = 300


@cache
def _loader() -> FileSystemLoader:
    """Each capability keeps its templates, styles and scripts beside its code, under names that no other has."""
    return FileSystemLoader(sorted({path.parent for path in Path(__file__).parents[1].rglob("*.html")}))


def _asset(name: str) -> Markup:
    return Markup(_loader().get_source(_environment(), name)[0])


def isolated(page: str) -> str:
    """Each run of right-to-left words in the page's text, kept from drawing the numbers and names beside it along."""
    if not _RIGHT_TO_LEFT.search(page):
        return page
    parts = re.split(
        r"(<(?:script|style|option|textarea)\b.*?</(?:script|style|option|textarea)>|<[^>]*>)", page, flags=re.DOTALL
    )
    parts[::2] = [_RIGHT_TO_LEFT.sub("\u2067\\g<0>\u2069", text) for text in parts[::2]]
    return "".join(parts)


def _with_code(message: str) -> Markup:
    """A message as it is written for a terminal, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([\w -]+)`", r"<code>\1</code>", str(escape(message))))


def _leading(result: Result) -> list[Notice]:
    """The warnings that open a page. Where no model is given, its lesser faults would bury the reason."""
    comparison = result.summary.get("comparison")
    is_bare = isinstance(comparison, dict) and comparison["use"] == "none"
    moot = (Code.MISCALIBRATED, Code.NO_CLUSTERS) * is_bare
    return [each for each in result.warnings if each.urgency != NOTE and each.code not in moot]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=_loader(),
        autoescape=select_autoescape(disabled_extensions=["txt"], default=True),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "leading": _leading,
        "with_code": _with_code,
        "time": printing.print_time,
        "p": printing.print_p,
        "fixed": printing.print_fixed,
        "shorten": shorten,
        "ratio": printing.print_ratio,
        "factor": printing.print_factor,
        "moment": printing.print_moment,
        "risk": printing.print_risk,
        "cell": printing.print_cell,
        "signed": printing.print_signed,
        "whole": "{:,}".format,
        "percent": lambda share: "–" if np.isnan(share) else f"{max(share, 0):.0%}",
        "amount": printing.print_amount,
        "in_units": in_units,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"asset": _asset, "version": __version__, "nan": np.nan}
    return environment


def render_text(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


def render(template: str, **context: object) -> str:
    return isolated(render_text(template, **context))


def numbers(values: Vector, digits: int = 6) -> list[float | None]:
    return [None if value != value else float(f"{value:.{digits}g}") for value in values.tolist()]


def rounded(values: pd.Series, decimals: int) -> list[float | None]:
    return values.round(decimals).astype(object).where(values.notna(), None).tolist()


def counts(values: pd.Series) -> list[int | None]:
    return list(values.astype("Int64").to_numpy(object, na_value=None))


def texts(values: Array | pd.Series) -> list[str]:
    return pd.Series(values, dtype=object).fillna("").astype(str).str[:120].tolist()


def _shared_start(first: str, second: str) -> str:
    end = min(len(first), len(second))
    while end and not second.startswith(first[:end]):
        end -= 1
    return first[:end]


def front_coded(given: Sequence[str]) -> tuple[list[int], list[str]]:
    """How much of its start each text shares with the one before, in a script's UTF-16 units, and the rest of it."""
    starts = [_shared_start(*pair) for pair in pairwise(["", *given])]
    shared = [len(start.encode("utf-16-le", "surrogatepass")) // 2 for start in starts]
    return shared, [text[len(start) :] for text, start in zip(given, starts, strict=True)]


def packed(data: object) -> str:
    """JSON, deflated and in base 64."""
    return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode(), 4)).decode()


def input_lines(inputs: pd.DataFrame) -> dict[str, object]:
    """What a page shows of the table of columns."""
    return {
        "inputs": inputs.head(INPUTS_SHOWN).astype({"gaps": "string"}).fillna("").to_dict("records"),
        "more_inputs": max(0, len(inputs) - INPUTS_SHOWN),
    }
