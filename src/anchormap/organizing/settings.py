"""The options of `make_cards`, `more_cards` and `organize`."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, replace
from itertools import pairwise
from math import isfinite
from typing import TYPE_CHECKING

from anchormap import limits
from anchormap.effort import Thoroughness
from anchormap.messages import InputError
from anchormap.options import Settings, argument, flag, option, several
from anchormap.settings import (
    Choosing,
    Joining,
    Names,
    OutcomeColumns,
    Quiet,
    Reading,
    Rereading,
    Running,
    Seeded,
    Source,
    Why,
)

if TYPE_CHECKING:
    from anchormap.organizing.deck import Deck


@dataclass(frozen=True, kw_only=True)
class Describing(Choosing, Joining):
    """Which of a table's columns are no measures, and what its rows are."""

    drop: Names = option((), "Columns that only describe the rows. A name may hold *.", "A,B", repeats=True)
    peers: str | None = option(None, "Peer groups, which the cards cover and rows are ranked and banded within.", "COL")
    noun: str = option("row", "What a row is, such as hospital or college, for the pages to say.", "WORD")


@dataclass(frozen=True, kw_only=True)
class WideTable(Describing):
    table: Source | Sequence[Source] = field(
        kw_only=False, metadata=argument("A frame or a file, or a list of them to join on the id.")
    )
    id: Names = option(
        MISSING, "The id column. With several, each file takes the first that it has.", "COL", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class Dealing(Seeded):
    cards: int = option(32, "How many cards to make, if the table has rows enough.", within=(4, limits.CARDS))
    card_rows: int = option(
        3, "The fewest rows on a card. With fewer than 3, a rater sees rows' own values.", "N", within=(1, 11)
    )


@dataclass(frozen=True, kw_only=True)
class CardsSettings(Quiet, Dealing, WideTable):
    pass


@dataclass(frozen=True, kw_only=True)
class Stating(Reading):
    group_weights: Source | None = option(
        None,
        "A group and a weight column. Exact without ratings, and else a first guess. With a table and nothing else to "
        "go by, groups weigh equally.",
        "FILE",
        python="Also a frame, or a mapping from group to weight.",
    )


@dataclass(frozen=True, kw_only=True)
class Rated(Seeded, Stating):
    deck: "Deck" = field(kw_only=False, metadata=argument("From `make_cards`, `more_cards` or `load`."))
    withdraw: Names = option(
        (), "Take out a rater's stored ratings, by name or as 'Rater 2'.", "RATER", repeats=True, is_recorded=False
    )


@dataclass(frozen=True, kw_only=True)
class MoreCardsSettings(Rated):
    ratings: Source | Sequence[Source] | None = field(
        default=None,
        kw_only=False,
        metadata=argument("Ratings to add to those that the deck stores, in any form that `organize` takes."),
    )
    cards: int = option(16, "How many cards to add.", within=(1, limits.CARDS))


@dataclass(frozen=True, kw_only=True)
class Expert(Rated, OutcomeColumns):
    """What is known of the rows' worth: ratings, labels, or follow-up in columns that the deck was told to drop."""

    ratings: Source | Sequence[Source] | None = field(
        default=None,
        kw_only=False,
        metadata=argument(
            "A frame or file of `card`, `rating` and perhaps `rater`, or of the interview's answers; a list of them; "
            "or a mapping from card to rating. They join those that the deck stores. Ratings are numbers or classes. "
            "Further columns of numbers get a score each. In their place, "
            "`time` and `event` may name columns that the deck was told to drop: the score is then restricted mean "
            "survival."
        ),
    )
    labels: Source | None = option(None, "In place of ratings: ids and a label for some rows.", "FILE")
    vouch: Names = option(
        (), "Measures that seem to leak the outcome, but were known at time zero.", "A,B", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class Learning(Settings):
    method: str = option("auto", "Ours, or the paper's own fill and score.", choices=("auto", "paper"))
    map: bool = option(True, "Draw the map. Without it scores, ranks and bands are the same, and come sooner.")
    gaps: str | None = option(
        None,
        "Pass a gap's weight on to what the row reports, or fill the gap from its other measures. By default, stated "
        "weights alone reweight, and all else fills.",
        choices=("reweight", "fill"),
    )
    scale: str | None = option(
        None,
        "What each measure becomes: its z-score, its place from the worst (0) to the best (1), its percentile rank, "
        "or the value as it is. By default z, or range with goalposts or a geometric mean.",
        choices=("z", "range", "rank", "none"),
    )
    mean: str = option("arithmetic", "How the top level of groups is averaged.", choices=("arithmetic", "geometric"))


@dataclass(frozen=True, kw_only=True)
class Banding(Settings):
    bands: int = option(5, "How many bands of equal size to cut the rated rows into. 1 is the worst.", within=(2, 100))
    cuts: object = option(
        (),
        "In place of `bands`: the least score of each band from the second up.",
        "X,Y,...",
        python="A list of numbers.",
    )
    min_groups: int | None = option(
        None,
        "A row that reports fewer measure groups is not rated. Without any rule, one whose band would be a "
        "guess is not.",
        "N",
        within=(0, limits.MEASURES),
    )
    min_measures: int | None = option(
        None, "A group counts toward the rules only with so many measures.", "N", within=(1, limits.MEASURES)
    )
    require_group: Names = option(
        (), "A row that reports none of these groups is not rated. Repeat it to ask for each.", "A,B", repeats=True
    )

    @property
    def fixed_cuts(self) -> tuple[float, ...]:
        given = self.cuts.split(",") if isinstance(self.cuts, str) else several(self.cuts)
        try:
            cuts = tuple(round(float(each), 9) for each in given)
        except (TypeError, ValueError):
            cuts = (float("nan"),)
        if not all(map(isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)) or len(cuts) >= 100:
            raise InputError(
                f"--cuts is '{','.join(map(str, given))}'. Give rising numbers with decimal points, such as 3.5,5,6.5."
            )
        return cuts


@dataclass(frozen=True, kw_only=True)
class OrganizeSettings(Banding, Thoroughness, Learning, Running, Expert, Describing):
    deck: "Deck | Source" = field(
        kw_only=False,
        metadata=argument(
            "A deck from `make_cards`, `more_cards` or `load`. Or a table, as `make_cards` takes it, with `id`: "
            "then no cards are made."
        ),
    )

    @property
    def table_flags(self) -> list[str]:
        """Those that were given, of the flags that say how a table is read."""
        shared = {each.name for each, _ in Reading.options()}
        given = (each.name for each, _ in Describing.options() if _is_given(vars(self)[each.name], each.default))
        return [flag(name) for name in given if name not in shared]

    def for_table(self) -> tuple[CardsSettings, "OrganizeSettings"]:
        """The options that read the table, and those left for the other files, to which its sheet and its codes for
        a gap don't apply."""
        if self.ratings is not None or several(self.withdraw) or self.method == "paper":
            raise InputError(
                "--ratings, --withdraw and --method paper need cards. Run `cards` on the table, and give `organize` "
                "that folder."
            )
        if not several(self.id):
            raise InputError("Name the table's id column with --id. In Python, open a deck's folder with `load`.")
        if self.weights and not self.time:
            raise InputError("--weights is for the sampling weights of follow-up. For groups, give --group-weights.")
        outcome = filter(None, (self.time, self.event, self.start, self.entry, self.weights, self.strata))
        own = {each.name: vars(self)[each.name] for each, _ in Describing.options()}
        own["drop"] = (*several(self.drop), *outcome)
        rest = replace(self, sheet=None, missing=())
        return CardsSettings(self.deck, seed=self.seed, quiet=self.quiet, **own), rest


def _is_given(value: object, default: object) -> bool:
    return value is not None and not (isinstance(value, str | tuple) and value == default)


@dataclass(frozen=True, kw_only=True)
class AppealSettings(Quiet, Rereading, Why):
    pass
