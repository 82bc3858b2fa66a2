"""The classes that a saved folder may hold, under their saved names."""

from anchormap.diffusion import Diffusion, Kernel
from anchormap.explaining.audit.comparison import ModelComparison
from anchormap.explaining.audit.held_out import HeldOut
from anchormap.explaining.explained import FittedAnchors, Space
from anchormap.explaining.explanation import Explanation, UpdatedModel
from anchormap.explaining.explorer.gathering import Explored
from anchormap.explaining.formula.pieces import Factor, Formula
from anchormap.explaining.histories.landmarks import History, Readings, Tracked
from anchormap.explaining.histories.later import SavedHistory
from anchormap.explaining.histories.lines import HistoryColumns
from anchormap.explaining.images import Samples, SavedImages
from anchormap.explaining.inputs import SavedInput
from anchormap.explaining.reuse.reference import KnownCohort, Profiles, Reference
from anchormap.explaining.reuse.validation import Validation
from anchormap.messages import Notice
from anchormap.models.brought import Brought
from anchormap.models.erasure import Eraser
from anchormap.models.ridge_head import RidgeHead
from anchormap.models.updated import Recalibration, Update
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.nets.model import ImageNets, Imitated, Nets
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.deck import Deck
from anchormap.organizing.paper.fitted_map import Chart, FittedMap, MetaFeatures, Regions
from anchormap.organizing.paper.method import PaperScore
from anchormap.organizing.paper.trees import Tree
from anchormap.organizing.publishing.comparison import Comparison
from anchormap.organizing.scoring.bands import BandRules
from anchormap.organizing.scoring.declared import DeclaredIndex
from anchormap.organizing.scoring.judgement import Judgement, Veto
from anchormap.organizing.scoring.measures import Measure
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.table import Fill, Layout, PreparedTable, Reweight, Rows
from anchormap.results import Sheets
from anchormap.store.legacy.conditional_scorer import ClippingScorer, ConditionalScorer
from anchormap.store.legacy.lanes import LaneMap, Profiler
from anchormap.survival.curves import Steps
from anchormap.survival.ridge import Ridge
from anchormap.tables.encoding import Coding
from anchormap.tables.filling import Filler, GaussianModel
from anchormap.tables.joining import Join
from anchormap.tables.measures import Precision
from anchormap.tables.stand_ins import FeatureRows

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
    "DeclaredIndex": DeclaredIndex,
    "Diffusion": Diffusion,
    "Ensemble": Ensemble,
    "Explanation": Explanation,
    "Explored": Explored,
    "Eraser": Eraser,
    "Factor": Factor,
    "FeatureRows": FeatureRows,
    "Filler": Filler,
    "Formula": Formula,
    "GaussianModel": GaussianModel,
    "HeldOut": HeldOut,
    "ImageNets": ImageNets,
    "Imitated": Imitated,
    "Join": Join,
    "Judgement": Judgement,
    "Kernel": Kernel,
    "Layout": Layout,
    "Lens": Space,
    "Mapper": FittedMap,
    "Measure": Measure,
    "ModelComparison": ModelComparison,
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
    "Ridge": Ridge,
    "RidgeHead": RidgeHead,
    "Rows": Rows,
    "Samples": Samples,
    "Scorer": ConditionalScorer,
    "ClippingScorer": ClippingScorer,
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
    "SavedInput": SavedInput,
    "SavedImages": SavedImages,
    "SavedHistory": SavedHistory,
    "History": History,
    "HistoryColumns": HistoryColumns,
    "Readings": Readings,
    "Tracked": Tracked,
    "UpdatedModel": UpdatedModel,
}
