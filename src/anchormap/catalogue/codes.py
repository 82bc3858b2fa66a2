"""Every warning's code, the most serious first. The manual's list is generated from this one."""

from enum import IntEnum, StrEnum
from typing import Self


class Urgency(IntEnum):
    """A leading warning is on a page's first screen, and a note is among the notes on the data. One that withholds
    also leads, and no finding is claimed beside it."""

    WITHHOLDS = 0
    LEADS = 1
    NOTE = 2


WITHHOLDS, LEADS, NOTE = Urgency


class Code(StrEnum):
    urgency: Urgency
    meaning: str

    def __new__(cls, code: str, urgency: Urgency = NOTE, meaning: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.urgency, member.meaning = code, urgency, meaning
        return member

    EVENT_VALUE = "event_value", LEADS, "In older results: a 0/1 column named `cens` was read with 1 as the event"
    NO_SIGNAL = "no_signal", WITHHOLDS, "Held-out outcomes or ratings are predicted no better than by chance"
    LEAK = "leak", WITHHOLDS, "A column seems to give the outcome away"
    LATE_ENTRY = "late_entry", LEADS, "A feature is named like a time of entry"
    TIME_SCALE = "time_scale", LEADS, "Many lines of a history come after the patient's event"
    NO_READINGS = "no_readings", LEADS, "Patients of a later table are absent from its history"
    MISCALIBRATED = "miscalibrated", LEADS, "Predicted risks are far from the observed ones"
    IDLE_UPDATE = "idle_update", LEADS, "An update predicts no better on rows that it didn't see"
    IMBALANCE = "imbalance", LEADS, "The features predict the arm of a treatment"
    UNFAITHFUL = "unfaithful", LEADS, "The nets that imitate your model don't follow it closely"
    NOT_NEW = "not_new", WITHHOLDS, "Rows that were to judge the model had trained it"
    UNLIKE = "unlike", LEADS, "A what-if makes a row unlike any in the data"
    CLUMPING = "clumping", LEADS, "Projections sit at −1 and 1, or the information is in the embedding's length"
    DRIFT = "drift", LEADS, "New rows are far from the fitted ones"
    WITHDRAWN = "withdrawn", LEADS, "Hardly any row reports a measure in the later period"
    SHIFTED = "shifted", LEADS, "A measure shifted for the whole field between the periods"
    SKEWED = "skewed", LEADS, "The long tail of one measure decides the order at an end of the ranking"
    OTHER_SCORE = "other_score", LEADS, "A result of the paper's method is compared by the default score"
    DEGENERATE = "degenerate", LEADS, "The embedding is one column wide, or a single point"
    WITHHELD = "withheld", LEADS, "Rows that would gain by withholding a measure are scored with its earlier value"
    NO_GAIN = "no_gain", NOTE, "The net is not clearly better than a linear Cox model"
    WEAK_HEAD = "weak_head", LEADS, "The head on a frozen embedding predicts no better than chance"
    NO_HEAD = "no_head", NOTE, "The embedding got no head: the outcome is classes, or too few rows could teach it"
    SHARED_LEVELS = "shared_levels", LEADS, "The head was judged on levels of the nuisance that it learned from"
    NO_CLUSTERS = "no_clusters", LEADS, "No number of clusters gives any that differ in survival"
    COMPETING_RISKS = "competing_risks", LEADS, "Some rows ended in another cause"
    SMALL_COHORT = "small_cohort", LEADS, "Few anchor rows give the directions"
    CARELESS = "careless", LEADS, "A rater's choices look random or one-sided, or are too few, and were left out"
    ENOUGH_CARDS = "enough_cards", LEADS, "More cards would hardly change the scores"
    SAMPLING_ERROR = (
        "sampling_error",
        NOTE,
        "Intervals leave out, or can only guess, the noise of measures from few cases",
    )
    FEW_EVENTS = "few_events", NOTE, "There are too few events for the number of candidate parameters"
    HISTORY = "history", NOTE, "Extreme readings were damped, or lines or columns of a history were left out"
    DESIGN = "design", NOTE, "The study's design leaves a figure out"
    TERMS = "terms", NOTE, "Terms, the formula or kinds were screened or left out"
    NEEDS_MODEL = "needs_model", NOTE, "A figure needs your model again"
    BASELINE = "baseline", NOTE, "A baseline hazard was estimated for your model, or its score allows none"
    SHEET = "sheet", NOTE, "A workbook has other sheets than the one read"
    LAYOUT = "layout", NOTE, "Titles, totals or notes around the table were skipped, or a row of units was read"
    SHORT_ROWS = "short_rows", NOTE, "Some rows of a file ended early"
    JOINED = "joined", NOTE, "A column differs between two joined files, so both are kept"
    DICTIONARY = "dictionary", NOTE, "A line or field of the dictionary had no effect"
    LEFT_OUT = "left_out", NOTE, "Columns that can't be learned from were left out"
    MISSING_WORDS = (
        "missing_words",
        NOTE,
        "Words among numbers, or declared codes, were read as gaps, or limits at their bound",
    )
    FAR_VALUES = "far_values", NOTE, "Values lie outside the declared range, or a few set a measure's deviation"
    SPELLINGS = "spellings", NOTE, "Spellings of one category were merged"
    CODES = "codes", NOTE, "Whole numbers may stand for categories"
    GAPS = "gaps", NOTE, "Missing values were filled"
    UNSEEN = "unseen", NOTE, "Rare or new categories were pooled, or count as unknown"
    MISSING_COLUMNS = "missing_columns", NOTE, "A later table is read without some fitted columns"
    NEW_COLUMNS = "new_columns", NOTE, "A later table has columns that the first lacked"
    MISSING_OUTCOME = "missing_outcome", NOTE, "Rows without an outcome were not learned from"
    REPEATED_IDS = "repeated_ids", NOTE, "Some ids have several rows"
    AVERAGED = "averaged", NOTE, "A patient's several vectors or rows were made one"
    NO_VECTOR = (
        "no_vector",
        NOTE,
        "Patients without a vector in the embedding, or files without a patient, were left out",
    )
    UNPAIRED = "unpaired", NOTE, "Patients whom only one of two compared results held out were left out"
    READY = "ready", NOTE, "The model was trained elsewhere"
    EMBEDDING_TIME = "embedding_time", NOTE, "The time at which a CoxTime net's embedding was read"
    DIVERGED = "diverged", NOTE, "Nets whose loss was not finite were dropped"
    CROWDING = "crowding", NOTE, "Unit embeddings crowd into one cap"
    NO_DIRECTION = "no_direction", NOTE, "An anchor has no direction, or none was declared for a measure"
    NOT_MEASURES = "not_measures", NOTE, "Columns look like codes, counts or repeats"
    COVERAGE = "coverage", NOTE, "The cards leave out a kind of row"
    SMALL_CARDS = "small_cards", NOTE, "A small table's cards show fewer than 11 rows"
    BLANK_CARDS = "blank_cards", NOTE, "Cards without a rating were skipped"
    CLASSES = "classes", NOTE, "How classes were put in order"
    DESCRIPTORS = "descriptors", NOTE, "Further columns of ratings were scored"
    REVISED = "revised", NOTE, "A rater's later answers replaced earlier ones"
    DISPUTED = "disputed", NOTE, "The raters dispute some cards"
    DECLARED = "declared", NOTE, "A declared index scores some rows 0, or takes noisy values as reported"
    UNWEIGHTED = "unweighted", NOTE, "The stated weights give some groups nothing, or have no line for them"
    UNKNOWN_IDS = "unknown_ids", NOTE, "Labels whose ids the deck lacks were skipped"
    SAMPLED = "sampled", NOTE, "The score was fitted to a sample of the labels"
    SURVIVAL = "survival", NOTE, "What a score from follow-up means"
    NO_WORKBOOK = "no_workbook", NOTE, "Why there is no audit workbook"
    NO_MEASURES = "no_measures", NOTE, "Rows with no measure have no score"
    FEW_MEASURES = "few_measures", NOTE, "Rows with few measures are flagged"
    MISSING_GROUPS = "missing_groups", NOTE, "Rows that lack a whole group of measures are flagged"
    UNUSUAL_ROWS = "unusual_rows", NOTE, "Rows far from the core are flagged"
    COLLAPSED_MAP = "collapsed_map", NOTE, "The map only repeats the score"
    PIECES = "pieces", NOTE, "The map falls into separate pieces"
