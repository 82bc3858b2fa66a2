"""The findings, the first screen and the methods paragraph, from what each capability tells."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from anchormap.catalogue.codes import NOTE, Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining import shuffling
from anchormap.explaining.anchors import phrases
from anchormap.explaining.anchors import wording as anchors
from anchormap.explaining.audit import opening
from anchormap.explaining.audit import wording as audit
from anchormap.explaining.cautions import design_sentences
from anchormap.explaining.findings import (
    CONCORDANCES,
    Place,
    Sentences,
    judged_name,
    net_name,
    outlook_lines,
    pairs_in_order,
    the_event,
    with_interval,
)
from anchormap.explaining.formula import wording as formula
from anchormap.explaining.frozen import head_methods
from anchormap.explaining.histories import wording as histories
from anchormap.explaining.summary import ExplainSummary, noun_of, with_outcome
from anchormap.messages import Notice, count, listing, plural
from anchormap.pages.printing import print_moment

# Within a place, sentences stand in this order.
TELLERS = (opening.TOLD, anchors.TOLD, phrases.TOLD, histories.TOLD, formula.TOLD, *audit.TOLD, shuffling.TOLD)
# The most that a reader takes in beside one picture.
SENTENCES = 5
# The panels of an audit stand below its sentences, which have the page's width.
AUDIT_SENTENCES = 6
_HEADS = " Where a score test showed effects that change with time, each had a head for each third of the events."


def _cohort(summary: ExplainSummary) -> str:
    rows, known = summary["rows"], count(with_outcome(summary), noun_of(summary))
    if "events" not in rows:
        return f"The classes of {known} are known."
    is_sample = "design" in summary and summary["design"]["weighted"]
    return f"Of {known}{' in the sample' * is_sample}, {rows['events']:,} had {the_event(summary)}."


def _ordering(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    figures, comparison = summary["concordance"], summary.get("comparison")
    if figures["test"] is None or (summary["withheld"] and not outlook_lines(summary, tables)):
        return
    name = net_name(summary, "a neural net")
    if summary.get("judged", "net") != "net":
        name = "a Cox regression"
    ending = ", so it is not recommended" if comparison and comparison["use"] == "none" else ""
    held_out = summary["head"]["held_out"] if "head" in summary else None
    unseen = f"whose '{held_out}'" if held_out else "that"
    yield (
        f"Among {plural(noun_of(summary))} {unseen} it had not seen, {name} put {pairs_in_order(figures)} "
        f"of pairs in the right order, where a coin gets 50%{ending}."
    )


def _concordance(summary: ExplainSummary) -> Iterator[str]:
    if (figures := summary["concordance"])["test"] is None:
        return
    is_alone = "linear" in figures and summary["comparison"]["withheld"]
    rival = f", and a linear Cox model gets {figures['linear']:.3f}" if is_alone else ""
    yield (
        f"For {judged_name(summary)}, on {plural(noun_of(summary))} that it didn't see, "
        f"{CONCORDANCES[figures['kind'] or '']} is {with_interval(figures['test'], figures['test_interval'])}; "
        f"chance is 0.5{rival}."
    )


def _caveats(summary: ExplainSummary) -> Iterator[str]:
    if "fidelity" in summary:
        yield (
            f"The anchors are those of nets that imitate your model. On held-out rows they give "
            f"{max(summary['fidelity'], 0):.1%} of the variance of its log risk."
        )
    if summary["leading_inputs"]:
        when = "by the landmark" if "history" in summary else "at time zero"
        yield (
            f"The leading inputs, by their share of the prediction, are {listing(summary['leading_inputs'])}. "
            f"Was each known {when}? One recorded later makes findings worthless."
        )
    elif summary["settings"]["model"] and not summary["withheld"]:
        yield "Were all of the model's inputs known at time zero? One recorded later makes findings worthless."


def _origin(summary: ExplainSummary, sentence: str) -> list[str]:
    """Under late entry, the sentence with the time from which risks count."""
    origin = summary["design"]["origin"] if "design" in summary else None
    return [sentence.format(print_moment(origin, summary))] if origin else []


def _placed(told: Iterable[Sentences], places: Iterable[Place] = Place) -> list[str]:
    every = list(told)
    return [sentence for place in places for own in every for sentence in own.get(place, ()) if sentence]


def findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    late = (
        "Curves, medians and risks are for those still free of the event at {}. "
        "Few rows of a group may be at risk at first, when one event can drop its curve far."
    )
    own = {Place.COHORT: _origin(summary, late), Place.MODEL: _concordance(summary), Place.CAVEATS: _caveats(summary)}
    return tuple(_placed([*(each.findings(summary, tables) for each in TELLERS), own]))


def headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """The first screen starts with what the reader came for, and uses no word of ours."""
    told = [each.headline(summary, tables) for each in TELLERS]
    is_opened = any(each.get(Place.FRAME) or each.get(Place.ASKED) for each in told)
    late = _origin(summary, "Risks are for those still free of the event at {}.")
    own = {Place.FRAME: late if is_opened else [_cohort(summary), *late], Place.MODEL: _ordering(summary, tables)}
    said = _placed([*told, own], opening.places(summary))
    if not opening.is_audit_first(summary):
        return said[:SENTENCES]
    # The worst outlook alone would mislead, so the two stand or fall together.
    kinds = _placed(told, [Place.KINDS])
    if set(kinds) & set(said[AUDIT_SENTENCES:]):
        said = [each for each in said if each not in kinds]
    return said[:AUDIT_SENTENCES]


def _measures(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> str:
    measures = set(tables[Tables.PERFORMANCE]["measure"]) if Tables.PERFORMANCE in tables else set()
    said = {
        "The ICI and E90 are from a calibration curve smoothed by a restricted cubic spline.": "ici" in measures,
        "The sample's size was judged by the criteria of Riley et al. (2019).": "sample_size" in summary,
    }
    return " ".join(sentence for sentence, holds in said.items() if holds)


def _design(summary: ExplainSummary) -> str:
    rows, settings = summary["rows"], summary["settings"]
    if "head" in summary and not rows["train"] and not settings.get("fold_column"):
        return ""
    if not settings["model"] and not rows["train"]:
        folds = summary["folds"]
        return (
            f"For the nets, the rows were divided into {folds} folds. For each, nets were trained and anchor "
            "directions estimated on the other folds; anchors were matched across folds by their projections, and "
            "every row was viewed through the nets that had not seen it. New rows get the mean of the folds' nets."
        )
    if summary.get("is_stacked"):
        return (
            f"Each row was embedded by the one of {summary['folds']} cross-validated models that had not seen it. "
            "Directions were estimated within each fold, those of named groups without the row projected. Clusters "
            "were matched across folds by their members' features and predicted risk, their sizes and their distances, "
            "and never by outcomes. Risks were compared within folds."
        )
    if settings.get("fold_column"):
        return (
            f"Each row was viewed through the one of {summary['folds']} cross-validated models that had not seen it, "
            "whose anchor directions were estimated on the other folds. Anchors were matched across folds by their "
            "projections, which were centred within each fold, and risks were compared within folds."
        )
    if not rows["train"] and not rows["anchor"]:
        return (
            "All were test rows of that model. All gave the anchor directions, which takes no outcomes, and all were "
            "viewed along them; a named group's direction was estimated without the row projected."
        )
    (taught, events), (tested, test_events) = summary["parts"].values()
    had, tested_had = (f" with {count(each, 'event')}" * ("events" in rows) for each in (events, test_events))
    how = (
        "came from a second cohort"
        if settings["test"]
        else "were set apart beforehand"
        if settings["split"]
        else "were drawn at random"
    )
    test = f"{rows['anchor']:,} for estimating anchor directions and {rows['view']:,} for figures and tests along them"
    if not taught:
        return f"All were test rows of that model: {test}."
    uses = "went to the head and any simple models" if "head" in summary else "went to the simple models"
    if not settings["model"]:
        uses = f"developed the model: {rows['train']:,} for training and {rows['validation']:,} for validation"
    return f"Of these, {taught:,}{had} {uses}. The other {tested:,}{tested_had} {how} as test rows: {test}."


def _gaps(tables: Mapping[str, pd.DataFrame]) -> str:
    inputs = tables[Tables.INPUTS]
    if not (gaps := inputs["gaps"].dropna()).any():
        return "No feature had missing values." * (len(gaps) > 0)
    return (
        f"{count(int(gaps.sum()), 'value')} in {count(int((gaps > 0).sum()), 'feature')} were missing. A prediction "
        "fills each with its conditional mean, given the row's other features. The formula's coefficients and "
        "intervals are pooled over imputations that also use the outcome, by Rubin's rules."
    )


def _warnings(notices: Sequence[Notice]) -> str:
    meanings = [Code(code).meaning for code in dict.fromkeys(each.code for each in notices if each.urgency != NOTE)]
    said = "; ".join(meaning[0].lower() + meaning[1:] for meaning in meanings)
    return f"The analysis raised these warnings: {said}." if meanings else ""


def _vectors(notices: Sequence[Notice]) -> str:
    """How vectors were averaged and who had none, which a paper must say."""
    return " ".join(
        each.message.partition(". ")[0].rstrip(".") + "."
        for each in notices
        if each.code in (Code.AVERAGED, Code.NO_VECTOR)
    )


def _model(summary: ExplainSummary, search: pd.DataFrame | None) -> str:
    settings = summary["settings"]
    if "head" in summary:
        return head_methods(summary)
    if search is None:
        which = "each fold's" if settings.get("fold_column") else "a"
        return (
            f"We analysed the {summary['embedding_width']}-dimensional embedding of {which} previously trained model."
        )
    if "fidelity" in summary:
        return (
            f"We analysed a previously trained model through the embedding of {search['explained'].sum()} nets "
            f"taught to imitate its log risk, which they did with an R² of {summary['fidelity']:.3f} on held-out rows."
        )
    folds = summary["folds"]
    in_each = f", {len(search) // folds} in each of {folds} folds," * (folds > 1)
    kind = (
        "classifier"
        if settings["class_column"]
        else {"auto": "Cox", "deepsurv": "DeepSurv", "deephit": "DeepHit"}[str(settings["net"])]
    )
    inputs = "the images" if settings["images"] or settings["image_column"] else count(summary["features"], "feature")
    penalty = f" and a uniformity penalty of weight {settings['uniformity']:g}" if settings["uniformity"] else ""
    layers, width = (f"{search[name].min()} to {search[name].max()}" for name in ("layers", "width"))
    is_auto = kind == "Cox" and inputs != "the images"
    shape = "two convolutions" if inputs == "the images" else f"{layers} layers"
    return (
        f"We trained {len(search)} {kind} nets ({shape}, {width} wide; Adam, with early stopping){in_each} on "
        f"{inputs}, with {'unit-norm' if settings['unit_norm'] else 'ReLU'} embeddings{penalty}, and analysed together "
        f"the {search['explained'].sum() // folds} best on the validation rows{' of each fold' * (folds > 1)}."
        + _HEADS * is_auto
        + " Their log risks were rescaled by rows that they had not learned from." * (kind in ("Cox", "DeepSurv"))
        + " For new rows they were rescaled again, for the spread that averaging loses."
        * (kind in ("Cox", "DeepSurv") and folds > 1)
    )


def _cohort_methods(summary: ExplainSummary) -> Iterator[str]:
    rows, noun, where = summary["rows"], noun_of(summary), summary["settings"].get("where")
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    competing = f" and {count(n, 'competing event')}" if (n := rows.get("competing_events")) else ""
    source = f"The cohort, of the rows where {where}," if where else "The cohort"
    yield f"{source} had {count(rows['total'], noun)}{events}{competing}."
    if lost := rows["without_outcome"]:
        yield f"{count(lost, noun)} had no outcome, and counted in no figure of outcomes."
    if "design" in summary:
        yield from design_sentences(summary["design"])


def _judged(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if (figures := summary["concordance"])["test"] is not None:
        rival = ""
        if "linear" in figures:
            rival = f", against {with_interval(figures['linear'], figures['linear_interval'])} for a linear Cox model"
        yield (
            f"For {judged_name(summary)}, on {count(figures['rows'], noun_of(summary))} that it had not seen, "
            f"{CONCORDANCES[figures['kind'] or '']} was "
            f"{with_interval(figures['test'], figures['test_interval'])}{rival}."
        )
    if outlook_lines(summary, tables):
        share = summary["settings"]["top_share"]
        yield f"The worst and best outlooks are of the {share:.0%} at either end of its held-out risks."


def methods_paragraph(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame], notices: Sequence[Notice]) -> str:
    settings, model = summary["settings"], _model(summary, tables.get(Tables.SEARCH))
    effort = ", at its quick effort, which is for a first look: fewer folds, imputations and repeats"
    used = f"We used anchormap {summary['versions']['anchormap']} with seed {settings['seed']}"
    used += effort * (settings["effort"] == "quick")
    own: Sentences = {
        Place.COHORT: [*_cohort_methods(summary), _design(summary), _gaps(tables), _vectors(notices), model],
        Place.MODEL: _judged(summary, tables),
        Place.CAVEATS: [_measures(summary, tables), _warnings(notices), f"{used}."],
    }
    return " ".join(_placed([own, *(each.methods(summary, tables) for each in TELLERS)]))
