"""A lab's own analysis and reader, used as a lab would: through the installed commands."""

import json
import subprocess
import sys

import numpy as np
import pandas
import pytest

import rigctl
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

class RawReader(FileReader):
    suffixes = (".raw",)
    def sweeps(self, sheet):
        return [ColumnTable.of(self.path, {"pid (mV)": np.fromfile(self.path)}, rate_hz=500)]
"""


@pytest.fixture
def others(tmp_path, monkeypatch):
    (tmp_path / "others.py").write_text(OTHERS)
    points = {
        "rigctl.online": {"counts": "others:Counts", "faulty": "others:Faulty"},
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
    (alarm,) = session.results["alarms"]
    assert alarm.startswith('The analysis "faulty" has no results. AttributeError')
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


def test_a_plug_in_that_does_not_load_is_named_before_the_run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path, {"rigctl.online": {"x": "gone:X"}}))
    rigctl.init("fly", tmp_path)
    assert 'plug-in "x" (gone:X) does not load' in cli(*RUN.split(), ok=False)
    assert not (tmp_path / "s.zarr").exists()
