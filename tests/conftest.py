import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from hypothesis import settings

import rigctl
from rigctl.analysis.order_code import Options, Study
from rigctl.protocols.starters import FLY, MOUSE
from support.accuracy import simulate
from support.harness import Bench, until
from support.simulated_mice import mice

os.environ.setdefault("PYMM_LOG_FILE", "0")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# A background job, or one under nohup, starts with these ignored, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["RIGCTL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RIGCTL_LOGS"] = str(tmp_path_factory.mktemp("logs"))


@pytest.fixture(autouse=True)
def _nothing_leaks():
    def workers():
        found = set()
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):  # which covers a zombie's command line
                if "rigctl" in " ".join(child.cmdline()[1:]):
                    found.add(child.pid)
        return found

    before = workers()
    yield
    until(lambda: workers() <= before, 5)


@pytest.fixture(scope="session")
def recordings():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing = "other laboratories' recordings are not beside the checkout"
        if os.environ.get("CI"):
            pytest.fail(missing)
        pytest.skip(missing)
    return folder


@pytest.fixture(scope="session")
def fly_rig():
    return rigctl.load_rig(FLY / "rig.toml")


@pytest.fixture(scope="session")
def mouse_rig():
    small = {"camera.shape_px": [64, 64], "simulation.glomeruli": 16}
    return rigctl.load_rig(MOUSE / "rig.toml", small)


def _once(factory, kind, changes):
    """One session for all of pytest's workers."""
    base = factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"shared-{kind}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            simulate(folder, kind, 11, changes)
    return rigctl.open_session(folder / "s.zarr")


@pytest.fixture(scope="session")
def fly_session(tmp_path_factory):
    return _once(tmp_path_factory, "fly", {"frozen_trials": 8, "interval_s": 1})


@pytest.fixture(scope="session")
def mouse_session(tmp_path_factory):
    changes = {"odors": ["hexanal", "benzaldehyde"], "after_s": 0, "interval_s": 1}
    return _once(tmp_path_factory, "mouse", changes)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Makes the starter files of a kind, with an emulated rig that keeps its log."""
    made = []

    def make(kind, overrides=None):
        made.append(Bench(tmp_path / kind, kind, overrides))
        monkeypatch.setenv(*next(iter(made[-1].env.items())))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def cli(tmp_path):
    def call(*args, ok=True):
        command = [sys.executable, "-m", "rigctl", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout if ok else done.stderr.strip()

    return call


@pytest.fixture(scope="session")
def planted():
    return mice("odor-space", 7, sizes=(120, 90), receptor_dimensions=4)


@pytest.fixture(scope="session")
def planted_study(planted):
    return Study(*planted[:2], Options(max_dims=6, landmarks=150, shuffles=50, surrogates=8))
