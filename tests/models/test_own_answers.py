"""What is said of a model that the user brought is the model's own, and true."""

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter, WeibullAFTFitter
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from torch import nn

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.models.predictions import require_times
from tests.support import explain_ready

ROWS = np.arange(257)
TABLE = read_table({"row": ROWS})
STEPS = torch.randn(257, 6, 4, generator=torch.Generator().manual_seed(0))
LENGTHS = torch.tensor(ROWS % 5 + 2)
PADDED = torch.arange(6) >= LENGTHS[:, None]


@pytest.fixture(scope="module")
def years():
    rng = np.random.default_rng(0)
    x = rng.normal(size=257)
    time = np.ceil(4 * rng.weibull(1.4, 257) * np.exp(-x / 2))
    return pd.DataFrame({"x": x, "time": np.minimum(time, 5), "event": time <= 5})


@pytest.mark.parametrize(
    "model", [WeibullAFTFitter(), CoxPHFitter(), CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2)]
)
def test_lifelines_gives_its_own_risk_between_its_times(model, years):
    curves, times = am.from_predictor(model.fit(years, "time", "event")).predict(years).curves, [0.3, 1.777, 2.5, 5]
    expected = model.predict_survival_function(years, times=times).to_numpy().T
    assert curves.survival(ROWS, np.array(times)) == pytest.approx(expected, abs=1e-4)


def test_there_is_no_risk_past_a_models_last_time(years):
    cox = CoxPHSurvivalAnalysis().fit(years[["x"]], Surv.from_dataframe("event", "time", years))
    baseline = {"time": [1, 5], "cumulative_hazard": [0.1, 0.5]}
    for curves in (
        am.from_predictor(cox).predict(years[["x"]]).curves,
        am.from_predictor(WeibullAFTFitter().fit(years, "time", "event")).predict(years).curves,
        am.from_arrays(log_risk=years["x"], baseline=baseline).outputs(TABLE).curves,
    ):
        require_times(curves, [5])
        with pytest.raises(am.InputError, match="last time is 5"):
            require_times(curves, [6])


def test_times_in_single_precision_are_the_times_that_were_meant():
    times, free = np.float32([0.1, 0.7]), np.array([0.9, 0.4])
    baseline = {"time": times, "baseline_survival": free}
    for given in ({"curves": np.tile(free, (257, 1)), "times": times}, {"log_risk": 0 * ROWS, "baseline": baseline}):
        curves = am.from_arrays(**given).outputs(TABLE).curves
        require_times(curves, [0.1, 0.7])
        assert curves.survival(ROWS[:1], np.array([0.1, 0.7]))[0] == pytest.approx(free)


def test_curves_may_have_a_row_for_each_time(years, tmp_path):
    own = WeibullAFTFitter().fit(years, "time", "event").predict_survival_function(years)
    own.to_csv(path := tmp_path / "curves.csv")
    for given in ({"curves": own}, {"curves": path}, {"curves": own.to_numpy(), "times": own.index}):
        curves = am.from_arrays(**given).outputs(TABLE).curves
        assert curves.survival(ROWS, own.index.to_numpy()) == pytest.approx(own.to_numpy().T)


class Net(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.hidden, self.head, self.weight = nn.Linear(4, 4), nn.Linear(4, 1), nn.Parameter(torch.randn(4))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)
        self.lstm, self.way = nn.LSTM(4, 4, batch_first=True), forward

    def forward(self, *inputs):
        return self.way(self, *inputs)


@pytest.mark.parametrize(
    ("step", "said"), [(nn.functional.dropout, "each time"), (lambda x: x - x.mean(dim=0), "alone than in a batch")]
)
def test_a_net_must_repeat_itself(step, said):
    with pytest.raises(am.InputError, match=said):
        am.from_torch(Net(lambda net, x: net.head(step(net.hidden(x)))), STEPS[:, 0], head="log_hazard")


