import json
import re

import pandas
import pytest

import rigctl
from rigctl.protocols import OdorPanel
from rigctl.report.folder import write_folder
from rigctl.report.items import Plot
from rigctl.report.style import grid


def test_one_report_holds_several_sessions_and_needs_no_other_file(
    fly_session, mouse_session, tmp_path
):
    page = rigctl.analyze([fly_session, mouse_session.path], tmp_path / "r").read_text()
    links = re.findall(r'(?:src|href)="([^#].{13})', page)
    assert links == ["data:image/png"] * len(list((tmp_path / "r/figures").iterdir()))
    assert len(links) >= 7
    assert page.count("<b>Simulated.</b>") == 2
    results = json.loads((tmp_path / "r/results.json").read_text())
    found = results["sessions"]
    assert results["problems"] == []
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


def test_figures_come_in_each_format_with_their_text_as_text(tmp_path):
    def items():
        figure, axes = grid(1, 1)
        axes[0, 0].loglog([0.01, 100], [1, 5])
        yield Plot("a/b", figure, "")

    write_folder(tmp_path / "r", "Title", items(), formats="svg, PDF")
    assert (tmp_path / "r/figures/a-b.pdf").read_bytes().startswith(b"%PDF")
    svg = (tmp_path / "r/figures/a-b.svg").read_text(encoding="utf-8")
    assert ">0.01</text>" in svg
    assert "mathdefault" not in svg
