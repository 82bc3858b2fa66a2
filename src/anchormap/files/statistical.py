"""The files of Stata, SPSS and SAS."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from anchormap import limits
from anchormap.files.frames import from_frame
from anchormap.files.table import Table
from anchormap.messages import InputError, import_extra

STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def _labelled(values: pd.Series, labels: dict[object, str]) -> pd.Series:
    """Value labels make categories. A measurement with a label or two, such as 99 for "refused", becomes
    numbers among words, which are then reported and read as gaps."""
    named = values.map(
        lambda value: labels.get(value, f"{value:.15g}" if isinstance(value, float) else value), "ignore"
    )
    return named.astype("category") if values.dropna().isin(list(labels)).all() else named


def statistical_tables(path: Path) -> Iterator[Table]:
    """SAS keeps value labels in a catalogue, which is read if it lies beside the file."""
    readstat = import_extra("pyreadstat", "readstat")
    read = getattr(readstat, STATISTICAL[path.suffix.lower()])
    try:
        about = read(str(path), metadataonly=True)[1]
        limits.enforce_shape(path.name, about.number_rows or 1, about.number_columns)
        frame, about = read(str(path))
        labels = dict(about.variable_value_labels)
        for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
            if path.suffix.lower() in (".sas7bdat", ".xpt") and catalogue.exists():
                formats = readstat.read_sas7bcat(str(catalogue))[1].value_labels
                labels |= {name: formats[kind] for name, kind in about.variable_to_label.items() if kind in formats}
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        raise InputError(f"{path.name} can't be read: {error}.") from error
    yield from_frame(frame.assign(**{name: _labelled(frame[name], own) for name, own in labels.items()}), path.name)
