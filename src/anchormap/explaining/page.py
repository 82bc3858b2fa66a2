"""The reports of explain and of a validation, and what both show: Table 1, calibration and the decision curve."""

from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.calibration import of_landmark
from anchormap.explaining import shuffling
from anchormap.explaining.anchors import section as anchors
from anchormap.explaining.audit import section as audit
from anchormap.explaining.audit.main_figure import main_panels
from anchormap.explaining.audit.opening import discovery, places
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Shown, judged_name, model_name
from anchormap.explaining.formula import figures as formula
from anchormap.explaining.histories import figures as histories
from anchormap.explaining.judging import sample_size_sentence
from anchormap.explaining.reuse.validation import Validation
from anchormap.explaining.reuse.wording import row_findings, validation_headline
from anchormap.explaining.summary import noun_of
from anchormap.explaining.telling import SENTENCES, headline
from anchormap.messages import InputError, listing, plural
from anchormap.models.model import Answer
from anchormap.pages.drawing import (
    BLUE,
    MUTED,
    ORANGE,
    PALETTE,
    Picture,
    axes,
    in_pairs,
    literal,
    picture,
    table_of,
)
from anchormap.pages.printing import print_moment
from anchormap.pages.rendering import input_lines, render
from anchormap.results import Line, Result
from anchormap.runtime import Runtime
from anchormap.tables.features import ReadAs
from anchormap.tables.printing import print_numbers

MOST_LINES = 150


def _cell(line: Line | None) -> str:
    if line is None:
        return "0"
    if not np.isnan(line["share"]):
        return f"{line['count']:,} ({line['share']:.0%})"
    figures = [line[name] for name in ("median", "quartile_1", "quartile_3")]
    return "–" if np.isnan(figures[0]) else "{} ({} to {})".format(*(print_numbers([each])[0] for each in figures))


def table_one(result: Result) -> dict[str, object]:
    """The groups' sizes, and a line for each feature or level with a cell for each group."""
    table = result.tables.get(Tables.CHARACTERISTICS, pd.DataFrame(columns=Tables.CHARACTERISTICS.columns))
    groups, lines = table.groupby("group", sort=False)["rows"].first().to_dict(), []
    for feature, own in table.groupby("feature", sort=False):
        for level, cells in own.groupby("level", sort=False):
            by_group = {line["group"]: line for line in cells.to_dict("records")}
            lines.append(
                (f"{feature}: {level}" if level else feature, [_cell(by_group.get(group)) for group in groups])
            )
        if (gaps := own.groupby("group", sort=False)["gaps"].first()).any():
            lines.append((f"{feature}: missing", [f"{number:,}" for number in gaps]))
    return {"groups": groups, "lines": lines[:MOST_LINES]}


def _landmarks(table: pd.DataFrame) -> list[float]:
    """Those that have lines of their own beside the pooled ones."""
    return list(table["landmark"].dropna().unique()) if "landmark" in table and table["landmark"].hasnans else []


def _checked(result: Explanation | Validation, name: Tables, landmark: float | None) -> pd.DataFrame:
    table = table_of(result, name, "predicted curves that the design can check")
    if not len(own := of_landmark(table, landmark)):
        known = listing((f"{each:g}" for each in pd.Series(table.get("landmark")).dropna().unique()), quote=False)
        raise InputError(f"Risks were not judged at the landmark {landmark}. Landmarks that were: {known or 'none'}.")
    return own


