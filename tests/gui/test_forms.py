# ruff: noqa: RUF012
import tomllib
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field
from PyQt5.QtWidgets import QLabel

import rigctl
from rigctl.config import files
from rigctl.core import registry
from rigctl.errors import InputError
from rigctl.gui.state import protocol_file
from rigctl.gui.widgets.forms import Form
from rigctl.model.base import FilePath, Settings
from rigctl.protocols.starters import FLY, MOUSE

STARTERS = [path for folder in (FLY, MOUSE) for path in protocol_file.beside(folder / "rig.toml")]


class Step(Settings):
    ppm: float = Field(gt=0)
    name: str = "step"


class Lab(Settings):
    """What a lab's plug-in might declare."""

    gap_s: float = Field(0.5, ge=0.1, le=9, description="Between <b>two</b> pulses.")
    levels: list[float] = [1, 2]
    odors: list[str] = []
    places: list[tuple[float, float]] = [(0, 1)]
    side: Literal["left", "right"] | None = None
    camera: bool = True
    code: str | None = None
    table: FilePath | None = None
    steps: list[Step] = []
    first: Step = Step(ppm=3)
    extra: Step | None = None
    weights: dict[str, float] = {}


def form_of(qtbot, values, folder=Path()):
    qtbot.addWidget(form := Form(Lab.model_json_schema(), values, lambda: None, folder))
    return form


def box(form, key):
    return form.locate(key)[0].box


@pytest.mark.parametrize("path", STARTERS, ids=lambda path: path.name)
def test_an_untouched_form_holds_exactly_its_file(qtbot, path):
    draft, schema = protocol_file.read(path)
    keys = tomllib.loads(path.read_text(encoding="utf-8"))
    del keys["protocol"]
    qtbot.addWidget(form := Form(schema, keys, lambda: None, path.parent))
    assert (form.value(), draft.saved) == (keys, draft.keys)


def test_every_registered_protocol_has_a_box_for_each_key(qtbot, tmp_path):
    for kind in registry.names("protocol"):
        schema = protocol_file.blank(kind, tmp_path)[1]
        qtbot.addWidget(form := Form(schema, {}, lambda: None, tmp_path))
        assert set(registry.load("protocol", kind).model_fields) - {"function"} <= {
            key for key, _, _ in form.walk()
        }
        assert form.value() == {}


def test_what_is_typed_becomes_the_model(qtbot, tmp_path):
    form = form_of(qtbot, {"steps": [{"ppm": 1}]}, tmp_path)
    typed = {"gap_s": " .25 ", "levels": "4; 5 6, 7", "places": "[[1, 2], [3, 4]]", "code": "007"}
    typed |= {"table": '"my table.csv"', "weights": "{a = 1}", "first.name": "x", "extra.ppm": "2"}
    form.locate("steps")[0].add.click()
    for key, text in (typed | {"steps.1.ppm": "8"}).items():
        box(form, key).setText(text)
    form.locate("extra")[0].used.setChecked(True)
    box(form, "odors").setPlainText("2,3-butanedione\n\n hexanal ")
    box(form, "side").setCurrentText("right")
    box(form, "camera").setCurrentText("no")
    form.move_to(tmp_path / "elsewhere")
    assert files.validate(Lab, form.value(), "", tmp_path / "elsewhere") == Lab(
        gap_s=0.25,
        levels=[4, 5, 6, 7],
        odors=["2,3-butanedione", "hexanal"],
        places=[(1, 2), (3, 4)],
        side="right",
        camera=False,
        code="007",
        table=str(tmp_path / "my table.csv"),
        steps=[Step(ppm=1), Step(ppm=8)],
        first=Step(ppm=3, name="x"),
        extra=Step(ppm=2),
        weights={"a": 1},
    )
    captions = [label.text() for label in form.findChildren(QLabel)]
    assert {"Gap (s)", "≥ 0.1, ≤ 9"} <= set(captions)
    assert "&lt;b&gt;two" in form.locate("gap_s")[0].toolTip()


@pytest.mark.parametrize(
    ("values", "key", "words"),
    [
        ({"gap_s": "0,5"}, "gap_s", "in seconds"),
        ({"gaps_s": 1}, "gaps_s", 'Did you mean "gap_s"'),
        ({"steps": [{"ppm": 1}, {"ppm": -1}]}, "steps.1.ppm", "greater than 0"),
        ({"odors": "hexanal"}, "odors", "valid list"),
        ({"side": "up"}, "side", "'left' or 'right'"),
        ({"first": 3}, "first", "valid dictionary"),
    ],
)
def test_a_wrong_value_is_kept_and_its_error_stands_under_its_box(qtbot, values, key, words):
    form = form_of(qtbot, values)
    assert form.value() == values
    with pytest.raises(InputError) as error:
        files.validate(Lab, form.value(), "C:/my: file.toml")
    assert form.show_errors(str(error.value), "C:/my: file.toml") == ""
    assert words in form.locate(key)[1].text()


@pytest.mark.parametrize("text", ["0,05", "0,5; 1,5", "0,5 1,5"])
def test_a_decimal_comma_in_a_list_is_refused_and_not_misread(qtbot, text):
    form = form_of(qtbot, {})
    box(form, "levels").setText(text)
    with pytest.raises(InputError, match="levels"):
        files.validate(Lab, form.value(), "")


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_saving_keeps_comments_line_ends_and_edits_made_elsewhere(tmp_path, start, newline):
    lines = [b"# Mine", b'protocol = "staircase"', b"repeats = 3  # few", b"step_s = 2"]
    lines += [b"interval_s = 5", b"", b"[analysis.lnp]", b"kernel_s = 0.2  # short", b""]
    (path := tmp_path / "p.toml").write_bytes(start + newline.join(lines))
    draft = protocol_file.read(path)[0]
    path.write_bytes(path.read_bytes().replace(b"interval_s = 5", b"interval_s = 9"))
    keys = {k: v for k, v in draft.keys.items() if k != "step_s"} | {"repeats": 4, "odor": "é"}
    keys["analysis"] = {"lnp": {"kernel_s": 0.25}, "spikes": {"threshold_sd": 6}}
    draft = protocol_file.ProtocolDraft(path, keys, draft.saved)
    protocol_file.save(draft, copy := tmp_path / "copy.toml")
    assert files.read_toml(copy, "") == keys
    copy.unlink()

    held = protocol_file.save(draft, path).saved
    assert files.read_toml(path, "") == held == keys | {"interval_s": 9}
    saved = path.read_bytes()
    assert all(part in saved for part in (b"# Mine", b"repeats = 4  # few", b"0.25  # short"))
    assert saved.count(b"\n") == saved.count(newline)
    assert rigctl.load_protocol(path).analysis.spikes.threshold_sd == 6
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="never overwrites"):
        protocol_file.save(protocol_file.blank("staircase", tmp_path)[0], path)


def test_a_new_table_does_not_take_in_the_keys_below_a_dotted_one(tmp_path):
    text = 'protocol = "staircase"\nanalysis.lnp.kernel_s = 0.2\nrepeats = 2  # few\n'
    (path := tmp_path / "p.toml").write_text(text)
    saved = tomllib.loads(text)
    keys = saved | {"analysis": saved["analysis"] | {"spikes": {"threshold_sd": 6}}}
    protocol_file.save(protocol_file.ProtocolDraft(path, keys, saved), path)
    assert tomllib.loads(path.read_text()) == keys
    assert "# few" in path.read_text()
