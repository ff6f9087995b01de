"""A lab's own analysis and reader, used as a lab would: through the installed commands."""

import json
import subprocess
import sys

import numpy as np
import pandas
import pytest

import rigctl
from rigctl.core import registry
from rigctl.errors import InputError
from rigctl.online import OnlineAnalysis
from rigctl.report import truth
from support.plugins import LAB_PLUGIN, search_path

RUN = "run staircase.toml --rig rig.toml --sim --speed max --seed 1 --out s.zarr"
BRIEF = "--set step_s=0.3 --set interval_s=1 --set repeats=2"
WINDOW = """
import json, time
from pathlib import Path
from PyQt5.QtWidgets import QApplication
from rigctl.gui.state.protocol_file import _schema
from rigctl.gui.window import Window

app = QApplication([])
window = Window(Path("home"))
window.show()
window.app_state.view.open(Path("s.zarr"))
panel, deadline = window.analyses["arrival"], time.monotonic() + 60
while not panel.chart.items and time.monotonic() < deadline:
    window.bring("Odor arrival")
    app.processEvents()
    time.sleep(0.02)
keys = _schema("staircase")["$defs"]["AnalysisSettings"]["properties"]
print(json.dumps([panel.headline.text(), len(panel.chart.items[0].data), "arrival" in keys]))
window.app_state.close()
"""
OTHERS = """
from dataclasses import dataclass
import numpy as np
from rigctl.io import ColumnTable, FileReader
from rigctl.online import TrialAnalysis

@dataclass
class Count:
    n: int

class Counts(TrialAnalysis):
    title, inputs, Result = "Counts", ["spikes"], Count
    def analyse(self, trial):
        return Count(len(trial.spike_times_s["electrode"]))

class Faulty(Counts):
    def analyse(self, trial):
        return trial.missing

class Exits(Counts):
    def analyse(self, trial):
        raise SystemExit("no odor")

class Dies(Counts):
    def analyse(self, trial):
        __import__("os")._exit(1)

class Misspelt(Counts):
    inputs = ["PID"]

class NoComma(Counts):
    inputs = ("spikes")

class RawReader(FileReader):
    suffixes = (".raw",)
    def sweeps(self, sheet):
        return [ColumnTable.of(self.path, {"pid (mV)": np.fromfile(self.path)}, rate_hz=500)]
"""


@pytest.fixture
def others(tmp_path, monkeypatch):
    (tmp_path / "others.py").write_text(OTHERS)
    points = {
        "rigctl.online": {
            "counts": "others:Counts",
            "faulty": "others:Faulty",
            "exits": "others:Exits",
            "misspelt": "others:Misspelt",
        },
        "rigctl.reader": {"raw": "others:RawReader"},
    }
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path, points))


def test_the_example_s_analysis_appears_everywhere_and_replays_alike(cli, tmp_path, monkeypatch):
    assert len((LAB_PLUGIN / "my_analysis.py").read_text().splitlines()) < 80
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path))
    rigctl.init("fly", tmp_path)
    refusal = cli(*RUN.split(), "--set", "analysis.arrival.threshold=2", ok=False)
    assert "analysis.arrival.threshold: Input should be less than 1" in refusal
    printed = cli(*RUN.split(), *BRIEF.split(), "--set", "analysis.arrival.threshold=0.9")
    assert "Odor arrival: " in printed

    session = rigctl.open_session(tmp_path / "s.zarr")  # here, the plug-in is not installed
    assert session.about["analysis"]["arrival"] == {"threshold": 0.9}
    assert session.settings.lnp
    rows, true = session.results["arrival"]["trials"], truth.stored(session, 0, "concentration_ppm")
    assert len(rows) == 2
    for row, trial in zip(rows, session.trials, strict=True):
        ppm = true.read(round(1000 * trial.odor_on_s), round(1000 * trial.stop_s))
        assert row["delay_s"] == pytest.approx(np.argmax(ppm > 0.9 * ppm.max()) / 1000, abs=0.02)

    cli("replay", "s.zarr", "--out", "r.zarr", "--speed", "max")
    assert rigctl.open_session(tmp_path / "r.zarr").results["arrival"]["trials"] == rows
    cli("analyze", "s.zarr", "--out", "report")
    assert ">Odor arrival</h" in (tmp_path / "report/report.html").read_text(encoding="utf-8")
    (table,) = (tmp_path / "report").rglob("arrival.csv")
    assert pandas.read_csv(table).delay_s.tolist() == pytest.approx([r["delay_s"] for r in rows])
    shown = subprocess.run(
        [sys.executable, "-c", WINDOW], cwd=tmp_path, capture_output=True, check=True
    )
    headline, n_points, has_form = json.loads(shown.stdout)
    assert (headline in printed, n_points, has_form) == (True, 2, True)


