"""The first sheet of the audit workbook."""

from collections.abc import Iterator

from anchormap.ratings.preparation import CLIP
from anchormap.ratings.scorer import Scorer

_GAPS = {
    "fill": (
        (
            "Suggested",
            "What a row's other measures suggest for each: a sum by the gains, divided by 1 plus a sum by the damping.",
        ),
        (
            "Fill",
            "Those gains and that damping, fitted to predict reported values. A measure without weight "
            "suggests nothing.",
        ),
        ("Used", "Trust times the z-score, and for the rest the suggestion, held within the range that was reported."),
    ),
    "reweight": (
        (
            "Groups",
            "The weighted mean of the z-scores that a row reports of each group, and the weighted mean of "
            "those groups.",
        ),
        ("Used", "Trust times the z-score. A gap takes its group's mean, and a missing group the mean of the others."),
    ),
}


def guide(scorer: Scorer, nouns: str, held: int, rows: int, *, is_noisy: bool) -> Iterator[tuple[str, str]]:
    yield (
        "This file",
        f"rebuilds the score and band of {held:,} {nouns}. If its cells look empty, enable editing so that "
        "they calculate.",
    )
    if held < rows:
        yield (
            "",
            f"The table has {rows:,}, too many for a spreadsheet. To check another, paste its values over a "
            "line of Reported.",
        )
    yield "", "Every sheet has a row on the same line, and a measure in the same column. Work on a copy."
    yield (
        "An appeal",
        "Type the id on the sheet Appeal, which then shows what each measure adds and how far off the next band is.",
    )
    yield (
        "A correction",
        "Change the value, or fill the gap, on the sheet Reported. The score and band follow, against the "
        "published cuts.",
    )
    yield "Other weights", "Change them on the sheet Weights. The cuts stay as published, so compare ranks or scores."
    yield "", ""
    yield "Reported", "The values as they were read. A gap is empty."
    yield (
        "Standard",
        f"Z-scores: the distance from the mean in standard deviations, at most {CLIP:g}, and turned so that "
        "higher is better.",
    )
    if is_noisy and scorer.shrinks_first:
        yield "", "For a noisy value, that bound is on the z-score times its trust."
    if is_noisy:
        yield (
            "Noise",
            "The sampling variance of each z-score, from its cases or standard error. Empty means none is known.",
        )
    yield "Trust", "0 for a gap and 1 for an exact value. A value from few cases lies between, and so counts for less."
    yield from _GAPS[scorer.gaps.name]
    yield (
        "Scores",
        "The start, plus each used value times its weight. Any weakest group and veto have their own columns.",
    )
    yield "", "A score near an end of a rating scale bends to stay on it. Its band is the last whose cut it reaches."
    yield (
        "",
        "Probabilities, intervals and 'too much doubt' come from random draws, so they are copied here and "
        "don't recalculate.",
    )
    yield "Weights", "Each group's weight, the reporting rules, the cuts and any veto."
    yield (
        "Measures",
        "Each measure's mean, standard deviation, direction and weight, under the names that the formulas use.",
    )
