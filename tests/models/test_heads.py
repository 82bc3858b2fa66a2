"""The prediction and the embedding are found in nets that aren't a plain chain of layers."""

import io

import numpy as np
import onnx
import pandas as pd
import pycox.models
import pytest
import torch
from onnx import helper
from torch import nn

import anchormap as am
from anchormap.files.reader import read_table

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
TABLE = read_table(pd.DataFrame({"row": range(40)}))


class Net(nn.Module):
    """An encoder and a head, with a decoder and a second task that run after it."""

    def __init__(self, ending):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.head, self.ending = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), nn.Linear(3, 1), ending
        self.decoder, self.wide = nn.Sequential(nn.Linear(3, 6), nn.Linear(6, 4)), nn.Linear(4, 1)

    def forward(self, x):
        risk = self.head(code := self.encoder(x))
        return self.ending(risk=risk, code=code, decoded=self.decoder(code), wide=self.wide(x))


def exported(net, x=X):
    torch.onnx.export(net.eval(), (x[:7],), stream := io.BytesIO(), dynamo=False)
    return stream.getvalue()


@pytest.fixture(params=["torch", "onnx"])
def adapt(request):
    def outputs(net, x=X, **options):
        is_torch = request.param == "torch"
        if not is_torch and "layer" in options:
            options["layer"] = next(
                n.name
                for n in onnx.load_from_string(exported(net, x)).graph.node[::-1]
                if f"/{options['layer']}/" in n.name
            )
        model = am.from_torch(net, x, **options) if is_torch else am.from_onnx(exported(net, x), x, **options)
        return model.outputs(TABLE)

    return outputs


def assert_is_own(outputs, net, scale=1):
    with torch.no_grad():
        assert outputs.embedding == pytest.approx(net.encoder(X).numpy(), abs=1e-5)
        assert outputs.log_risk == pytest.approx(scale * net.head(net.encoder(X)).numpy().ravel(), abs=1e-5)


@pytest.mark.parametrize("names", [["risk"], ["risk", "decoded"], ["decoded", "risk"], ["code", "risk"]])
def test_the_head_is_found_whatever_runs_last(names, adapt):
    net = Net(lambda **parts: tuple(parts[name] for name in names))
    assert_is_own(adapt(net, head="log_hazard"), net)


def test_a_head_in_doubt_is_asked_for(adapt):
    two_tasks = Net(lambda risk, wide, **_: (wide, risk))
    with pytest.raises(am.InputError, match="with `output`"):
        adapt(two_tasks, head="log_hazard")
    assert_is_own(adapt(two_tasks, head="log_hazard", output=1), two_tasks)
    for net, head in ((Net(lambda risk, wide, **_: risk + wide), "log_hazard"), (two_tasks, "none")):
        with pytest.raises(am.InputError, match="which is the embedding with `layer`"):
            adapt(net, head=head)
    assert adapt(Net(lambda risk, code, **_: (risk, code)), head="none").embedding.shape == (40, 3)


class Predicting(Net):
    def predict(self, x):
        return -2 * self.head(self.encoder(x))


class Shrunk(pycox.models.CoxPH):
    def predict_surv_df(self, inputs):
        return super().predict_surv_df(inputs) ** 0.5


@pytest.mark.parametrize("kind", [pycox.models.CoxPH, Shrunk])
def test_pycox_gives_the_nets_own_predict(kind):
    model = kind(net := Predicting(lambda decoded, risk, **_: (decoded, risk)))
    model.compute_baseline_hazards(X.numpy(), (np.arange(1.0, 41), np.ones(40)))
    outputs, own = am.from_pycox(model, X).outputs(TABLE), model.predict_surv_df(X.numpy())
    assert outputs.curves.survival(np.arange(40), own.index.to_numpy()) == pytest.approx(own.T, abs=1e-5)
    if kind is not Shrunk:
        assert_is_own(outputs, net, -2)


class Turn(nn.Module):
    def forward(self, x):
        return x.transpose(1, 2)


@pytest.mark.parametrize(("steps", "layer"), [(9, "0"), (9, "1"), (9, "2"), (9, "3"), (7, "1"), (7, "3")])
def test_a_sequence_is_averaged_over_its_steps(steps, layer, adapt):
    net = nn.Sequential(nn.Conv1d(2, 5, 3), nn.ReLU(), Turn(), nn.Linear(5, 5, bias=False), nn.Flatten())
    x = torch.randn(40, 2, steps)
    expected = net[: int(layer) + 1](x).mean(dim=2 if layer < "2" else 1).detach().numpy()
    pool = {"1": "channels_first", "2": "channels_last"}.get(layer, "mean")
    if pool != "mean":
        with pytest.raises(am.InputError, match="which are its channels"):
            adapt(net, x, head="none", layer=layer)
    assert adapt(net, x, head="none", layer=layer, pool=pool).embedding == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("zipped", [False, True])
def test_an_onnx_classifier_gives_its_probabilities_not_its_label(zipped):
    net = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2), nn.Softmax(1))
    model = onnx.load_from_string(exported(net))
    scores = model.graph.output[0].name
    model.graph.node.append(helper.make_node("ArgMax", [scores], ["label"], axis=1, keepdims=0))
    model.graph.output.insert(0, helper.make_empty_tensor_value_info("label"))
    if zipped:
        model.graph.node.append(
            helper.make_node("ZipMap", [scores], ["maps"], domain="ai.onnx.ml", classlabels_int64s=[0, 1])
        )
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
        model.graph.output[1].CopyFrom(helper.make_empty_tensor_value_info("maps"))
    found = am.from_onnx(model, X, head="probabilities", classes=[0, 1]).outputs(TABLE).probabilities
    assert found["1"] == pytest.approx(net(X)[:, 1].detach().numpy(), abs=1e-5)
    for options, said in (
        ({"head": "probabilities", "classes": [1, 0]}, "not the graph's own 'label'"),
        ({"head": "logits", "classes": [0, 1]}, "add up to 1"),
        ({"head": "probabilities", "classes": [0, 1], "output": "label"}, "None fits"),
    ):
        with pytest.raises(am.InputError, match=said):
            am.from_onnx(model, X, **options)


def test_onnx_weights_in_a_file_of_their_own(tmp_path):
    net, path = Net(lambda risk, **_: risk), tmp_path / "net.onnx"
    onnx.save(
        onnx.load_from_string(exported(net)), path, save_as_external_data=True, location="w.data", size_threshold=0
    )
    assert_is_own(am.from_onnx(path, X, head="log_hazard").outputs(TABLE), net)
    (tmp_path / "w.data").unlink()
    for model in (path, path.read_bytes()):
        with pytest.raises(am.InputError, match=r"\.data file"):
            am.from_onnx(model, X, head="log_hazard")


def test_compiled_scripted_and_bfloat16_nets():
    net = Net(lambda risk, **_: risk)
    compiled = torch.compile(net, backend="eager")
    compiled(X)
    for layer in (None, "encoder", "_orig_mod.encoder"):
        assert_is_own(am.from_torch(compiled, X, head="log_hazard", layer=layer).outputs(TABLE), net)
    for scripted in (torch.jit.trace(net, X), torch.jit.script(net.encoder)):
        with pytest.raises(am.InputError, match="TorchScript"):
            am.from_torch(scripted, X, head="none")
    own = net.bfloat16()(X.bfloat16()).detach()
    for model in (am.from_torch(net, X.bfloat16(), head="log_hazard"), am.from_arrays(X.bfloat16(), log_risk=own)):
        assert model.outputs(TABLE).log_risk == pytest.approx(own.float().numpy().ravel())
