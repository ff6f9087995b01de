import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigctl
from rigctl.config import files
from rigctl.errors import InputError
from rigctl.protocols.starters import FLY, MOUSE


def edited(tmp_path, source, old, new):
    text = source.read_text()
    assert old in text
    (path := tmp_path / source.name).write_text(text.replace(old, new, 1), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name =", "nmae =", 'nmae: unknown key. Did you mean "name"?'),
        ("readback =", "redback =", 'flow.air.redback: unknown key. Did you mean "readback"?'),
        ("valve.line", "valve.lin", 'vials.acetone.valve.lin: unknown key. Did you mean "line"?'),
        ("idle_sccm = 700", "idle_slpm = 0.7", 'Write "idle_sccm", with its value in sccm.'),
        (
            "rate_hz = 20000",
            'rate_hz = "20 kHz"',
            "daq.rate_hz: .* not '20 kHz'. Give a bare number, in Hz",
        ),
        ("rate_hz = 20000", "rate_hz = 20 kHz", "line 8.*no unit"),
        ("idle_sccm = 700", "idle_sccm = 0.7", "flow.air: idle_sccm is 0.7, outside 10 to 1000"),
        ('"analog"', '"analogue"', 'flow.air: .*Did you mean "analog"'),
        ('"ai1"', '"ai0"', "sensors.electrode.channel: ai0 is already used by sensors.pid.channel"),
        ('"ai1"', '"Dev1/ai1"', "leave out the device"),
        ('role = "odor"', 'role = "carrier"', 'needs controllers with role = "carrier" and "odor"'),
        ("gain = 1000\n", "", "sensors.electrode.gain: this is required"),
        (
            "[daq]",
            "[simulation]\nbord = 1\n[daq]",
            'simulation.bord: unknown key. Did you mean "board"',
        ),
    ],
)
def test_a_mistake_in_a_rig_file_gets_one_line_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"rig.toml: .*{message}") as caught:
        rigctl.load_rig(edited(tmp_path, FLY / "rig.toml", old, new))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kernel_s", "kernal_s", 'analysis.lnp.kernal_s: unknown key. Did you mean "kernel_s"?'),
        ("noise_s = 8", "noise_ms = 8000", 'Write "noise_s", with its value in seconds'),
        (
            "noise_s = 8",
            "noise_s = 8000",
            "noise_s: .*600, not 8000. Give a bare number, in seconds",
        ),
        ("contrast = 0.38", "contrast = nan", "contrast: .*finite"),
        ('"white-noise"', '"whitenoise"', 'Did you mean "white-noise"'),
    ],
)
def test_a_mistake_in_a_protocol_file_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        rigctl.load_protocol(edited(tmp_path, FLY / "white-noise.toml", old, new))


def test_an_empty_or_missing_file_gets_the_remedy(tmp_path):
    (tmp_path / "empty.toml").write_text("# nothing\n")
    for name, cause in (("empty.toml", "is empty"), ("absent.toml", "no such rig file")):
        with pytest.raises(InputError, match=f"{name}: .*{cause}.*rigctl init"):
            rigctl.load_rig(tmp_path / name)


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    text = (
        (MOUSE / "rig.toml").read_text().replace("\n", "\r\n").replace("port1/line0", "Port1/Line0")
    )
    (tmp_path / "rig.toml").write_bytes(text.encode("utf-8-sig"))
    saved, clean = (
        rigctl.load_rig(folder / "rig.toml", {"camera": None}) for folder in (tmp_path, MOUSE)
    )
    assert saved == clean


KEYS = ["daq", "daq.driver", "flow", "flow.air", "flow.air.port", "vials.hexanal.valve", "camera"]
KEYS += ["camera.shape_px", "sensors.pid.range_v", "bypass.odor", "light.line", "simulation"]
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["driver", "x"]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from(KEYS), VALUES)
def test_any_value_gives_a_rig_or_a_worded_error(key, value):
    try:
        outcome = rigctl.load_rig(MOUSE / "rig.toml", {key: value}).name
    except InputError as error:
        outcome = str(error)
    assert outcome == "mouse rig" or outcome.startswith(str(MOUSE / "rig.toml"))


@pytest.mark.parametrize("typed", ["1.10", "12_3", "3E2", "007", "2026-01-05", "7 #2", "nan"])
def test_text_that_looks_like_a_number_stays_as_it_was_typed(typed, fly_rig):
    changes = files.parse_overrides([f"id={typed}", f"vials.hexane={typed}", "age_days=1.50"])
    subject = files.load_subject(None, changes)
    assert (subject.id, subject.vials, subject.age_days) == (typed, {"hexane": typed}, 1.5)
    rig = files.load_rig(fly_rig, files.parse_overrides([f"vials.acetone.odor={typed}"]))
    assert rig.odor_of("acetone") == typed


def test_a_subject_file_keeps_ids_as_they_were_typed(tmp_path):
    (tmp_path / "s.toml").write_text("id = 1.10\ncell = 12_3\nnotes = 2026-01-05\nage_days = 4\n")
    subject = files.load_subject(tmp_path / "s.toml")
    assert (subject.id, subject.cell, subject.notes) == ("1.10", "12_3", "2026-01-05")
    assert subject.age_days == 4
