import numpy as np
import pytest

import rigctl


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGCTL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def imported(tmp_path):
    """Makes a session of three trials, with nothing but spikes to draw."""

    def make(name, **options):
        np.savez(path := tmp_path / "a.npz", spikes_s=np.arange(0.05, 6, 0.1), on_s=[1, 3, 5])
        sources = {"spikes": f"{path}:spikes_s", "valve": f"{path}:on_s"}
        return rigctl.import_files(tmp_path / "study" / name, **sources, **options)

    return make
