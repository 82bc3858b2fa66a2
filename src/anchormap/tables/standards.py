"""The names that a standard defines: CDISC (SDTM and ADaM), OMOP, MIMIC and eICU, REDCap, and CMS's files.

Only these and the dictionary decide a column's type. Its customary name is at most a reason to ask or to warn.
"""

import re
from enum import StrEnum
from functools import cache

from anchormap.files.numbers import names_unit
from anchormap.files.table import Table, is_text, name_key, name_words

# What a column holds shows in its first cells.
FIRST_CELLS = 5_000
_CODED = "centre|center|site|inst|hospital|clinic|ward|region|county|trial|race|ethnicity|diagnosis|dx|icd|drg"
_CODED += "|histology|zip|type|code"
_PLACES = "site|centre|center|inst|institution|hospital|clinic|lab|scanner|batch|plate"


class Standard(StrEnum):
    """What a column holds, with the pattern of its names in lower case and with spaces for underscores.

    SDTM starts a name with the two letters of its domain, as in LBSTRESU and VSSTRESU.
    """

    PATIENT = "usubjid|subjid|person id|subject id|record id|uniquepid"
    STAY = "hadm id|stay id|icustay id|visit (occurrence|detail) id|patient(unit|healthsystem)stayid"
    UNIT = "units?|uom|[a-z]{2}(stres|orres)u|avalu|unit (concept id|source value)|(value|amount|rate)uom"
    ENDPOINT = "paramcd|param|paramn"
    CODE = (
        ".+ concept id|siteid|(care site|provider|location) id|itemid|icd(9|10)? code|racen|trt(\\d\\d)?[ap]n"
        # The whole name must say so, for "Mobile phone subscriptions" and "Postal reliability" are measures.
        "|(zip|fips|npi|ccn|(tele)?phone|fax) ?(code|number|no)?|post(al)? ?code|.*footnotes?( \\d+)?"
    )
    LINE_NUMBER = (
        "(ae|cm|eg|ex|lb|mh|qs|rs|tr|vs|src|a)seq|row id|(measurement|observation|labevent) id|redcap repeat instance"
    )
    EVENT_NAME = "redcap (event name|repeat instrument)|a?visit|avisitn|visitnum"
    ID = "(.+ )?(id|pid|uid|mrn|ssn|patid|ptid|seqn|seqno)"

    # Customary names. `site` is very likely a code, and `days_in_hospital` only possibly.
    LIKELY_CODE = f"((id|no) )?({_CODED})( ({_CODED}|id|no))*|.+ (type|code)"
    POSSIBLE_CODE = f"(.+ )?({_CODED}|[pu]?id|mrn)( [^ ]+)?"
    # The site of a tumour is no such thing, so only a few words may come first.
    LIKELY_NUISANCE = f"((study|trial|source|sending|tissue source) )?({_PLACES})( ?(id|no|code|name))?"
    LIKELY_CASES = "(.+ )?(n|denom|denominator|cases|sample|discharges|patients|volume)( .+)?"
    # A site, a family or a provider has an id too, and is no person.
    LIKELY_PERSON = "(pat|patient|pt|subject|person|participant) ?(id|no|number)?|(p ?)?id|mrn"

    def names(self, name: str) -> bool:
        """Whether a column of this name is one."""
        return self in _meanings(name)

    def columns(self, table: Table) -> list[str]:
        return [name for name in table.columns if self.names(name)]


@cache
def _meanings(name: str) -> frozenset[Standard]:
    spellings = {name_key(name), " ".join(name_words(name))}
    return frozenset(each for each in Standard for spelling in spellings if re.fullmatch(each, spelling))


def _holds_units(table: Table, name: str) -> bool:
    """By its cells, since `care_unit` holds none and `Einheit` does. A result such as `5 mg/dL` is no unit."""
    cells = table.columns[name]
    texts = cells.drop_null()[:FIRST_CELLS].unique().to_pylist() if is_text(cells) else []
    units = sum(names_unit(text) and not text[0].isdigit() for text in texts)
    return units > (0 if {"unit", "units", "uom"} & {*name_words(name)} else len(texts) / 2)


def own_unit_column(table: Table, name: str) -> str | None:
    """The column with the units of one column of a wide file, as `urea_unit` is for `urea`."""
    names = (f"{name}{joint}{word}" for word in ("unit", "units", "uom") for joint in (" ", ".", ""))
    return next(filter(None, map(table.match, names)), None)


def unit_column(table: Table, value: str) -> str | None:
    """The column with the units of a long file's `value`. SDTM has one for each of its two results."""
    found, own = Standard.UNIT.columns(table), name_key(value)
    found += [name for name in table.columns if name != value and _holds_units(table, name)]
    named = (name for name in found if name_key(name) in (f"{own}u", f"{own[:-1]}u", f"{own}uom"))
    filled = (name for name in found if table.columns[name].null_count < len(table))
    return next(named, None) or own_unit_column(table, value) or next(filled, None)
