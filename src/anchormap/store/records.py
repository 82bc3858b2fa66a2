"""The classes that a saved folder may hold, under their saved names."""

from anchormap.geometry.diffusion import Diffusion
from anchormap.geometry.filling import GaussianModel
from anchormap.geometry.kernel import Kernel
from anchormap.geometry.trees import Tree
from anchormap.geometry.whitening import Chart
from anchormap.messages import Notice
from anchormap.models.weights import ConvNet, Ensemble, Net
from anchormap.ratings.cards import Card
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import Measure
from anchormap.survival.curves import Steps
from anchormap.tables.encoding import Coding
from anchormap.tables.joining import Join
from anchormap.workflows.atlas import Atlas
from anchormap.workflows.deck import Deck, Layout, Rows, Study
from anchormap.workflows.explanation import Explanation
from anchormap.workflows.mapper import Mapper, Reader, Scorer
from anchormap.workflows.placing import Lens, Placer
from anchormap.workflows.regions import Regions
from anchormap.workflows.samples import Samples

# These names, and the fields of these classes, are the format: docs/formats.md says how to change them.
RECORDS: dict[str, type] = {
    "Atlas": Atlas,
    "Card": Card,
    "Chart": Chart,
    "Coding": Coding,
    "ConvNet": ConvNet,
    "Deck": Deck,
    "Diffusion": Diffusion,
    "Ensemble": Ensemble,
    "Explanation": Explanation,
    "GaussianModel": GaussianModel,
    "Join": Join,
    "Judgement": Judgement,
    "Kernel": Kernel,
    "Layout": Layout,
    "Lens": Lens,
    "Mapper": Mapper,
    "Measure": Measure,
    "Net": Net,
    "Notice": Notice,
    "Placer": Placer,
    "Reader": Reader,
    "Regions": Regions,
    "Rows": Rows,
    "Samples": Samples,
    "Scorer": Scorer,
    "Steps": Steps,
    "Study": Study,
    "Tree": Tree,
}
