"""The classes that a saved folder may hold, under their saved names."""

from anchormap.anchors.samples import Samples
from anchormap.geometry.diffusion import Diffusion
from anchormap.geometry.fitted_map import FittedMap, MetaFeatures, Regions
from anchormap.geometry.kernel import Kernel
from anchormap.geometry.trees import Tree
from anchormap.geometry.whitening import Chart
from anchormap.histories.landmarks import History
from anchormap.histories.lines import HistoryColumns
from anchormap.histories.measures import Tracked
from anchormap.histories.readings import Readings
from anchormap.messages import Notice
from anchormap.models.brought import Brought
from anchormap.models.updated import Recalibration, Update
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.nets.model import ImageNets, Imitated, Nets
from anchormap.ratings.bands import BandRules
from anchormap.ratings.cards import Card
from anchormap.ratings.gaps import Fill, Reweight
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.lanes import LaneMap, Profiler
from anchormap.ratings.paper import PaperScore
from anchormap.ratings.preparation import Measure
from anchormap.ratings.profiles import Interview
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.table import Layout, PreparedTable, Rows
from anchormap.ratings.vetoes import Veto
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Factor
from anchormap.store.conditional_scorer import ConditionalScorer
from anchormap.survival.curves import Steps
from anchormap.tables.cases import Precision
from anchormap.tables.encoding import Coding
from anchormap.tables.feature_rows import FeatureRows
from anchormap.tables.filler import Filler
from anchormap.tables.gaussian import GaussianModel
from anchormap.tables.joining import Join
from anchormap.workflows.explaining.explanation import Explanation, UpdatedModel
from anchormap.workflows.explaining.fitted import AnchoredModel, FittedAnchors
from anchormap.workflows.explaining.known_cohorts import KnownCohort
from anchormap.workflows.explaining.reference import Profiles, Reference
from anchormap.workflows.explaining.validation import Validation
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.comparison import Comparison
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.sheets import Sheets

# These names, and the fields of these classes, are the format: docs/formats.md says how to change them.
RECORDS: dict[str, type] = {
    "Atlas": Atlas,
    "BandRules": BandRules,
    "Brought": Brought,
    "Card": Card,
    "Chart": Chart,
    "Coding": Coding,
    "Comparison": Comparison,
    "ConvNet": ConvNet,
    "Deck": Deck,
    "Diffusion": Diffusion,
    "Ensemble": Ensemble,
    "Explanation": Explanation,
    "Factor": Factor,
    "FeatureRows": FeatureRows,
    "Filler": Filler,
    "Formula": Formula,
    "GaussianModel": GaussianModel,
    "ImageNets": ImageNets,
    "Imitated": Imitated,
    "Join": Join,
    "Judgement": Judgement,
    "Kernel": Kernel,
    "Layout": Layout,
    "Lens": AnchoredModel,
    "Mapper": FittedMap,
    "Measure": Measure,
    "Net": Net,
    "Nets": Nets,
    "Notice": Notice,
    "PaperMethod": PaperScore,
    "Placer": FittedAnchors,
    "Precision": Precision,
    "Reader": MetaFeatures,
    "Profiles": Profiles,
    "Reference": Reference,
    "Regions": Regions,
    "Rows": Rows,
    "Samples": Samples,
    "Scorer": ConditionalScorer,
    "LinearScorer": Scorer,
    "Fill": Fill,
    "Reweight": Reweight,
    "LaneMap": LaneMap,
    "Profiler": Profiler,
    "Veto": Veto,
    "Interview": Interview,
    "Sheets": Sheets,
    "Steps": Steps,
    "Study": PreparedTable,
    "Tree": Tree,
    "Validation": Validation,
    "KnownCohort": KnownCohort,
    "Recalibration": Recalibration,
    "Update": Update,
    "History": History,
    "HistoryColumns": HistoryColumns,
    "Readings": Readings,
    "Tracked": Tracked,
    "UpdatedModel": UpdatedModel,
}
