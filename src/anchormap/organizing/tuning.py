"""The constants that were set on simulated raters, and on no real ones.

They depend on each other. After changing one, run the benchmarks of raters, trust and the interview again.
"""

import numpy as np

# The prior

SCALES = np.array([0.004, 0.02, 0.06, 0.18, 0.5, 1.4])
"""A term's effect for one standard deviation of it, in standard deviations of the ratings. Rows spread wider than the
cards that average them, so one term's effect can exceed 1."""
PRIOR = np.array(
    [
        [2, 2, 2, 1, 0.5, 0.3],  # All measures together may count for anything.
        [2, 2, 2, 1, 0.3, 0.15],  # So may a group.
        [24, 6, 2, 1.5, 1.2, 0.6],  # Most measures count only through their group, but any one may dominate.
        [30, 1, 0.1, 0.1, 0.1, 0.2],  # Few raters judge by the weakest group.
        [0.1, 0.1, 0.1, 0.1, 1, 4],  # A first guess at the groups' weights is most of the rating.
        [0.05, 0.05, 0.3, 4, 3, 0.2],  # A stated weight is often a third off.
    ]
)
"""For each family of terms, the imaginary ones seen at each of the scales before any rating."""
NARROW = [
    ({0: [1, 1, 1, 1, 1, 0.1], 1: [0.2, 0.2, 1, 6, 4, 0.1], 3: [30, 1, 0.1, 1, 2, 1]}, 2.5),
    ({2: [600, 0.1, 0.1, 5, 40, 2]}, 1.5),
    ({0: [6, 1, 0.5, 0.3, 0.1, 0.01], 3: [0.1, 0.1, 0.1, 0.1, 3, 3]}, 0.0),
]
"""The priors of each family, and the log odds, of raters who weigh whole groups, mind a few measures, and judge by the
weakest group."""
STATED_LOG_ODDS = 3.0
"""An expert who states weights is likelier to rate by them than not."""
TEMPER = 2.0
"""Differences in predictive fit are noisy, so they count for this many times less than a likelihood."""
OPEN_MIND = 0.1
"""The least share of the draws in which any measure may count for anything: a narrow account may be false."""

# The noise in answers

USUAL_NOISE, NOISE_SPREAD = 0.35, 0.7
"""The noise's prior is log-normal, with this median and this deviation of its log: raters differ widely in care."""
SLIP = 0.04
"""The chance that a choice is a wrong key, whatever the profiles. Without it one slip would outweigh many answers."""
TIE_REACH = 0.7
"""The usual spread of the noisy difference between two profiles, from which ties get their width."""

# Vetoes

VETO_LOG_ODDS, SINGLE_LOG_ODDS, PENALTY_LOG_ODDS = 6.0, 2.5, 1.0
"""How much better a veto must predict the answers, as the best of hundreds; and how much more is asked of one on a
single measure, of which there are many, and of a penalty, which a bend in the rater's scale can mimic."""
LEAST_ANSWERS, LEAST_STOPPED = 16, 3
"""With fewer answers, or fewer that it stops, a veto can't be told from a slip or two."""
MOST_VETOED = 0.3
"""A rule that stops more than this share of the rows is no veto, but a weight."""
CAPS, PENALTIES = np.linspace(0.4, 0, 9), np.linspace(0.25, 0.65, 5)
"""As shares of the scale. A milder penalty is told from a weight only by chance."""
CAP_KEEPS = 0.1
"""Even a cap keeps a little of the slope, so that vetoed rows stay in order."""
NEAR_LOG_ODDS = 1.5
"""The answers can't tell thresholds apart that fit within this of the best, so the veto fades in across them."""

# The intervals

MEASURE_MISFIT, WEAKEST_MISFIT = 0.8, 0.23
"""A rater who departs from weighing whole groups does so in more ways than the fit can find. So these shares of the
spread that single measures and the weakest group add count again, as variance about each row."""
CARD_NARROWING = 0.68
"""The prior leaves a little variance in every measure that cards hardly vary. Summed over a row that is too much for a
rater who weighs groups, and for the others the misfit counts it."""
LEAST_WEAKEST, CHOSEN_WEAKEST_Z = 0.04, 1.0
"""The weakest group is left out of a score to whose spread it adds less than this share. Choices leave it less
certain, so it must also stand so many of its errors above nothing."""

# The checks of raters

APART = 2.0
"""Two fits to one rater differ by about their variance, and seldom by this many times it."""
LEAST_CHECKED, LEAST_CHOICES = 12, 15
"""With fewer held-out ratings, or fewer choices, even a careful rater often fails the check."""
SOUND_LOG_ODDS = 2.5
"""A rater who answers at random reaches these log odds on one bet at most once in 12 times."""
ONE_SIDED = 0.85
"""The page puts the likelier winner on either side alike, so a rater who judges seldom gives one answer this often."""
FORGIVEN = 0.08
"""No forecast is surer than this leaves, so that a few slips don't condemn a rater."""
VETO_PRICE = 4.0
"""The log of the number of vetoes that could be picked to excuse the answers."""

# The choice of cards and questions

MEASURE_DEPTH, GROUP_BAR = -2.3, -1.0
"""In standard deviations of a measure, and of a group's mean. Deeper cards would be rated low without any veto."""
MEASURE_STEPS, SUSPECT_STEPS, GROUP_STEPS = (-2.4, -2.05, -1.85, -1.5), (-2.6, -2.15), (-2.0, -1.45, -1.2, -0.9)
"""Depths that close in on a veto's threshold: on a suspect group's measures, on its worst one, and on its mean."""
PROBE_SHARE, OPENING = 0.5, 8
"""The share of a round that may probe for a veto, and how many probes that makes in a round of the usual size."""
TILT = 0.3
"""How far a probe leans along a way in which the score may be wrong, so as to teach the weights too."""
SUSPICION, RIVAL_LOG_ODDS = 3.0, 3.0
"""The log odds at which a veto is worth more cards. Groups are correlated, so a second suspect this near is too."""
REUSE_PENALTY = 0.3
"""In standard deviations. Without it a few extreme rows would be on every card, and their oddities pass for taste."""
ASKING_OPEN_MIND = 0.6
"""Cards chosen under a simple account of the rater would never show that it is too simple."""
LEAST_GAIN = 0.005
"""A round is worth the expert's time if it is expected to settle this share of the scores' variance."""
TRADE_LOW, TRADE_HIGH, MEASURE_LOW, REACHES = -1.2, 2.5, -1.5, (1.0, 0.75, 0.55, 0.4, 0.27, 0.15)
"""A trade's ends, as normal scores, and the shares of them that it may use. The low ones stay clear of vetoes."""
VETOED_SHARES, VETOED_Z = (0.03, 0.06, 0.1, 0.15), (-2.3, -2.0, -1.6)
"""The thresholds that the interview tells apart: a group's worst share of rows, and a measure's z-score."""
