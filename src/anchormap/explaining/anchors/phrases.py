"""The phrases of a free text that mark each anchor's two ends, and what is said of them.

A long text has more of every phrase, and a hospital has its template. So a patient is only ever compared with others
of the same nuisance levels whose texts are about as long.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.stage import Anchored
from anchormap.explaining.anchors.views import NO_NAME
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.findings import Place, Told, anchor_title
from anchormap.explaining.study import Found
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.files.table import is_text
from anchormap.messages import FEW_ROWS, InputError, count, listing, plural
from anchormap.options import several
from anchormap.people import one_row_each
from anchormap.survival.estimates import LEVEL

# Twice a table's threshold: a patient's name may stand in relatives' notes too.
LEAST_PEOPLE = 2 * FEW_ROWS
# Enough for "no evidence of vascular invasion". From a clause's start, where a denial often stands, a line's worth.
MOST_WORDS, MOST_OPENING = 5, 12
# Comparing within blocks of ten costs a tenth of the information.
BLOCK = 10
# A smaller end could show, with FEW_ROWS people, only the phrases that most of it has.
LEAST_END = 25
# As many as a reader takes in at each end.
MOST_SHOWN = 6
# Some 3,500 pathology reports. More would cost gigabytes, and add only phrases too faint to describe an anchor.
MOST_CHARACTERS = 10_000_000

# No phrase runs across a clause's end, a date, or four digits in a row (a year, a record's number). A colon or a line's
# end is only a space: "necrosis: absent" is one phrase, and scanned reports are wrapped anywhere.
_NUMBERED = r"(?<![\w./-])(?=[\w./-]{0,30}?(?:\d{4}|\d[./-]\d+[./-]\d))[\w./-]+|\(\d{3}\)"
_BREAK = re.compile(_NUMBERED + r"|\d{4,}|(?<!\d)[.,]|[.,](?!\d)|[;!?()\[\]|•،؛؟।。，]")
# Not \w, which would cut the words of Indian scripts at each vowel sign.
_WORD = re.compile(r"[^\s:\"“”„«»*_=#–—-]+(?:-[^\s:\"“”„«»*_=#–—-]+)*-?")


def read_texts(cohort: Cohort, name: str | None) -> Array | None:
    """Each row's text, which is empty for a gap."""
    if name is None:
        return None
    table = cohort.table
    name = table.find(name, "--text")
    if not is_text(table.columns[name]):
        raise InputError(f"Column '{name}' (--text) holds no text. Name a column of notes or reports.")
    gaps = {None, *table.codes(name)}
    texts = np.array(["" if each in gaps else each for each in table.text(name)], object)
    if (people := cohort.people(texts != "")) < 2 * LEAST_PEOPLE:
        raise InputError(
            f"Column '{name}' (--text) has a text for {count(people, 'id')}, and needs {2 * LEAST_PEOPLE}. Omit --text."
        )
    return texts


def phrases_of(text: str) -> Iterator[str]:
    """Each short run of words in a clause, and its longer openings. There are no stop words: "no" would be one."""
    for clause in _BREAK.split(text.lower()):
        words = _WORD.findall(clause)
        for size in range(1, min(MOST_WORDS, len(words)) + 1):
            yield from map(" ".join, zip(*(words[at:] for at in range(size)), strict=False))
        yield from (" ".join(words[:size]) for size in range(MOST_WORDS + 1, min(MOST_OPENING, len(words)) + 1))


