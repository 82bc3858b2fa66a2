import copy
import warnings

import numpy as np
import onnx
import pycox.models
import pytest
import torch
import torchtuples as tt
from pycox.models.cox_time import MLPVanillaCoxTime
from torch import nn
from torchsurv.loss import cox, weibull

import anchormap as am
from anchormap.files.reader import read_table

ROWS = np.arange(300)


@pytest.fixture(scope="module")
def sample(cohort):
    frame = cohort.head(300)
    x = frame[["age", "creatinine", "bmi"]].assign(sick=frame["cancer"] == "metastatic").astype("float32")
    return frame, (x - x.mean()) / x.std(), frame["time"].to_numpy("float32"), frame["event"].to_numpy("float32")


def state(net):
    return {name: value.tolist() for name, value in net.state_dict().items()}, [each.training for each in net.modules()]


def trained_pycox(kind, x, time, event):
    torch.manual_seed(0)
    make = getattr(pycox.models, kind)
    if kind in ("CoxPH", "CoxCC"):
        model, target = make(tt.practical.MLPVanilla(4, [8, 6], 1, True, 0.3)), (time, event)
    elif kind == "CoxTime":
        labels = make.label_transform()
        target, model = (
            labels.fit_transform(time, event),
            make(MLPVanillaCoxTime(4, [8, 6], True, 0.3), labtrans=labels),
        )
    else:
        labels = make.label_transform(8)
        target = labels.fit_transform(time, event)
        model = make(tt.practical.MLPVanilla(4, [8, 6], labels.out_features, True, 0.3), duration_index=labels.cuts)
    model.fit(x, target, 100, 3, verbose=False)
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", ["CoxPH", "CoxCC", "CoxTime", "DeepHitSingle", "LogisticHazard", "PMF", "MTLR", "PCHazard"]
)
def test_pycox_curves_are_its_own_and_the_model_is_unchanged(kind, sample):
    frame, x, time, event = sample
    model = trained_pycox(kind, x.to_numpy(), time, event)
    if kind.startswith("Cox"):
        with pytest.raises(am.InputError, match="compute_baseline_hazards"):
            am.from_pycox(model, x)
        model.compute_baseline_hazards()
    expected = model.predict_surv_df(x.to_numpy())
    model.net.train()
    next(each for each in model.net.modules() if isinstance(each, nn.Dropout)).eval()
    before = state(model.net)
    adapted = am.from_pycox(model, inputs=x.astype(float))
    outputs = adapted.outputs(read_table(frame))
    assert outputs.curves.survival(ROWS, np.maximum(expected.index, 0) + 1e-4) == pytest.approx(expected.T, abs=1e-5)
    assert outputs.embedding.shape == (300, 6)
    assert outputs.embed(x[:5]) == pytest.approx(outputs.embedding[:5], abs=1e-5)
    if kind in ("CoxPH", "LogisticHazard"):
        result = am.explain(frame, time="time", event="event", model=adapted, clusters=2, quiet=True)
        assert set(result.tables["interactions"]["feature"]) <= set(x.columns)
    assert state(model.net) == before


def test_a_discrete_model_needs_its_times(sample):
    with pytest.raises(am.InputError, match="duration_index"):
        am.from_pycox(pycox.models.PMF(nn.Linear(4, 5)), sample[1])


def trained_torchsurv(loss, outputs, x, time, event):
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(0.2), nn.Linear(8, outputs)
    )
    optimiser = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(20):
        optimiser.zero_grad()
        loss(net(x), event, time).backward()
        optimiser.step()
    return net


@pytest.fixture(scope="module")
def tensors(sample):
    return torch.tensor(sample[1].to_numpy()), torch.tensor(sample[2]) + 0.01, torch.tensor(sample[3]).bool()


@pytest.fixture(scope="module")
def cox_net(tensors):
    x, time, event = tensors
    with warnings.catch_warnings(action="ignore"):
        net = trained_torchsurv(cox.neg_partial_log_likelihood, 1, *tensors)
    log_hazard = copy.deepcopy(net).eval()(x).detach()
    baseline = cox.baseline_survival_function(log_hazard, event, time)
    return net, baseline, cox.survival_function_cox(baseline, log_hazard, baseline["time"]).numpy()


