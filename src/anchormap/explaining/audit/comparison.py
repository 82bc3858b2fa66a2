"""Two results of explain on the same patients: which orders them better, and what each has of the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from anchormap.arrays import Indices, Vector
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import crossed
from anchormap.explaining.anchors.outcomes import POOLED_VARIANCE
from anchormap.explaining.audit.held_out import HeldOut, joined
from anchormap.explaining.audit.likeness import alignment, recovered
from anchormap.explaining.explained import Explained
from anchormap.explaining.formula.evidence import likelihood_ratio
from anchormap.messages import InputError, Notice, count, listing
from anchormap.pages.printing import print_fixed, print_ratio, print_signed
from anchormap.results import Line, Result, RunSummary, run_summary
from anchormap.runtime import Runtime, single_threaded
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, around, as_ratio, named
from anchormap.survival.outcome import Outcome

# An interval from fewer events than this can't be trusted.
LEAST_EVENTS = 10
# A log hazard ratio with a larger error has run off, or the two risks are all but one.
MOST_ERROR = 5.0
CLAIMS = ("leads", "adds")
INHERITED = (Code.SHARED_LEVELS, Code.WEAK_HEAD, Code.DEGENERATE, Code.READY)


class ModelComparisonSummary(RunSummary):
    """`rows` and `events` count the people whom both held out, and `embedded` those whose embeddings both kept."""

    names: list[str]
    noun: str
    rows: int
    events: int
    embedded: int
    nuisance: list[str]
    is_resampled: bool
    withheld: bool
    cka: float | None
    cka_by_chance: float | None


@dataclass(frozen=True, repr=False, eq=False)
class ModelComparison(Result):
    """Two models of the same patients, side by side."""

    summary: ModelComparisonSummary

    @property
    def models(self) -> pd.DataFrame:
        """Each one's concordance, its lead over the other, and what it adds to the other."""
        return self.tables[Tables.COMPARED_MODELS]

    @property
    def shared_anchors(self) -> pd.DataFrame:
        """How much of each anchor the other embedding recovers."""
        return self.tables[Tables.SHARED_ANCHORS]


def _scores(risk: Vector, fold: Indices) -> tuple[Vector, Vector]:
    """Its normal scores and its z-scores, within the folds: each fold's model has its own zero and scale."""
    own = pd.Series(risk).groupby(fold)
    standard = (risk - own.transform("mean")) / own.transform("std").where(own.transform("nunique") > 1)
    return special.ndtri(((own.rank() - 0.5) / own.transform("size")).to_numpy()), standard.fillna(0).to_numpy()


def added(risks: Sequence[Vector], folds: Sequence[Indices], outcome: Outcome, inflation: float) -> Estimate:
    """The hazard ratio for a unit of the first risk's normal scores, given the second. That enters by its ranks and by
    its values, so that the same order on another scale adds nothing."""
    base, more = np.column_stack(_scores(risks[1], folds[1])), _scores(risks[0], folds[0])[0]
    test = likelihood_ratio(base, more[:, None], outcome, inflation)
    error = np.sqrt(test.covariance.item())
    return as_ratio(around(test.beta.item(), error)) if test.p_value < 1 and error < MOST_ERROR else NO_ESTIMATE


def paired_lines(risks: Sequence[Vector], folds: Sequence[Indices], outcome: Outcome, inflation: float) -> list[Line]:
    """A line for each of two risks, on the pairs within the outcome's strata."""
    found, lines = [concordance_statistic(risk, outcome) for risk in risks], []
    for step in (1, -1):
        ours, theirs = found[::step]
        lead = (ours - theirs).inflated(inflation).estimate(outcome)
        ratio = added(risks[::step], folds[::step], outcome, inflation)
        figures = named("concordance", ours.estimate(outcome, 0, 1)) | named("lead", lead)
        lines.append(figures | named("hazard_ratio", ratio) | {"leads": lead[1] > 0, "adds": ratio[1] > 1})
    return lines


