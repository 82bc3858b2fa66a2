"""Nets on slides and omics, with the calling conventions of ABMIL, MCAT and SurvPath."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines.utils import concordance_index
from torch import nn
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler, TensorDataset

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.models import feeding

pytestmark = pytest.mark.filterwarnings("ignore")
SIZE, RNG = 90, np.random.default_rng(0)
SIGNAL, LENGTHS = RNG.normal(size=SIZE), np.r_[1, RNG.integers(2, 12, SIZE - 2), 12]
BAGS = [torch.tensor(RNG.normal(mean, 0.3, (size, 6))).float() for mean, size in zip(SIGNAL, LENGTHS, strict=True)]
PADDED, MASK = nn.utils.rnn.pad_sequence(BAGS, batch_first=True), torch.tensor(np.arange(12) < LENGTHS[:, None])
OMICS = torch.tensor(RNG.normal(size=(SIZE, 3))).float()
FRAME = pd.DataFrame({"id": [f"p{at}" for at in range(SIZE)], "time": RNG.exponential(np.exp(-2 * SIGNAL)), "event": 1})
FRAME["age"] = RNG.normal(60, 9, SIZE)
TABLE, EDGES = read_table(FRAME), [0, 0.3, 1, 3, 9]
QUICK = {"id": "id", "time": "time", "event": "event", "clusters": 2, "effort": "quick", "quiet": True}


class Attention(nn.Module):
    """Takes a bag with or without an axis of rows. Its risk rises with the tiles' mean."""

    def __init__(self, bins=1, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.tiles, self.attend, self.genes = nn.Linear(6, 5), nn.Linear(5, 1), nn.Linear(3, 5)
        self.head = nn.Linear(5, bins)
        for layer in (self.tiles, self.head):
            layer.weight.data.abs_()

    def pooled(self, bag, mask=None, axis=-2):
        scores = self.attend(hidden := self.tiles(bag))
        scores = scores if mask is None else scores.masked_fill(~mask[..., None], -torch.inf)
        return (scores.softmax(axis) * hidden).sum(-2)

    def forward(self, bag, mask=None, label=None):
        assert label is None
        return self.head(self.pooled(bag, mask))


class Mcat(Attention):
    def forward(self, **kwargs):
        weights = self.attend(hidden := self.tiles(kwargs["x_path"])).softmax(0)
        hazards = self.head(torch.mm(weights.T, hidden).squeeze() + self.genes(kwargs["x_omic1"]) / 9)[None].sigmoid()
        return hazards, (1 - hazards).cumprod(1), hazards.argmax(1, keepdim=True), {"path": weights}, None


class SurvPath(Attention):
    def forward(self, **kwargs):
        assert kwargs["return_attn"] is False
        genes = torch.stack([self.genes(kwargs["x_omic1"])])[None]
        return self.head(torch.cat([genes, self.tiles(kwargs["x_path"])], dim=1).mean(1))


class Ignoring(Attention):
    def forward(self, bag, mask, omics):
        return {"attention": self.attend(self.tiles(bag)), "risk": self.head(self.pooled(bag, mask))}


class Items(Dataset):
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return SIZE

    def __getitem__(self, row):
        return self.item(row)


def each(function):
    with torch.no_grad():
        return np.array([function(row).numpy().squeeze() for row in range(SIZE)])


@pytest.mark.parametrize(
    ("inputs", "takes"),
    [
        (BAGS, None),
        ({"mask": MASK, "bag": PADDED}, None),
        (DataLoader(TensorDataset(PADDED, MASK, OMICS), 32, shuffle=True, drop_last=True), ["bag", "mask"]),
        (Items(lambda row: {"bag": BAGS[-1 - row], "id": f"p{SIZE - 1 - row}", "time": 3.0}), None),
        (DataLoader(Items(lambda row: (7, BAGS[row])), collate_fn=lambda items: items[0]), [None, "bag"]),
    ],
)
def test_every_kind_of_input_gives_each_patient_their_own_pooled_vector(inputs, takes):
    net = Attention().train()
    found = am.from_torch(net, inputs, head="log_hazard", takes=takes).outputs(TABLE)
    assert found.embedding == pytest.approx(each(lambda row: net.pooled(BAGS[row])), abs=1e-5)
    assert found.log_risk == pytest.approx(each(lambda row: net(BAGS[row])), abs=1e-5)
    assert found.shuffler is None
    assert all(layer.training and not layer._forward_hooks for layer in net.modules())


@pytest.mark.parametrize("inputs", [BAGS, (PADDED, MASK), TensorDataset(PADDED, MASK)])
def test_a_layer_of_tiles_is_averaged_without_padding(inputs, monkeypatch):
    monkeypatch.setattr(feeding, "BATCH_BYTES", 2_000)
    net, sizes = Attention(), []
    net.register_forward_hook(lambda _, given, result: sizes.append(len(result)))
    found = am.from_torch(net, inputs, head="log_hazard", layer="tiles", takes=["bag", "mask"]).outputs(TABLE)
    assert found.embedding == pytest.approx(each(lambda row: net.tiles(BAGS[row]).mean(0)), abs=1e-5)
    assert max(sizes) <= 6


@pytest.mark.parametrize(("kind", "head"), [(Mcat, "hazards"), (SurvPath, "hazard_logits")])
def test_discrete_hazards_give_minus_the_sum_of_survival(kind, head):
    net, inputs = kind(4), {"x_path": BAGS, "x_omic1": OMICS, "return_attn": False}
    if kind is Mcat:
        survival = each(lambda row: net(x_path=BAGS[row], x_omic1=OMICS[row])[1])
    else:
        logits = each(lambda row: net(x_path=BAGS[row][None], x_omic1=OMICS[row], return_attn=False))
        survival = (1 / (1 + np.exp(logits))).cumprod(axis=1)
    found = am.from_torch(net, inputs, head=head, times=EDGES).outputs(TABLE)
    assert found.log_risk == pytest.approx(-survival.sum(axis=1), abs=1e-5)
    assert found.curves.survival(np.arange(SIZE), np.array(EDGES[1:])) == pytest.approx(survival, abs=1e-5)
    assert found.embedding.shape == (SIZE, 5)
    assert found.shuffler.groups == ("x_path", "x_omic1")
    with pytest.raises(am.InputError, match="all 5 edges"):
        am.from_torch(net, inputs, head=head, times=EDGES[1:])
    with pytest.raises(am.InputError, match="before the sigmoid"):
        am.from_torch(net, inputs, head=({"hazards", "hazard_logits"} - {head}).pop())


def test_what_could_be_read_in_two_ways_is_asked():
    net, one_axis, of_tiles = Attention(), Attention(), nn.Linear(6, 1)
    one_axis.forward = lambda bag: one_axis.head(one_axis.pooled(bag, axis=1))
    for module, inputs, said in (
        (net, TensorDataset(PADDED, OMICS), "with `takes`"),
        (net, Items(lambda row: {"bag": BAGS[row], "label": 1}), "with `takes`"),
        (net, DataLoader(BAGS, sampler=SubsetRandomSampler(range(9))), "order isn't known"),
        (one_axis, BAGS, "with `batch_axis`"),
        (of_tiles, BAGS, "of no one size"),
    ):
        with pytest.raises(am.InputError, match=said):
            am.from_torch(module, inputs, head="log_hazard")
    found = am.from_torch(one_axis, BAGS, head="log_hazard", batch_axis=True).outputs(TABLE)
    assert found.log_risk == pytest.approx(each(lambda row: net(BAGS[row])), abs=1e-5)


def test_an_ignored_input_loses_nothing_and_a_mask_goes_with_its_bag(tmp_path):
    net, inputs = Ignoring(), (PADDED, MASK, OMICS)
    model, kept = am.from_torch(net, inputs, head="log_hazard"), copy.deepcopy(net)
    net.head.weight.data.neg_()
    result = am.explain(FRAME, model=model, **QUICK)
    table = result.tables["shuffled_inputs"].set_index("input")
    risk = each(lambda row: kept.head(kept.pooled(BAGS[row])))
    assert table["concordance"].to_numpy() == pytest.approx(concordance_index(FRAME["time"], -risk))
    assert (table.loc["omics", ["lost", "lost_low", "lost_high"]] == 0).all()
    assert (
        table.loc["bag + mask", "lost_low"] < table["concordance"].iloc[0] - 0.5 < table.loc["bag + mask", "lost_high"]
    )
    assert any("for 'bag + mask'" in finding for finding in result.findings)
    am.save(result, tmp_path / "out")
    assert "Which inputs does it lean on?" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    again = am.from_torch(kept, DataLoader(TensorDataset(*inputs), shuffle=True), head="log_hazard")
    assert result.apply(FRAME, model=again)["log_risk"].to_numpy() == pytest.approx(risk, abs=1e-5)
    assert result.validate(FRAME.assign(id="n" + FRAME["id"]), model=again).summary["rows"] == SIZE


def test_each_fold_is_shuffled_by_its_own_net():
    nets, table = [Ignoring(seed=seed) for seed in range(2)], FRAME.assign(fold=np.arange(SIZE) % 2)
    nets[1].attend.weight.data *= 30
    models = [am.from_torch(net, (PADDED, MASK, OMICS), head="log_hazard") for net in nets]
    result = am.explain(table, model=models, fold_column="fold", **QUICK)
    risk = each(lambda row: nets[row % 2].head(nets[row % 2].pooled(BAGS[row])))
    own = np.mean([concordance_index(table["time"][at::2], -risk[at::2]) for at in range(2)])
    assert result.tables["shuffled_inputs"]["concordance"].to_numpy() == pytest.approx(own)
    assert (result.tables["shuffled_inputs"]["lost"] > 0).tolist() == [True, False]


def test_what_has_a_line_for_each_tile_is_shuffled_with_its_bag():
    def groups(given=None, **inputs):
        return {name: set(own) for name, own in feeding.shuffled_together(feeding.feed_of(inputs), given).items()}

    assert list(groups(a=BAGS, xy=[bag[:, :2] for bag in BAGS], b=OMICS)) == ["a + xy", "b"]
    assert list(groups(a=PADDED, n=LENGTHS, stage=np.arange(SIZE) % 3 + 1, b=OMICS > 0)) == ["a + n", "stage", "b"]
    assert list(groups(a=BAGS, **{f"omic{at}": OMICS for at in range(9)})) == ["a", "omic*"]
    assert groups({"slide": "a"}, a=PADDED, m=MASK, b=OMICS) == {"slide": {"a", "m"}}
