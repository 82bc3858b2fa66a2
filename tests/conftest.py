import gc
import os
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import anchormap as am
from anchormap.cli.main import main
from tests.support import ROOT, effort, explain_ready, skip_or_fail, with_embedding, without_figures

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The slowest files go first, so that none is left running alone at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("tests", "reference", "pages"))
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


def pytest_collection_finish():
    """Sweeps for garbage would otherwise come often, and go through every object of the imported libraries."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with effort("full" if item.get_closest_marker("whole") else "quick"):
        return (yield)


@pytest.fixture
def undrawn():
    with without_figures():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def tied(rng):
    """Times and events with many ties, a time of zero among them."""
    return rng.integers(0, 25, 300).astype(float), rng.random(300) < 0.7


@pytest.fixture(scope="session")
def cohort():
    return am.datasets.simulate_cohort(1_200, seed=1)


@pytest.fixture(scope="session")
def embedded(cohort):
    return with_embedding(cohort.head(600))


@pytest.fixture(scope="session")
def ready(embedded):
    with effort("quick"):
        return explain_ready(embedded, clusters=2)


@pytest.fixture(scope="session")
def trained(cohort):
    """With rows held out, so that its figures can be checked on them."""
    with effort("full"):
        return am.explain(cohort, id="id", time="time", event="event", search="quick", clusters=3, folds=1, quiet=True)


@pytest.fixture(scope="session")
def report(trained, tmp_path_factory):
    return am.save(trained, tmp_path_factory.mktemp("report"), quiet=True)


@pytest.fixture(scope="session")
def command():
    """Runs the command in this process, and checks its exit code."""

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def r(tmp_path_factory):
    """Runs an R script, with `survival` loaded and a frame as `d`, and gives the numbers that it prints by `cat`."""
    if not shutil.which("Rscript"):
        skip_or_fail("Rscript is not on the PATH")

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "--vanilla", ROOT / "tests/oracle.R"], **pipes) as session:

        def run(script, frame):
            folder = tmp_path_factory.mktemp("r")
            frame.astype(dict.fromkeys(frame.select_dtypes(bool), int)).to_csv(
                folder / "d.csv", index=False, na_rep="NA"
            )
            (folder / "script.R").write_text(f"{script}\n", encoding="utf-8")
            print(folder, file=session.stdin, flush=True)
            assert (said := session.stdout.readline().strip()) == "done", said
            return np.array([np.nan if word == "NA" else float(word) for word in (folder / "out").read_text().split()])

        yield run


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")):
        skip_or_fail("Chromium is not on the PATH; set CHROMIUM to its location")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it makes a request, opens a dialog or logs an error."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def open_page(path):
        page = context.new_page()
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def hospitals():
    return am.datasets.simulate_hospitals(700, seed=1)


@pytest.fixture(scope="session")
def deck(hospitals):
    return am.make_cards(hospitals[0], id="id", dictionary=hospitals[1], quiet=True)


@pytest.fixture(scope="session")
def ratings(deck, hospitals):
    return am.datasets.simulate_ratings(deck, hospitals[2])


@pytest.fixture(scope="session")
def atlas(deck, ratings):
    with effort("quick"):
        return am.organize(deck, ratings, quiet=True)


@pytest.fixture(scope="session")
def paper(deck, ratings):
    with effort("quick"):
        return am.organize(deck, ratings, method="paper", quiet=True)


@pytest.fixture(scope="session")
def pages(trained, report, atlas, hospitals, tmp_path_factory):
    """One page of each kind, by its name in PAGES."""
    results = {
        "validation": trained.validate(am.datasets.simulate_cohort(500, seed=2), quiet=True),
        "patient": trained.why(row=trained.rows["id"][0], set={"age": 50, "cancer": "none"}),
        "organize": atlas,
        "changes": atlas.compare(hospitals[0]),
        "appeal": atlas.why(row=atlas.scores["id"][0], set={"mortality_1": 12}),
    }
    saved = {name: am.save(each, tmp_path_factory.mktemp(name), quiet=True) for name, each in results.items()}
    beside = {"calculator": report, "cards": saved["organize"], "interview": saved["organize"]}
    return {"explain": report} | saved | {name: page.with_name(f"{name}.html") for name, page in beside.items()}