def models_table(
    results: Sequence[Explained], held: Sequence[HeldOut], summary: ModelComparisonSummary
) -> pd.DataFrame:
    """Within the nuisance, and then regardless of it. A pair counts only if it is within a fold of each result."""
    risks = [result.rows["log_risk"].to_numpy(float)[own["place"]] for result, own in zip(results, held, strict=True)]
    folds, lines = [own["fold"] for own in held], []
    design, levels = [*folds, *(own["stratum"] for own in held)], [x for own in held for x in own.nuisance.values()]
    inflation = POOLED_VARIANCE if summary["is_resampled"] else 1.0
    for within, columns in {", ".join(summary["nuisance"]): levels, "": []}.items() if np.isfinite(risks).all() else ():
        outcome = held[0].outcome(crossed(*design, *columns))
        if (events := outcome.compared_events) < LEAST_EVENTS:
            raise InputError(
                f"Only {count(events, 'event')} can be compared within both results' folds{' and ' * bool(within)}"
                f"{within}, and it takes {LEAST_EVENTS}. Hold out the same rows in both, or use a coarser --nuisance."
            )
        for name, line in zip(summary["names"], paired_lines(risks, folds, outcome, inflation), strict=True):
            claims = {key: "withheld" if summary["withheld"] else "yes" if line[key] else "unclear" for key in CLAIMS}
            lines.append({"result": name, "within": within} | line | claims)
    return pd.DataFrame(lines, columns=Tables.COMPARED_MODELS.columns)


def embedding_figures(
    results: Sequence[Explained], held: Sequence[HeldOut], names: Sequence[str]
) -> tuple[pd.DataFrame, tuple[float, float]]:
    """The shared anchors and the alignment, of rows whose embeddings both kept."""
    axes, embeddings = [own["axes"] for own in held], [own.embedding[own["embedded"]] for own in held]
    group, tables = crossed(*axes, *(levels for own in held for levels in own.nuisance.values())), []
    for ours, theirs in ((0, 1), (1, 0)):
        anchors = results[ours].anchors[["anchor", "description", "verdict"]]
        # A row at the centre has no angle.
        projections = np.nan_to_num(results[ours].rows[list(anchors["anchor"])].to_numpy(float)[held[ours]["place"]])
        other, own = (recovered(embeddings[at], projections, group, axes[at]) for at in (theirs, ours))
        tables.append(anchors.assign(result=names[ours], recovered=other, by_itself=own))
    table = pd.concat(tables, ignore_index=True)[Tables.SHARED_ANCHORS.columns]
    return table, alignment(embeddings[0], embeddings[1], group, crossed(*axes))


def _interval(line: Line, name: str) -> str:
    value, low, high = (print_signed(line[name + end], 3) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})"


def _model_findings(models: pd.DataFrame, among: str, *, is_withheld: bool) -> list[str]:
    if models.empty:
        return ["One result has no predicted risk, so only the embeddings are compared."]
    ahead, behind = sorted(models.head(2).to_dict("records"), key=lambda line: -line["lead"])
    first, second = f"'{ahead['result']}'", f"'{behind['result']}'"
    figures = (
        f"{among}, {first} has a concordance of {ahead['concordance']:.3f} and {second} {behind['concordance']:.3f}, "
        f"a difference of {_interval(ahead, 'lead')}."
    )
    if is_withheld:
        return [f"Neither is said to be better, since a result's findings are withheld. {figures}"]
    order = f"{first} orders them better" if ahead["leads"] == "yes" else "Neither clearly orders them better"
    findings = [f"{figures} {order}."]
    for line, ours, theirs in ((ahead, first, second), (behind, second, first)):
        ratio = f": given {theirs}, its hazard ratio is {print_ratio(line)} for one standard deviation"
        verb = "adds" if line["adds"] == "yes" else "is not shown to add"
        findings.append(f"{ours} {verb} to {theirs}{ratio * bool(np.isfinite(line['hazard_ratio']))}.")
    return findings


def _embedding_findings(shared: pd.DataFrame, summary: ModelComparisonSummary, within: str) -> list[str]:
    cka, chance, people = summary["cka"], summary["cka_by_chance"], count(summary["embedded"], summary["noun"])
    if cka is None or chance is None:
        return [f"The embeddings of {people} are too few, or vary too little{within}, to be compared."]
    findings = [
        f"The embeddings are {'more' if cka > chance else 'no more'} alike than chance{within}: their alignment (CKA) "
        f"in {people} is {print_fixed(cka, 3)}, where 1 is the same and chance gives up to {print_fixed(chance, 3)}."
    ]
    for ours, theirs in (summary["names"], summary["names"][::-1]):
        if len(shares := shared["recovered"][shared["result"] == ours].dropna()):
            span = " to ".join(dict.fromkeys(f"{each:.0%}" for each in (shares.min(), shares.max())))
            anchors = count(len(shares), "anchor")
            findings.append(f"'{theirs}' recovers {span} of the variance along the {anchors} of '{ours}'.")
    return findings