def performance_pictures(result: Explanation | Validation, rows: str) -> list[Picture]:
    pictures, when = [], ", before the update" * (Tables.UPDATE in result.tables)
    if Tables.CALIBRATION in result.tables:
        reading = f"{rows} in groups by their prediction. Points should lie on the diagonal, within their 95% bars."
        reading += " So should the smooth curves, within their bands." * (Tables.CALIBRATION_CURVE in result.tables)
        draw, landmarks = partial(calibration, result), _landmarks(result.tables[Tables.CALIBRATION])
        pooled = " All landmarks are taken together." * bool(landmarks)
        pictures.append(picture("calibration", f"Whether the predictions come true{when}", reading + pooled, draw))
        for at, landmark in enumerate(landmarks, 1):
            title = f"From the landmark at {print_moment(landmark, result.summary)}{when}"
            own = "The same, for those still at risk then."
            pictures.append(picture(f"calibration-landmark{at}", title, own, partial(draw, landmark=landmark)))
    if isinstance(result, Validation) and Tables.UPDATE_CURVE in result.tables:
        reading = "Each row's risk is from an update that didn't see it. The diagonal should lie within the 95% bands."
        pictures.append(
            picture("updated-calibration", "After the update", reading, partial(updated_calibration, result))
        )
    if Tables.DECISION_CURVE in result.tables:
        reading = "Acting on the model helps at those thresholds of risk where its line is above both the others."
        pictures.append(
            picture("decision-curve", f"Whether it helps to decide{when}", reading, partial(decision_curve, result))
        )
    return pictures


def _headline(result: Validation) -> list[str]:
    """The verdict, and any on an update, lead the findings. Doing without columns qualifies all the rest."""
    _, helps, before = result.findings[:3] if "update" in result.summary else ("", "", result.findings[0])
    lacking = any(each.code == Code.MISSING_COLUMNS for each in result.warnings)
    said = [
        before,
        *validation_headline(result.summary, result.tables),
        *[helps.partition(":")[0].rstrip(".") + "."] * bool(helps),
        *["It had to do without some of its columns, as the notes say."] * lacking,
        *row_findings(result.summary),
    ]
    return said[:SENTENCES]


def validation_page(result: Validation, *, has_calculator: bool = False) -> tuple[str, list[Picture]]:
    pictures = performance_pictures(result, f"The {plural(noun := noun_of(result.summary))}")
    page = render(
        "validation.html",
        has_calculator=has_calculator,
        result=result,
        summary=result.summary,
        headline=_headline(result),
        noun=noun,
        nouns=plural(noun),
        pictures=pictures,
        table_one=table_one(result),
    )
    return page, pictures


def _smooth_curve(ax: Axes, curve: pd.DataFrame, colour: str, label: str | None = None) -> None:
    ax.fill_between(curve["predicted"], curve["observed_low"], curve["observed_high"], color=colour, alpha=0.15, lw=0)
    ax.plot(curve["predicted"], curve["observed"], color=colour, linewidth=1.2, label=label)


def _calibration_frame(ax: Axes, highest: float) -> Axes:
    top = min(1.0, 1.05 * highest) or 1.0
    ax.plot([0, top], [0, top], color=MUTED, linewidth=0.6, zorder=0)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Observed risk")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left")
    return ax


def calibration(result: Explanation | Validation, *, landmark: float | None = None, ax: Axes | None = None) -> Axes:
    """Observed against predicted risk at each horizon: a smooth curve, and groups of rows, with 95% intervals.

    A history's landmarks are taken together, unless one is given.
    """
    table, ax = _checked(result, Tables.CALIBRATION, landmark), axes(ax)
    smooth = result.tables.get(Tables.CALIBRATION_CURVE, pd.DataFrame(columns=Tables.CALIBRATION_CURVE.columns))
    smooth = of_landmark(smooth, landmark)
    for time, colour in zip(sorted({*table["time"], *smooth["horizon"]}), cycle(PALETTE)):
        groups, curve = table[table["time"] == time], smooth[smooth["horizon"] == time]
        risk, label = 1 - groups["predicted"], f"by {literal(print_moment(time, result.summary))}"
        if len(curve):
            _smooth_curve(ax, curve, colour, label)
        ax.vlines(risk, 1 - groups["observed_high"], 1 - groups["observed_low"], color=colour, alpha=0.5, linewidth=0.7)
        ax.plot(risk, 1 - groups["observed"], "o", color=colour, markersize=3, label=None if len(curve) else label)
    highest = 1 - table[["predicted", "observed_low", "observed"]].min(axis=None)
    return _calibration_frame(ax, max([highest, *smooth["predicted"], *smooth["observed"]]))


