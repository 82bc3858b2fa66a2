"""Every table of a result, with the columns that it may have. The manual's lists are generated from this one."""

from enum import Flag, StrEnum, auto
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import pandas as pd


class Workflow(Flag):
    EXPLAIN = auto()
    ORGANIZE = auto()


EXPLAIN, ORGANIZE = Workflow
BOTH = EXPLAIN | ORGANIZE
MORE = "*"
"""Among a table's columns: those that are named after the user's own, or numbered."""
_TALLY = (
    "events events_by_time time predicted_risk observed_risk observed_risk_low observed_risk_high predicted observed "
    "observed_low observed_high brier"
)
_PIECES = (
    "term piece coefficient hazard_ratio hazard_ratio_low hazard_ratio_high feature level low high base fill "
    "other other_level other_low other_high other_base other_fill log other_log step"
)


class Tables(StrEnum):
    workflow: Workflow
    columns: list[str]
    meaning: str

    def __new__(cls, name: str, workflow: Workflow = BOTH, columns: str = "", meaning: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_, member.workflow, member.columns, member.meaning = name, workflow, columns.split(), meaning
        return member

    def arranged(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """The table with its columns in this catalogue's order."""
        return table[sorted(table.columns, key=self.columns.index)]

    ANCHORS = (
        "anchors",
        EXPLAIN,
        "anchor kind description rows length length_p median_survival observed_median_survival commonest_class "
        "class_share verdict hazard_ratio hazard_ratio_low hazard_ratio_high trend_p resampled second_ensemble "
        "same_as opposite_of finding doubt observed_median_survival_low observed_median_survival_high top_rows risk "
        "risk_low risk_high members_share own_rows own_hazard_ratio own_hazard_ratio_low own_hazard_ratio_high own_p "
        "own_median_survival own_median_survival_low own_median_survival_high own_risk own_risk_low own_risk_high "
        "own_commonest_class own_class_share risk_share early_hazard_ratio early_hazard_ratio_low "
        "early_hazard_ratio_high late_hazard_ratio late_hazard_ratio_low late_hazard_ratio_high "
        "nuisance_share beyond_p",
        "Each anchor, with its verdict. `rows` counts its anchor rows. `own_` figures are a named group's members', "
        "in all rows; other medians and risks are the `top_rows`'. `hazard_ratio` is per standard deviation, "
        "within any nuisance. `beyond_p` tests its trend given the features",
    )
    ROWS = (
        "rows",
        EXPLAIN,
        "id split *",
        "Each row's projection, under each anchor's name, with its `fold` and the net's held-out `log_risk`. "
        "`apply` has no fold, and gives the `log_risk` of the model in use, each `risk_T` and `notes`",
    )
    OUTCOMES = (
        "outcomes",
        EXPLAIN,
        "anchor bin time class predicted observed n_at_risk cumulative_incidence",
        "Survival, or classes, by bin",
    )
    CALIBRATION = (
        "calibration",
        EXPLAIN,
        f"group rows {_TALLY} landmark",
        "Test rows in groups by their prediction. The columns without `_risk` in their names hold survival",
    )
    SHUFFLED_INPUTS = (
        "shuffled_inputs",
        EXPLAIN,
        "input concordance shuffled lost lost_low lost_high",
        "For a net with several inputs: Harrell's concordance, and what is left and `lost` when one is shuffled",
    )
    SHORTCUTS = (
        "shortcuts",
        EXPLAIN,
        "column role levels concordance concordance_low concordance_high within within_low within_high alone alone_low "
        "alone_high lost lost_low lost_high verdict leans erased erased_low erased_high erased_copy erased_copy_low "
        "erased_copy_high swapped swapped_low swapped_high offered",
        "For each nuisance and categorical feature: the held-out concordance overall, `within` its levels, and of the "
        "column `alone`. A nuisance is also `erased`, and `swapped` is a head that can learn nothing but its levels",
    )
    SUBGROUPS = (
        "subgroups",
        EXPLAIN,
        "column level rows events concordance concordance_low concordance_high",
        "The held-out concordance in `all` rows, and in each level that has 10 events",
    )
    MODELS = (
        "models",
        EXPLAIN,
        "model concordance concordance_low concordance_high brier net_gain net_gain_low net_gain_high over_linear "
        "over_linear_low over_linear_high",
        "Each model on the same test rows. A history adds formulas of the `table` alone and of the `last_values`",
    )
    TERMS = (
        "terms",
        EXPLAIN,
        "term kind feature other description sign p_value verdict planned in_formula",
        "Each `curve`, `interaction` and `time` term. `sign` is 1 if the slope grows, and `p_value` is adjusted",
    )
    EFFECTS = (
        "effects",
        EXPLAIN,
        "model feature value hazard_ratio risk hazard_ratio_low hazard_ratio_high term context",
        "The typical row as one feature changes, by each model and each supported term",
    )
    HAZARD_RATIOS = (
        "hazard_ratios",
        EXPLAIN,
        "model feature label form value against period given hazard_ratio hazard_ratio_low hazard_ratio_high",
        "Each number's upper quartile against its lower, and each level against the commonest, by the formula and the "
        "linear model",
    )
    FORMULA = ("formula", EXPLAIN, _PIECES, "The formula, a line for each coefficient")
    LINEAR_COX = ("linear_cox", EXPLAIN, _PIECES, "The linear model, in the same form")
    FORMULA_BASELINE = ("formula_baseline", EXPLAIN, "stratum time cumulative_hazard", "The formula's baseline")
    TREATMENT = (
        "treatment",
        EXPLAIN,
        "subgroup feature arm against rows events hazard_ratio hazard_ratio_low hazard_ratio_high risk_difference "
        "risk_difference_low risk_difference_high interaction_p verdict adjusted_hazard_ratio "
        "adjusted_hazard_ratio_low adjusted_hazard_ratio_high planned risk risk_low risk_high control_risk "
        "control_risk_low control_risk_high",
        "Each arm's effect in all rows, then in subgroups of the confirming rows. A ratio of 0 or `inf` has one bound",
    )
    ARM_CURVES = ("arm_curves", EXPLAIN, "arm time risk risk_low risk_high n_at_risk", "Each arm's observed risk")
    ADDED_VALUE = (
        "added_value",
        EXPLAIN,
        "measure horizon without with gain gain_low gain_high p_value threshold",
        "The features without and with the model's risk, within the nuisance; or, from `--added`, the markers",
    )
    PROBES = (
        "probes",
        EXPLAIN,
        "column role rows encoded encoded_share encoded_share_low encoded_share_high encoded_p used used_share "
        "used_share_low used_share_high used_p prognostic prognostic_share prognostic_share_low prognostic_share_high "
        "prognostic_p",
        "Whether each column is `encoded`, `used` and `prognostic`: `yes`, `no` or `unclear`. P-values are adjusted",
    )
    KINDS = (
        "kinds",
        EXPLAIN,
        "band description rows predicted risk risk_low risk_high agreement",
        "Kinds of row at about the same predicted risk",
    )
    ANCHOR_WORDS = (
        "anchor_words",
        EXPLAIN,
        "anchor word meaning rows top_rows cohort_share",
        "Each word of a description, with how many of the top rows fit it, and what share of all rows",
    )
    ANCHOR_PHRASES = (
        "anchor_phrases",
        EXPLAIN,
        "anchor phrase end rows q_value end_rows cohort_share",
        "From `--text`: the phrases of each anchor's `high` and `low` end, the strongest first. `rows` of the "
        "`end_rows` people there have the phrase, and `cohort_share` of all whose text was read",
    )
    ANCHOR_CURVES = (
        "anchor_curves",
        EXPLAIN,
        "anchor time risk risk_low risk_high n_at_risk",
        "The observed risk of a group's members, or else of the top rows",
    )
    COHORT_CURVE = ("cohort_curve", EXPLAIN, "time risk", "The observed risk of all rows with an outcome")
    OUTLOOKS = (
        "outlooks",
        EXPLAIN,
        "outlook description rows time risk risk_low risk_high n_at_risk",
        "The observed risk of `all` view rows, and of the tenths to which the judged model, without having seen them, "
        "gave the `worst` and the `best` outlook",
    )
    PERFORMANCE = (
        "performance",
        EXPLAIN,
        "measure horizon value low high landmark",
        "[Each measure](methods.md#measures), on unseen rows. With a history it is given at each `landmark`, which is "
        "empty for several together",
    )
    CALIBRATION_CURVE = (
        "calibration_curve",
        EXPLAIN,
        "horizon predicted observed observed_low observed_high landmark",
        "The smoothed observed risk, at each horizon with 15 events",
    )
    UPDATE = (
        "update",
        EXPLAIN,
        "measure horizon before before_low before_high after after_low after_high gain gain_low gain_high",
        "From `validate --update`: the measures of risks, on rows that the update didn't see. A gain above 0 is good",
    )
    UPDATE_RISKS = (
        "update_risks",
        EXPLAIN,
        "stratum rows events own_baseline horizon risk_before risk_after",
        "Each stratum's mean predicted risk, before and after an update",
    )
    UPDATE_CURVE = (
        "update_curve",
        EXPLAIN,
        "horizon predicted observed observed_low observed_high",
        "The `calibration_curve` after an update, on rows that it didn't see",
    )
    DECISION_CURVE = (
        "decision_curve",
        EXPLAIN,
        "horizon threshold net_benefit treat_all landmark",
        "Net benefit, on test rows",
    )
    CHARACTERISTICS = (
        "characteristics",
        EXPLAIN,
        "feature level group rows gaps count share mean sd quartile_1 median quartile_3",
        "A paper's Table 1: up to 200 features by split or cohort, without weights",
    )
    ANCHORS_ELSEWHERE = (
        "anchors_elsewhere",
        EXPLAIN,
        "anchor description verdict top_rows top_share likeness hazard_ratio hazard_ratio_low hazard_ratio_high "
        "trend_p hazard_ratio_before period",
        "From `validate`: whether each anchor holds, in `all` follow-up or only `early` or `late`",
    )
    COMPARED_MODELS = (
        "compared_models",
        EXPLAIN,
        "result within concordance concordance_low concordance_high lead lead_low lead_high leads hazard_ratio "
        "hazard_ratio_low hazard_ratio_high adds",
        "From `compare`: each result on the same pairs, `within` any nuisance and then regardless of it. `lead` is "
        "over the other, and `hazard_ratio` is per standard deviation, given the other",
    )
    SHARED_ANCHORS = (
        "shared_anchors",
        EXPLAIN,
        "anchor result description verdict recovered by_itself",
        "From `compare`: the share of each anchor's variance, within any nuisance, that the other embedding predicts, "
        "and that its own does",
    )
    ATTRIBUTIONS = (
        "attributions",
        BOTH,
        "id feature value contribution",
        "From `why`: a row's lines start with `(base)`, and add up to its `log_risk` or `score`",
    )
    RISK_ATTRIBUTIONS = (
        "risk_attributions",
        EXPLAIN,
        "id feature time contribution",
        "From `why`: contributions to the risk by each time",
    )
    ROW_CURVES = (
        "row_curves",
        EXPLAIN,
        "id time risk what_if cohort",
        "From `why`: a row's predicted risk, and the cohort's observed",
    )
    POSITIONS = (
        "positions",
        EXPLAIN,
        "id anchor description projection percentile",
        "From `why`: a row's place among the view rows",
    )
    COURSES = (
        "courses",
        EXPLAIN,
        "anchor measure name level place time patients value low high",
        "With a history: an anchor's leading measures over time, in three fifths of the patients along it. `value` is "
        "their latest values' median between the quartiles or, without those, their mean or share of a `level`",
    )
    LANDMARK_CURVES = ("landmark_curves", EXPLAIN, "landmark time risk", "The observed risk from each landmark on")
    MEASUREMENTS = ("measurements", EXPLAIN, "id measure time value level", "From `why`: the readings that count")
    LANDMARK_RISKS = (
        "landmark_risks",
        EXPLAIN,
        "id landmark log_risk risk",
        "From `why`: a patient at each landmark, with their risk within the main horizon",
    )
    MOVES = (
        "moves",
        EXPLAIN,
        "id landmark feature change before after",
        "From `why`: what each measure has added to the log risk since the landmark before, and its last values",
    )
    PEER_VALUES = (
        "peer_values",
        ORGANIZE,
        "id feature group unit direction value fill peers quartile_1 median quartile_3 carried normalised",
        "From `why`: a row's value of each measure, or what was filled in or `carried` forward, beside its peers'",
    )
    IMPROVEMENTS = (
        "improvements",
        ORGANIZE,
        "id feature value target score peer_percentile",
        "From `why`: the fewest realistic changes that reach the next band, with the score after each",
    )
    WHAT_IF = ("what_if", BOTH, "id *", "From `why --set`: what `apply` gives for the changed rows")
    CLUSTERS = ("clusters", EXPLAIN, "k log_likelihood max_p repeats chosen", "Each number of clusters that was tried")
    CLUSTER_TESTS = ("cluster_tests", EXPLAIN, "k p_value", "The log-rank test of each pair of clusters")
    TREES = (
        "trees",
        EXPLAIN,
        "anchor rule rows mean_projection depth held_out_r_squared",
        "The leaves of the optimal tree",
    )
    INTERACTIONS = ("interactions", EXPLAIN, "anchor feature other strength", "Archipelago's pairs")
    INTERACTION_SETS = ("interaction_sets", EXPLAIN, "anchor features mean_absolute_credit rows", "Archipelago's sets")
    GROUP_PROJECTIONS = ("group_projections", EXPLAIN, "group rows anchor mean_projection", "Groups along anchors")
    GROUP_CURVES = (
        "group_curves",
        EXPLAIN,
        "group time predicted observed n_at_risk cumulative_incidence predicted_sd",
        "Survival by group",
    )
    MATCHES = ("matches", EXPLAIN, "cluster concept cosine", "Each cluster's nearest named anchor")
    ANCHOR_ITEMS = (
        "anchor_items",
        EXPLAIN,
        "anchor end id item index projection x y",
        "Private. With bags: the vectors at each anchor's `high` and `low` end, one from each of 20 patients. `index` "
        "counts from 0 within the `item`",
    )
    POINT_FEATURES = ("point_features", EXPLAIN, "*", "The features of the scatter plots' rows")
    POINT_PROJECTIONS = ("point_projections", EXPLAIN, "*", "The projections of the same rows")
    OVERVIEW = (
        "overview",
        EXPLAIN,
        "pca_1 pca_2 tsne_1 tsne_2 diffusion_1 diffusion_2 cluster censoring median_survival mean_survival class",
        "The points of the overview pictures, without ids",
    )
    SEARCH = (
        "search",
        EXPLAIN,
        "fold batch layers width rate validation_score best_epoch epochs explained",
        "Every net that was tried",
    )
    FOLDS = ("folds", EXPLAIN, "id fold", "Each id's fold")
    INPUTS = ("inputs", BOTH, "column name read_as gaps note", "How each column was read")
    FEATURES = (
        "features",
        BOTH,
        "anchor feature name test effect p_value log10_p q_value",
        "How strongly each feature goes with each anchor or region",
    )
    FEATURE_SHARES = (
        "feature_shares",
        BOTH,
        "anchor feature level bin rows share",
        "Each level's share of each bin, for the 100 strongest features",
    )
    BINS = (
        "bins",
        BOTH,
        f"anchor bin low high rows {_TALLY}",
        "The projection bins and, for survival, their calibration, with the columns of `calibration`",
    )
    CARDS = ("cards", ORGANIZE, "card round rows *", "Each card's mean measures, in their own units")
    CARD_MEMBERS = ("card_members", ORGANIZE, "card id", "The rows behind each card")
    CARD_GROUPS = ("card_groups", ORGANIZE, "card group percentile", "The groups as a card shows them")
    CARD_MEASURES = (
        "card_measures",
        ORGANIZE,
        "card measure value reporting percentile quartile_1 median quartile_3",
        "The measures as a card shows them. One that under three members report is not shown",
    )
    RATINGS = ("ratings", ORGANIZE, "card rater rating rater_number", "The ratings as read")
    PROFILES = ("profiles", ORGANIZE, "profile *", "The made-up rows that the interview may show")
    RATER_CHOICES = ("rater_choices", ORGANIZE, "rater a b choice answered rater_number", "The interview's answers")
    RATER_CHECKS = (
        "rater_checks",
        ORGANIZE,
        "rater answers repeated contradicted foreseen log_odds verdict",
        "The share of a rater's choices that their earlier ones foresaw, and the odds of that against a coin",
    )
    RATERS = (
        "raters",
        ORGANIZE,
        "rater other_rater cards spearman mean_difference",
        "How far each pair of raters agree",
    )
    DISPUTED_CARDS = ("disputed_cards", ORGANIZE, "card lowest highest", "The cards that the raters dispute")
    SCORES = (
        "scores",
        ORGANIZE,
        "id * score rank rank_low rank_high observed core map_1 map_2 map_3 region flag peer_rank peer_rows class "
        "band band_probability field_rank field_rank_low field_rank_high missing_groups surely "
        "not_rated_because peer_band",
        "Each row, with its describing columns. `apply` adds `field_rank`, against the saved rows, and `notes`",
    )
    CHANGES = (
        "changes",
        ORGANIZE,
        "id * score_before score change change_low change_high beyond_shift beyond_low beyond_high verdict "
        "against_field flag band_before band notes",
        "From `compare`: each row's change on the measures that it reports in both periods, and beyond the field's "
        "shift, with 90% intervals",
    )
    MEASURE_CHANGES = (
        "measure_changes",
        ORGANIZE,
        "measure name group rows_before rows mean_before mean shift status",
        "From `compare`: each measure among the rows of both periods. `shift` is in standard deviations",
    )
    CONTRIBUTIONS = (
        "contributions",
        ORGANIZE,
        "id *",
        "What each group adds to the score. With `--method paper` also `(not linear)`, the rest",
    )
    SUBINDICES = ("subindices", ORGANIZE, "id *", "Of a declared index: the value of each group, at every level")
    GROUP_WEIGHTS = (
        "group_weights",
        ORGANIZE,
        "group weight weight_low weight_high influence influence_low influence_high",
        "What each group counts for, and its share of the spread of the scores",
    )
    SENSITIVITY = (
        "sensitivity",
        ORGANIZE,
        "id band band_low band_high rank rank_low rank_high keeps_quarter keeps_equal keeps_left_out keeps_gaps",
        "Each row's lowest and highest band and rank over the choices tried, and whether it keeps its band "
        "under each kind",
    )
    SENSITIVITY_CHOICES = (
        "sensitivity_choices",
        ORGANIZE,
        "choice group times kept moved_two",
        "Each choice tried, with the shares of rated rows that keep their band, and that move by two or more",
    )
    BASELINES = (
        "baselines",
        ORGANIZE,
        "score error learned_gain learned_gain_low learned_gain_high",
        "Held-out mean absolute error of equal, stated and learned weights, and how much less the learned ones "
        "err (90% interval)",
    )
    STATED_WEIGHTS = (
        "stated_weights",
        ORGANIZE,
        "group stated learned learned_low learned_high departs",
        "Each group's stated share beside the one that the score gives its mean z-score",
    )
    VETOES = (
        "vetoes",
        ORGANIZE,
        "group description threshold_low threshold_high loss rows raters",
        "A veto's threshold in z-scores, what it costs an average row, the rows beyond it, and the share of "
        "raters who hold it",
    )
    RATER_WEIGHTS = (
        "rater_weights",
        ORGANIZE,
        "rater group weight weight_low weight_high influence influence_low influence_high",
        "Each rater's own group weights",
    )
    RATER_RANKS = ("rater_ranks", ORGANIZE, "rater id score rank", "Each rater's own scores and ranks")
    MEASURE_WEIGHTS = (
        "measure_weights",
        ORGANIZE,
        "measure name group direction weight weight_low weight_high mean standard_deviation weight_in_weakest",
        "The score's rise for one standard deviation of each measure, and its further rise where its group "
        "is the weakest",
    )
    VALIDATION = ("validation", ORGANIZE, "card id rating predicted", "Held-out predictions")
    FILLS = ("fills", ORGANIZE, "id *", "Each gap's value")
    FILL_UNCERTAINTY = (
        "fill_uncertainty",
        ORGANIZE,
        "id *",
        "A fill's standard deviation or, with `--method paper`, its folder's height",
    )
    NEAREST = ("nearest", ORGANIZE, "id *", "Each row's five nearest in the nets' features, among well-reported rows")
    REGIONS = ("regions", ORGANIZE, "region description rows mean_score map_1 map_2", "The regions of the map")
    REGION_PROFILES = (
        "region_profiles",
        ORGANIZE,
        "region aspect has_direction reporting mean departure above_median",
        "The share of a region's rows that report each group, their mean z-score, its departure from what is usual "
        "at their scores, and the share of them that are above the table's median",
    )
    MAP_AXES = (
        "map_axes",
        ORGANIZE,
        "aspect has_direction rows map_1 map_2",
        "The rank correlation of the score, and of each group's mean z-score, with the map's first axis; and the "
        "partial one with its second, given the score",
    )
    CORE = ("core", ORGANIZE, "id score first_rating *", "The core rows on each map, and their neighbours' scores")
    REORDERED = ("reordered", ORGANIZE, "id *", "The core rows' z-scores, in the order of the trees")
    AFFINITY_TAILS = (
        "affinity_tails",
        ORGANIZE,
        "metric threshold equal unequal ratio",
        "Affinities of equally and unequally rated rows",
    )
    CONCENTRATION = (
        "concentration",
        ORGANIZE,
        "metric neighbour mean_share sd_share",
        "How tight the neighbourhoods are",
    )
    SPECTRUM = ("spectrum", ORGANIZE, "metric number eigenvalue power", "The diffusion's eigenvalues")
    LAYER_WEIGHTS = ("layer_weights", ORGANIZE, "measure name taught autoencoder", "What the nets' first layers weigh")
    RATING_BANDS = ("rating_bands", ORGANIZE, "first_rating *", "Core rows by first rating and by score")


PRIVATE_TABLES = (Tables.POINT_FEATURES, Tables.POINT_PROJECTIONS, Tables.ANCHOR_ITEMS)
"""Those that show patients' own values or files, and are written to the private folder."""
OF_PATIENTS = (Tables.ROWS, Tables.FOLDS, Tables.OVERVIEW, *PRIVATE_TABLES)
"""explain's tables that have a line for each of some patients. They are saved apart from the model."""
OF_RATERS = (
    Tables.RATINGS,
    Tables.RATER_CHOICES,
    Tables.RATER_CHECKS,
    Tables.RATERS,
    Tables.RATER_WEIGHTS,
    Tables.RATER_RANKS,
)
"""organize's tables that name a rater. They are saved apart from the model, and written to the private folder."""
