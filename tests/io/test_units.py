"""A unit in a header is read or refused, and never dropped."""

import pytest

import rigctl
from rigctl.errors import InputError
from rigctl.io.inputs.panel import read_panel
from rigctl.protocols import Waveform


def peak_ppm(folder, header):
    (folder / "w.csv").write_text(f"{header}\n0,0\n1,500\n2,0\n", encoding="utf-8")
    (values,) = Waveform(file=str(folder / "w.csv")).waveforms.values()
    return values.max()


@pytest.mark.parametrize(
    "header",
    [
        "a_ppb",
        "ppb",
        "a (ppb)",
        "a [PPB]",
        "ppb_a",
        "a ppbv",
        "aPPB",
        "parts per billion",
        "5 ppm ramp (ppb)",
    ],
)
def test_a_waveform_in_ppb_is_played_in_ppb(tmp_path, header):
    assert peak_ppm(tmp_path, f"time_s,{header}") == pytest.approx(0.5)


def test_a_waveform_takes_its_unit_from_a_second_header_row(tmp_path):
    assert peak_ppm(tmp_path, "time,a\ns,ppb") == pytest.approx(0.5)
    with pytest.raises(InputError, match="is not clear"):
        peak_ppm(tmp_path, "time,a_ppm\ns,ppb")


@pytest.mark.parametrize("header", ["ramp", "a_ppm", "ppm", "50ppm ramp", "step 10% (ppm)"])
def test_a_waveform_is_otherwise_in_ppm(tmp_path, header):
    assert peak_ppm(tmp_path, f"time_s,{header}") == pytest.approx(500)


@pytest.mark.parametrize(
    "header",
    [
        "a_ppt",
        "a %",
        "percent",
        "a (µM)",
        "a_uM",
        "flow_sccm",
        "a_mV",
        "log10_ppm",
        "500ppb ramp",
        "ug/m3",
    ],
)
def test_a_waveform_in_another_unit_is_refused(tmp_path, header):
    with pytest.raises(InputError, match=r'end its header in "\(ppm\)"'):
        peak_ppm(tmp_path, f"time_s,{header}")


def stimulus(folder, text):
    (folder / "p.csv").write_text(text, encoding="utf-8")
    return read_panel(str(folder / "p.csv")).stimuli[0]


def test_a_panel_reads_ppb(tmp_path, mouse_rig):
    found = stimulus(tmp_path, "odor,ppb,Headspace (ppb)\nhexanal,4000,200000\n")
    assert (found.ppm, found.dilution, found.headspace_ppm) == (4, None, 200)
    (tmp_path / "p.toml").write_text('protocol = "odor-panel"\npanel = "p.csv"\n')
    planned = rigctl.load_protocol(tmp_path / "p.toml").on_rig(mouse_rig)
    assert [each.strength for each in planned.stimuli] == ["4 ppm"]


def test_a_panel_takes_its_unit_from_a_second_header_row(tmp_path):
    assert stimulus(tmp_path, "odor,dilution\n,%\nhexanal,0.5\neugenol,2\n").dilution == 0.005


@pytest.mark.parametrize(
    "header",
    [
        "dose",
        "Dose (µg)",
        "amount",
        "level",
        "%",
        "percent",
        "uM",
        "ppt",
        "ppm (%)",
        "dil.",
        "v/v",
        "c",
    ],
)
def test_a_panel_refuses_a_dose_that_it_cannot_use(tmp_path, header):
    with pytest.raises(InputError, match="Name it"):
        stimulus(tmp_path, f"odor,{header}\nhexanal,0.01\n")


def test_a_panel_leaves_the_chemicals_properties_alone(tmp_path):
    found = stimulus(tmp_path, "odor,purity (%),MW (g/mol),note on dose\nhexanal,98,100.2,low\n")
    assert (found.odor, found.dilution, found.ppm) == ("hexanal", None, None)