def updated_calibration(result: Validation, *, ax: Axes | None = None) -> Axes:
    """The smooth curves after an update, on rows that it didn't see."""
    smooth, ax = table_of(result, Tables.UPDATE_CURVE, "an update whose risks the design can check"), axes(ax)
    for time, colour in zip(sorted(result.summary["horizons"]), cycle(PALETTE)):
        if len(curve := smooth[smooth["horizon"] == time]):
            _smooth_curve(ax, curve, colour, f"by {literal(print_moment(time, result.summary))}")
    return _calibration_frame(ax, smooth[["predicted", "observed_high"]].max(axis=None))


def decision_curve(result: Explanation | Validation, *, landmark: float | None = None, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on the model at the main horizon, beside treating all and treating none."""
    table, ax = _checked(result, Tables.DECISION_CURVE, landmark), axes(ax)
    horizon = next(time for time in result.summary["horizons"] if (table["horizon"] == time).any())
    own = table[table["horizon"] == horizon]
    ax.plot(own["threshold"], own["net_benefit"], color=BLUE, label="the model")
    ax.plot(own["threshold"], own["treat_all"], color=ORANGE, linestyle="--", label="treat all")
    ax.axhline(0, color=MUTED, linewidth=0.8, label="treat none")
    top = max(own[["net_benefit", "treat_all"]].max(axis=None), 0.01)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top), ylabel="Net benefit")
    ax.set_xlabel(f"Threshold of risk by {literal(print_moment(horizon, result.summary))}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper right")
    return ax


def _show_model(result: Explanation) -> Shown:
    inputs, size = result.tables[Tables.INPUTS], result.summary.get("sample_size")
    inputs, measures = inputs[inputs["note"] != Answer.EMBEDDING], result.fitted.input.owners
    used = inputs.loc[inputs["read_as"] != ReadAs.LEFT_OUT, ["column", "name"]].to_numpy()
    # A measure of a history is asked about once, and not for each of its summaries.
    asked = list(dict.fromkeys(measures.get(column, name) for column, name in used))
    return Shown(
        sections=[
            Section(Place.COHORT, "trust", "Can I trust this?", "model.html"),
            Section(Place.CAVEATS, "use", "How would I use it?", "model.html"),
        ],
        pictures={"model": performance_pictures(result, f"Unseen {plural(result.noun)}")},
        context={"sample_size": sample_size_sentence(size) if size else "", "table_one": table_one(result)}
        | input_lines(inputs)
        | {"used": asked},
    )


def explain_page(result: Explanation, form: Line | None, runtime: Runtime) -> tuple[str, list[Picture]]:
    """`form` is its calculator's. The first screen has an audit's panels, or else the first lead picture."""
    shown = [
        formula.show(result, form),
        histories.show(result),
        anchors.show(result, runtime, along=[histories.course_pictures]),
        *audit.show(result),
        shuffling.show(result.tables),
        _show_model(result),
    ]
    questions: dict[str, list[Section]] = {}
    order = places(result.summary)
    for section in sorted((each for own in shown for each in own.sections), key=lambda each: order.index(each.place)):
        questions.setdefault(section.key, []).append(section)
    pictures = {"lead": [each for own in shown for each in own.lead]} | {
        name: group for own in shown for name, group in own.pictures.items()
    }
    panels = main_panels(result, (each for group in pictures.values() for each in group))
    first = panels or pictures["lead"][:1]
    lifted = {each.name for each in first}
    pictures = {name: [each for each in group if each.name not in lifted] for name, group in pictures.items()}
    page = render(
        "explain.html",
        first=first,
        is_audit_first=bool(panels),
        discovery=discovery(result.summary, result.tables),
        result=result,
        summary=result.summary,
        tables=result.tables,
        headline=headline(result.summary, result.tables),
        noun=result.noun,
        nouns=plural(result.noun),
        net=model_name("net", result.summary),
        judged=judged_name(result.summary),
        is_survival="time_label" in result.summary,
        questions=questions,
        pictures=pictures,
        **{name: value for own in shown for name, value in own.context.items()},
    )
    main = [in_pairs("main-figure", panels)] if len(panels) > 1 else []
    return page, [*main, *first, *(each for group in pictures.values() for each in group)]