def _notices(results: Sequence[Explained], held: Sequence[HeldOut], summary: ModelComparisonSummary) -> list[Notice]:
    notices = []
    for name, result, own in zip(summary["names"], results, held, strict=True):
        inherited = [*result.withholding, *(each for each in result.warnings if each.code in INHERITED)]
        notices += [Notice(each.code, f"In '{name}': {each.message}") for each in inherited]
        if others := own.rows["id"].nunique() - summary["rows"]:
            message = f"Left out: {count(others, summary['noun'])} whom only '{name}' held out."
            notices.append(Notice(Code.UNPAIRED, message))
        if summary["nuisance"] and not own.nuisance:
            message = (
                f"'{name}' was run without --nuisance. If its model learned from the same levels of "
                f"{listing(summary['nuisance'])} that it is judged on, its concordance within them is too low."
            )
            notices.append(Notice(Code.SHARED_LEVELS, message))
    return notices


def _held_out(result: object, name: str) -> HeldOut:
    if not isinstance(result, Explained):
        raise InputError(f"`compare` takes two results of `explain`, and '{name}' is a {type(result).__name__}.")
    if "time_label" not in result.summary:
        raise InputError(f"`compare` judges survival, and '{name}' predicts classes.")
    if result.held_out is None:
        raise InputError(
            f"'{name}' lacks its held-out rows. They are in private-patient-rows/, beside `model/`, unless it is from "
            "release 0.3 or earlier. Restore that folder, or run `explain` again."
        )
    return result.held_out


def compare(first: Explained, second: Explained, *, names: Sequence[str] = ("first", "second")) -> ModelComparison:
    """Set two results of `explain` against each other, on the patients whom both held out.

    Rows are joined by id, and compared within the levels of either result's `nuisance`. `names` are what the tables and
    sentences call the two.

    Raises:
        InputError: If the results share no patients, or differ in their outcomes.
    """
    if isinstance(names, str) or len(names) != 2 or str(names[0]) == str(names[1]):
        raise InputError(f"`names` must be two different names, not {names!r}.")
    results, called, runtime = (first, second), (str(names[0]), str(names[1])), Runtime()
    whole = (_held_out(first, called[0]), _held_out(second, called[1]))
    with runtime.stage("compare"), single_threaded():
        held = joined(*whole, called)
        embedded = np.flatnonzero((held[0]["embedded"] >= 0) & (held[1]["embedded"] >= 0))
        shared, (cka, chance) = embedding_figures(results, [own.take(embedded) for own in held], called)
        outcome = held[0].outcome(held[0]["stratum"])
        summary: ModelComparisonSummary = {
            **run_summary("compare", {}, runtime),
            "names": list(called),
            "noun": first.noun,
            "rows": outcome.people,
            "events": outcome.events,
            "embedded": len(embedded),
            "nuisance": list(held[0].nuisance | held[1].nuisance),
            "is_resampled": any(result.summary["folds"] > 1 for result in results),
            "withheld": any(result.summary["withheld"] for result in results),
            "cka": None if np.isnan(cka) else cka,
            "cka_by_chance": None if np.isnan(cka) else chance,
        }
        models = models_table(results, held, summary)
    within = f" within levels of {listing(summary['nuisance'])}" if summary["nuisance"] else ""
    among = (
        f"Among {count(outcome.people, first.noun)} with {count(outcome.events, 'event')}{',' * bool(within)}{within}"
    )
    findings = _model_findings(models, among, is_withheld=summary["withheld"])
    findings += _embedding_findings(shared, summary, within)
    tables: dict[str, pd.DataFrame] = {Tables.COMPARED_MODELS: models, Tables.SHARED_ANCHORS: shared}
    return ModelComparison(tuple(findings), tuple(_notices(results, whole, summary)), summary, tables)
