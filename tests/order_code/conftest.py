import pytest

from rigctl.analysis.order_code import Options, Study
from simulated_mice import mice


@pytest.fixture(scope="session")
def planted():
    return mice("odor-space", 7, sizes=(120, 90), receptor_dimensions=4)


@pytest.fixture(scope="session")
def study(planted):
    return Study(*planted[:2], Options(max_dims=6, landmarks=150, shuffles=50, surrogates=8))


@pytest.fixture(autouse=True)
def own_locks(monkeypatch, tmp_path):
    """`load_vials` takes the real rig's lock, which other tests may hold."""
    monkeypatch.setattr("rigctl.engine.locks.shared_folder", lambda: tmp_path)