def test_a_faulty_analysis_raises_an_alarm_and_costs_no_other_result(cli, tmp_path, others):
    rigctl.init("fly", tmp_path)
    cli(*RUN.split(), *BRIEF.split())
    session = rigctl.open_session(tmp_path / "s.zarr")
    misspelt, exits, faulty = session.results["alarms"]
    assert misspelt.endswith('There is no signal "PID". Did you mean "pid"?')
    assert exits.startswith('The analysis "exits" has no results. SystemExit: no odor')
    assert faulty.startswith('The analysis "faulty" has no results. AttributeError')
    counts = [row["n"] for row in session.results["counts"]["trials"]]
    assert counts == [len(session.spike_times("electrode", trial=k)) for k in range(2)]


def test_a_lab_s_reader_imports_its_format(cli, tmp_path, others):
    values = np.random.default_rng(0).normal(size=1000)
    values.tofile(tmp_path / "day.RAW")
    cli("import", "--stimulus", "day.RAW", "--out", "s.zarr")
    session = rigctl.open_session(tmp_path / "s.zarr")
    ((name, channel),) = session.channels.items()
    assert (channel.unit, session.rate_hz(name)) == ("mV", 500)
    assert session.signal(name) == pytest.approx(values, abs=1e-6)


def test_an_analysis_that_kills_its_process_is_left_out_after_two_tries(cli, tmp_path, monkeypatch):
    (tmp_path / "others.py").write_text(OTHERS)
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path, {"rigctl.online": {"x": "others:Dies"}}))
    rigctl.init("fly", tmp_path)
    cli(*RUN.split(), *BRIEF.split())
    session = rigctl.open_session(tmp_path / "s.zarr")
    assert session.derived.complete
    assert session.results["spikes"]["electrode"]["count"] > 0
    assert 'The analysis "x" has no results' in session.results["alarms"][0]


@pytest.mark.parametrize(
    ("name", "target", "why"),
    [
        ("x", "gone:X", "No module named"),
        ("x", "others:Count", "must subclass"),
        ("x", "others:NoComma", "must be a list"),
        ("lnp", "others:Counts", "uses that name itself"),
        ("ephys", "others:Counts", "uses that name itself"),
    ],
)
def test_a_wrong_plug_in_is_named_before_a_run_and_stops_no_session_from_opening(
    cli, tmp_path, monkeypatch, fly_session, name, target, why
):
    (tmp_path / "others.py").write_text(OTHERS)
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path, {"rigctl.online": {name: target}}))
    rigctl.init("fly", tmp_path)
    refusal = cli(*RUN.split(), ok=False)
    assert f'plug-in "{name}" ({target}) does not load' in refusal
    assert why in refusal
    assert not (tmp_path / "s.zarr").exists()
    assert "held-out r" in cli("info", fly_session.path)


@pytest.mark.parametrize("name", ["fly_session", "mouse_session"])
def test_no_plug_in_may_take_the_name_of_a_result_or_a_table(name, request):
    session = request.getfixturevalue(name)
    for taken in [*session.results, *rigctl.tables(session), *registry.names("online")]:
        with pytest.raises(InputError, match="uses that name"):
            OnlineAnalysis.check_class(taken)