def test_a_head_that_is_no_linear_layer_is_asked_for():
    net, x = Net(lambda net, x: net.hidden(x).tanh() @ net.weight), STEPS[:, 0]
    with pytest.raises(am.InputError, match="with `layer`"):
        am.from_torch(net, x, head="log_hazard")
    found = am.from_torch(net, x, head="log_hazard", layer="hidden").outputs(TABLE)
    assert found.embedding == pytest.approx(net.hidden(x).detach().numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("marks", "is_padded", "padding"),
    [(PADDED, lambda m: m, None), ((~PADDED).long(), lambda m: m == 0, None), (LENGTHS, None, "lengths")],
)
def test_a_transformers_padding_is_left_out(marks, is_padded, padding):
    def forward(net, x, marks):
        mask = is_padded(marks) if is_padded else torch.arange(6) >= marks[:, None]
        return net.head(net.encoder(x, src_key_padding_mask=mask)[:, 0])

    net = Net(forward).eval()
    found = am.from_torch(net, (STEPS, marks), head="log_hazard", layer="encoder", padding=padding).outputs(TABLE)
    for row in (0, 3, 256):
        alone = net.encoder(STEPS[row : row + 1, : LENGTHS[row]])[0]
        assert found.embedding[row] == pytest.approx(alone.mean(dim=0).detach().numpy(), abs=1e-5)
        assert found.log_risk[row] == pytest.approx(net.head(alone[0]).item(), abs=1e-5)


def test_padding_that_no_mask_states_is_asked_about():
    net, zeroed = Net(lambda net, x: net.head(net.hidden(x).sum(dim=1))), STEPS * ~PADDED[:, :, None]
    with pytest.raises(am.InputError, match="with `padding`"):
        am.from_torch(net, zeroed, head="log_hazard", layer="hidden")
    found = am.from_torch(net, zeroed, head="log_hazard", layer="hidden", padding=0).outputs(TABLE)
    assert found.embedding[0] == pytest.approx(net.hidden(STEPS[0, :2]).mean(dim=0).detach().numpy(), abs=1e-5)


@pytest.mark.parametrize("squeeze", [torch.squeeze, lambda state: state[-1]])
def test_an_lstm_with_one_row_over_a_batch(squeeze):
    net = Net(lambda net, x: net.head(squeeze(net.lstm(x)[1][0])).squeeze())
    found = am.from_torch(net, STEPS, head="log_hazard").outputs(TABLE)
    assert found.log_risk == pytest.approx(net(STEPS).detach().numpy(), abs=1e-5)


def test_a_net_is_passed_again_and_only_its_own_inputs_lead(embedded):
    net, inputs = nn.Linear(2, 1), embedded[["age", "creatinine"]]
    net.load_state_dict({"weight": torch.tensor([[0.03, 0.5]]), "bias": torch.tensor([-2.5])})
    table = embedded.drop(columns="log_risk").assign(born=2_020 - embedded["age"])
    baseline = {"time": [6, 12, 24], "cumulative_hazard": [0.1, 0.2, 0.4]}
    result = explain_ready(table[:400], model=am.from_torch(net, inputs[:400], head="log_hazard", baseline=baseline))
    assert set(result.summary["leading_inputs"]) == {"age", "creatinine"}
    assert not result.fitted.reader.can_say_why
    concordance = result.tables["models"].set_index("model")["concordance"]
    assert concordance["net"] < concordance["formula"]
    assert result.summary["comparison"]["use"] == "formula"

    again = am.from_torch(net, inputs[400:][::-1], head="log_hazard")
    expected = (inputs[400:] @ [0.03, 0.5] - 2.5).to_numpy()
    rows = result.validate(table[400:], model=again, horizon=24).tables["rows"]
    assert rows["risk_24"].to_numpy() == pytest.approx(1 - np.exp(-0.4 * np.exp(expected)), abs=1e-5)
    with pytest.raises(am.InputError, match="last time is 24"):
        result.apply(table[400:], model=again, horizon=36)
