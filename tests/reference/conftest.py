import pytest

from tests.support import ROOT, skip_or_fail


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        skip_or_fail("the reference data is not in ../shared/data")
    return folder
