"""Survival MNIST: the paper's convolutional net, with an anchor for each digit."""

import time
from itertools import permutations

import numpy as np

import anchormap as am
from anchormap.datasets import MEAN_TIMES
from benchmarks.shared import DATA, line

if __name__ == "__main__":
    mnist, start = np.load(DATA / "mnist.npz"), time.perf_counter()
    table = am.datasets.survival_mnist(np.r_[mnist["y_train"], mnist["y_test"]])
    table["split"] = np.repeat(["train", "test"], [len(mnist["y_train"]), len(mnist["y_test"])])
    images = np.concatenate([mnist["x_train"], mnist["x_test"]])
    result = am.explain(table, time="time", event="event", split="split", images=images, group="digit", quiet=True)
    am.save(result, "out/mnist", quiet=True)
    line("Seconds, report included", round(time.perf_counter() - start))
    line("Test C", result.summary["concordance"]["test"])
    order = [int(name[-1]) for name in result.anchors.query("kind == 'group'")["anchor"]]
    pairs = [(a, b) for a, b in permutations(range(10), 2) if MEAN_TIMES[b] - MEAN_TIMES[a] > 0.25]
    line("Digits from shortest to longest", order)
    line(
        "Pairs more than 0.25 apart, and those in the true order",
        len(pairs),
        sum(order.index(a) < order.index(b) for a, b in pairs),
    )