def test_torchsurv_cox_curves_are_its_own(sample, tensors, cox_net):
    net, baseline, expected = cox_net
    before = state(net)
    outputs = am.from_torch(net, tensors[0], head="log_hazard", baseline=baseline).outputs(read_table(sample[0]))
    assert outputs.curves.survival(ROWS, baseline["time"].numpy()) == pytest.approx(expected, abs=1e-5)
    assert state(net) == before
    flipped = am.from_torch(net, tensors[0], head="log_time").outputs(read_table(sample[0]))
    assert flipped.log_risk == pytest.approx(-outputs.log_risk)


def test_torchsurv_weibull_curves_are_its_own(sample, tensors):
    net, times = trained_torchsurv(weibull.neg_log_likelihood_weibull, 2, *tensors).eval(), torch.tensor([1.0, 5, 30])
    outputs = am.from_torch(net, tensors[0], head="weibull", times=times).outputs(read_table(sample[0]))
    expected = weibull.survival_function_weibull(net(tensors[0]).detach(), times)
    assert outputs.curves.survival(ROWS, times.numpy()) == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("axes", [None, {"x": {0: "rows"}}])
def test_onnx_gives_what_torch_gives(axes, sample, tensors, cox_net, tmp_path):
    net, baseline, expected = cox_net
    path = tmp_path / "net.onnx"
    torch.onnx.export(
        copy.deepcopy(net).eval(), (tensors[0][:7],), path, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    graph, table = onnx.load(path), read_table(sample[0])
    outputs = am.from_onnx(graph, sample[1].astype(float), head="log_hazard", baseline=baseline).outputs(table)
    assert outputs.curves.survival(ROWS, baseline["time"].numpy()) == pytest.approx(expected, abs=1e-5)
    assert outputs.embedding == pytest.approx(
        am.from_torch(net, tensors[0], head="none").outputs(table).embedding, abs=1e-5
    )
    assert graph == onnx.load(path)
    with pytest.raises(am.InputError, match=r"no layer 'fc9'.*Gemm"):
        am.from_onnx(path, sample[1], head="none", layer="fc9")


class Awkward(nn.Module):
    """Takes floats and integers, calls one layer twice, and defines its head first."""

    def __init__(self):
        super().__init__()
        self.head, self.kinds, self.shared = nn.Linear(4, 1), nn.Embedding(3, 4), nn.Linear(4, 4)

    def forward(self, numbers, kinds):
        return self.head(self.shared(self.shared(numbers + self.kinds(kinds)).relu_()).relu_())


def test_tuples_double_precision_repeated_layers_and_in_place_relus(sample):
    net, inputs, table = Awkward().double(), (sample[1], ROWS % 3), read_table(sample[0])
    with pytest.raises(am.InputError, match="runs 2 times"):
        am.from_torch(net, inputs, head="none", layer="shared")
    before_relu = am.from_torch(net, inputs, head="none", layer="shared", call=1).outputs(table).embedding
    assert before_relu.min() < 0
    assert am.from_torch(net, inputs, head="none").outputs(table).embedding == pytest.approx(before_relu.clip(0))


def test_four_axes_are_pooled_or_flattened_and_filters_are_shown(sample, rng):
    net, images = nn.Sequential(nn.Conv2d(1, 5, 3), nn.Flatten(), nn.Linear(80, 1)), rng.random((300, 1, 6, 6))
    models = [am.from_torch(net, images, head="log_hazard", layer="0", pool=pool) for pool in ("mean", "flatten")]
    assert [model.outputs(read_table(sample[0])).embedding.shape[1] for model in models] == [5, 80]
    result = am.explain(sample[0], time="time", event="event", model=models[0], images=images, clusters=2, quiet=True)
    assert result.samples["cluster 1"].filtered.shape[1:3] == (4, 4)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda net, x: am.from_torch(net, x), "log hazard or a log time"),
        (lambda net, x: am.from_torch(net, x, head="none", layer="fc"), "no layer 'fc'.*'0', '1'"),
        (lambda net, x: am.from_torch(net, x[:299], head="none"), "299 rows"),
        (lambda net, x: am.from_arrays(x, curves=np.tile([0.5, 0.9], (300, 1)), times=[1, 2]), "rise in rows 1, 2"),
        (lambda net, x: am.from_arrays(x, curves=np.ones((3, 2)), times=[1, 2]), "3 rows"),
    ],
)
def test_refusals_name_the_item(make, said, sample, cox_net):
    with pytest.raises(am.InputError, match=said):
        am.explain(sample[0], time="time", event="event", model=make(cox_net[0], sample[1]), quiet=True)