@dataclass(frozen=True)
class Corpus:
    """Who `has` each of the `phrases`, as sparse (people, phrases); and each person's `length` and `block`."""

    phrases: Array
    has: "scipy.sparse.csc_array"
    length: Vector
    block: Indices

    def trend(self, projection: Vector) -> Vector:
        """Each phrase's z in a stratified rank-sum test (van Elteren 1960), with the variance of permuting in blocks.

        Ranks have no tails, so the normal approximation errs on the safe side for a rare phrase. Lengths still differ
        in a block, and a phrase's chance may be flat in length or proportional to it: the weaker z of the two counts.
        """
        sizes = np.bincount(self.block)
        score = pd.Series(projection).groupby(self.block).rank().to_numpy() / (sizes[self.block] + 1) - 0.5
        having = scipy.sparse.csr_array((np.ones(len(score)), (self.block, np.arange(len(score))))) @ self.has
        spread = np.bincount(self.block, score**2) / np.maximum(sizes - 1, 1)
        variance = spread @ having - (spread / sizes) @ having.power(2)
        flat = score @ self.has
        by_length = (np.bincount(self.block, score * self.length) / np.bincount(self.block, self.length)) @ having
        weaker = np.median([flat, flat - by_length, np.zeros(len(flat))], axis=0)
        return np.where(variance > 1e-9, weaker / np.sqrt(np.maximum(variance, 1e-9)), 0)

    def distinct(self, candidates: Indices) -> Iterator[int]:
        """One form of each phrase, from the strongest of the `candidates` down.

        A phrase gives way to a longer one that most of its people have, or "no necrosis" would be shown as "necrosis".
        The one that reaches furthest back is taken, as most languages deny a thing before they name it.
        """
        spaced, has = [f" {each} " for each in self.phrases[candidates]], self.has[:, candidates]
        people, left = has.sum(axis=0), np.ones(len(candidates), bool)
        while left.any():
            first = int(left.argmax())
            shared = has[:, [first]].toarray()[:, 0] @ has
            forms = np.flatnonzero(left & (shared > people[first] / 2) & [spaced[first] in each for each in spaced])
            longest = max(forms, key=lambda at: (spaced[at].index(spaced[first]), len(spaced[at])))
            yield int(candidates[longest])
            words = set(spaced[longest].split())
            is_akin = np.array([not words.isdisjoint(each.split()) for each in spaced])
            # Further along one sentence of a template, the words are others and the people are the same.
            is_same = shared > 0.8 * np.maximum(people, people[first])
            left &= ~(is_same | (is_akin & (shared > np.minimum(people, people[first]) / 2)))


