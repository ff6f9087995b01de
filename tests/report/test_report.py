import json
import re

import pandas
import pytest

import rigctl
from rigctl.protocols import OdorPanel


def test_one_report_holds_several_sessions_and_needs_no_other_file(
    fly_session, mouse_session, tmp_path
):
    page = rigctl.analyze([fly_session, mouse_session.path], tmp_path / "r").read_text()
    links = re.findall(r'(?:src|href)="(.{14})', page)
    assert links == ["data:image/png"] * len(list((tmp_path / "r/figures").iterdir()))
    assert len(links) == 7
    assert page.count("<b>Simulated.</b>") == 2
    found = json.loads((tmp_path / "r/results.json").read_text())["sessions"]
    assert [session["results"] for session in found] == [fly_session.results, mouse_session.results]
    table = pandas.read_csv(tmp_path / "r/tables/2-latencies.csv").query("condition == 'hexanal'")
    assert set(table.roi[table.primary]) == set(
        mouse_session.results["glomeruli"]["hexanal"]["primacy_set"]
    )


def test_other_settings_are_analysed_anew_and_the_session_is_untouched(fly_session, tmp_path):
    stamps = lambda: {p: p.stat().st_mtime_ns for p in fly_session.path.rglob("*")}  # noqa: E731
    before = stamps()
    rigctl.analyze(fly_session, tmp_path / "r", overrides={"lnp.kernel_s": 0.1})
    kernels = pandas.read_csv(tmp_path / "r/tables/kernels.csv")
    assert kernels.sta.to_numpy() == pytest.approx(
        fly_session.derived.array("lnp_0_sta")[:100], abs=0.005
    )
    assert stamps() == before


def test_an_odor_name_stays_text(mouse_rig, tmp_path):
    name = r"=1+1 <script>$\oops$ 香"
    rig = rigctl.load_rig(mouse_rig, {"vials.hexanal.odor": name})
    panel = OdorPanel(odors=[name], repeats=1, interval_s=0)
    session = rigctl.run(panel, rig, tmp_path / "s.zarr", sim=True, speed="max")
    page = rigctl.analyze(session, tmp_path / "r").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "'" + name in set(pandas.read_csv(tmp_path / "r/tables/trials.csv").condition)