def make_corpus(texts: Array, level: Indices) -> Corpus | None:
    """From one text for each person, and their level of the nuisance. None if no phrase is common enough."""
    from sklearn.feature_extraction.text import CountVectorizer  # Slow to import, and most runs have no text.

    vectoriser = CountVectorizer(analyzer=phrases_of, binary=True, min_df=LEAST_PEOPLE, dtype=np.float32)
    try:
        has = scipy.sparse.csc_array(vectoriser.fit_transform(texts))
    except ValueError:  # Its only way to say that no phrase is left.
        return None
    length = np.array([len(each.split()) or 1 for each in texts])
    # Matched exactly, a phrase would hide behind the length that it adds itself. So lengths are blurred by up to twice.
    blurred = pd.Series((length + MOST_OPENING) * np.random.default_rng(0).uniform(1, 2, len(texts)))
    size = blurred.groupby(level).transform("size")
    part = (blurred.groupby(level).rank(method="first") - 1) * np.maximum(size // BLOCK, 1) // size
    return Corpus(vectoriser.get_feature_names_out(), has, length, blurred.groupby([level, part]).ngroup().to_numpy())


def phrase_table(texts: Array, level: Indices, names: Sequence[str], projections: Matrix, share: float) -> pd.DataFrame:
    """The arguments have a row for each person. An end is the `share` of them that lies furthest one way."""
    lines = []
    if len(names) and (corpus := make_corpus(texts, level)):
        z = np.array([corpus.trend(each) for each in projections.T])
        p_values = 2 * scipy.stats.norm.sf(np.abs(z))
        q_values = scipy.stats.false_discovery_control(p_values, axis=None, method="by").reshape(z.shape)
        size, usual = (
            max(round(share * len(texts)), min(LEAST_END, len(texts) // 2)),
            corpus.has.sum(axis=0) / len(texts),
        )
        for at, name in enumerate(names):
            for end, side in (("high", 1), ("low", -1)):
                is_end = (along := side * projections[:, at]) >= np.sort(along)[-size]
                rows, people = (is_end @ corpus.has).astype(int), int(is_end.sum())
                # A trend in the middle doesn't mark an end, which must be a standard error above everybody.
                is_marked = (rows >= FEW_ROWS) & (rows / people > usual + np.sqrt(usual * (1 - usual) / people))
                found = (q_values[at] <= LEVEL) & (side * z[at] > 0) & is_marked
                order = np.argsort(-side * z[at].round(9), kind="stable")
                for each in islice(corpus.distinct(order[found[order]]), MOST_SHOWN):
                    lines.append((name, corpus.phrases[each], end, rows[each], q_values[at, each], people, usual[each]))
    types = dict(zip(Tables.ANCHOR_PHRASES.columns, (object, object, object, int, float, int, float), strict=True))
    return pd.DataFrame(lines, columns=list(types)).astype(types)


def _described(anchors: pd.DataFrame, phrases: pd.DataFrame) -> pd.DataFrame:
    """An anchor that no feature names takes its high end's leading phrase, if most there have it, most of all don't,
    and it is free."""
    unnamed, names = set(anchors["anchor"][anchors["description"].isin(["", NO_NAME])]), dict[str, str]()
    leading = phrases.drop_duplicates("anchor")
    for line in leading.query("end == 'high' and rows > end_rows / 2 and cohort_share <= 0.5").itertuples():
        if line.anchor in unnamed and (name := f"text with “{line.phrase}”") not in names.values():
            names[line.anchor] = name
    return anchors.assign(
        description=[names.get(*pair) for pair in zip(anchors["anchor"], anchors["description"], strict=True)]
    )


def with_phrases(anchored: Anchored, cohort: Cohort, texts: Array, seed: int) -> Anchored:
    """From one view row of each person who has a text, or of a random sample of them."""
    ranked, rows = anchored.ranked, anchored.views.rows
    rows = one_row_each(rows[(texts[rows] != "") & ~np.isnan(ranked.projections[rows]).any(axis=1)], cohort.person)
    rows = np.random.default_rng(seed).permutation(rows)
    rows = rows[np.cumsum([len(each) for each in texts[rows]]) <= MOST_CHARACTERS]
    levels = np.column_stack([np.zeros(len(rows)), *(each.values[rows] for each in cohort.nuisance)])
    level = np.unique(levels, axis=0, return_inverse=True)[1].ravel()
    table = phrase_table(texts[rows], level, ranked.names, ranked.projections[rows], anchored.views.top_share)
    found = anchored.found | Found({Tables.ANCHOR_PHRASES: table}, summary={"texts": len(rows)})
    return replace(anchored, table=_described(anchored.table, table), found=found)


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if Tables.ANCHOR_PHRASES not in tables or summary["withheld"]:
        return
    phrases, nuisance = tables[Tables.ANCHOR_PHRASES], several(summary["settings"]["nuisance"])
    supported = tables[Tables.ANCHORS].query("verdict == 'supported'")
    marked = supported[supported["anchor"].isin(phrases["anchor"])].to_dict("records")
    within = f", within each level of {listing(nuisance)}" if nuisance else ""
    if supported.empty:
        return
    if not marked:
        yield f"In {count(summary['texts'], 'text')}, no phrase goes with a supported anchor beyond chance{within}."
        return
    own = phrases[phrases["anchor"] == marked[0]["anchor"]]
    ends = [
        f"{listing(map('“{}”'.format, each[:3]), quote=False)} in those {'most' if end == 'high' else 'least'} like it"
        for end, each in own.groupby("end")["phrase"]
    ]
    title = anchor_title(marked[0], is_own=True)
    caution = "" if nuisance else " A hospital's template can do that too: --nuisance allows for it."
    yield f"Along '{title}'{within}, the texts more often have {'; and '.join(ends)}.{caution}"


def _methods(summary: ExplainSummary) -> Iterator[str]:
    if "texts" in summary:
        nuisance, noun = several(summary["settings"]["nuisance"]), noun_of(summary)
        strata = f"{listing(nuisance)} and length" if nuisance else "length"
        yield (
            f"In one text from each of {count(summary['texts'], noun)}, every phrase of up to {MOST_WORDS} words "
            f"({MOST_OPENING} from a clause's start) that at least {LEAST_PEOPLE} {plural(noun)} had was tested "
            f"along each anchor (rank-sum test, stratified by {strata}; Benjamini-Yekutieli q ≤ {LEVEL} over all "
            "phrases and anchors)."
        )


TOLD = Told(
    findings=lambda summary, tables: {Place.KINDS: _findings(summary, tables)},
    headline=lambda summary, tables: {},
    methods=lambda summary, tables: {Place.KINDS: _methods(summary)},
)
