import re
import tomllib
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigctl
from rigctl.api.panels import load_vials, plan_loadings
from rigctl.config import vials
from rigctl.delivery import loadings
from rigctl.engine.supervisor.supervision import claim
from rigctl.errors import InputError, RunError
from rigctl.model.panel import Panel, Stimulus
from rigctl.protocols import OdorPanel
from rigctl.protocols.starters import MOUSE

TWO_LINES = rigctl.load_rig(MOUSE / "rig-two-lines.toml")
CSV = """Odor,Class,Dilution,Mixed with,Share,Steps,Supplier
oil,solvent,,,,,
a,acid,,,,,x
"b,1",ester,1%,,,,
a,,0.05,c,0.2,,
C,,0.04,d,,4,
"""


def whole(tmp_path, text, **keys):
    (tmp_path / "p.csv").write_text(text, encoding="utf-8")
    return OdorPanel(panel=tmp_path / "p.csv", **keys).whole_panel()


def test_a_table_gives_concentrations_mixtures_morphs_and_a_blank(tmp_path):
    panel = whole(tmp_path, CSV, dilutions=[0.02, 0.08])
    morphs = [f"c + d {ratio} 4%" for ratio in ("75:25", "50:50", "25:75")]
    expected = ["a 2%", "a 8%", "b,1 1%", "a + c 80:20 5%", *morphs, "c 4%", "d 4%"]
    assert [stimulus.condition for stimulus in panel.stimuli] == expected
    assert (panel.blank_vial, panel.stimuli[0].chemical_class) == ("oil", "acid")
    pandas.read_csv(tmp_path / "p.csv").to_excel(tmp_path / "p.xlsx", index=False)
    assert OdorPanel(panel=tmp_path / "p.xlsx", dilutions=[0.02, 0.08]).whole_panel() == panel


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,class\na,b\n", 'needs a column headed "odor"'),
        ("odor,dilutoin\na,0.1\n", 'Did you mean "dilution"|could mean'),
        ("odor,concentration\na,0.1\n", "could mean several things"),
        ("odor,dilution\na,5\n", r"entry 1 \(a\): dilution: .*less than 1"),
        ("odor,dilution\na,1:100\n", 'one number, not "1:100"'),
        ("odor,dilution\n,0.1\nb,0.1\n", "entry 1: odor"),
        ("odor,class\na,x\nA,x\n", "twice"),
        ("odor,mixed_with\na,b\nb,a\n", "twice"),
        ("odor,class\na,x\n3,3-dimethylbutanal,y\nb,z\n", "no header"),
        ("odor,steps\na,4\n", "needs mixed_with"),
    ],
)
def test_a_table_that_is_not_clear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        whole(tmp_path, text)


def test_a_mixture_divides_its_dilution_between_two_lines():
    mixture = Stimulus(odor="eugenol", mixed_with="hexanal", share=0.25, dilution=0.08)
    protocol = OdorPanel(stimuli=[mixture], repeats=1, blanks_per_block=0)
    (trial,) = protocol.trials(np.random.default_rng(0))
    for phase in trial.phases[:4]:
        assert [(c.odor, c.dilution) for c in phase.components] == [
            ("eugenol", 0.06),
            ("hexanal", 0.02),
        ]
    assert rigctl.check(protocol, TWO_LINES).order == ("eugenol + hexanal 75:25",)


@given(st.sets(st.frozensets(st.integers(0, 24), min_size=1, max_size=2), min_size=1, max_size=60))
def test_loadings_give_every_stimulus_once_and_do_not_depend_on_what_is_loaded(groups):
    names = [[f"o{k}" for k in sorted(group)] for group in sorted(groups, key=sorted)]
    stimuli = [Stimulus(odor=n[0], mixed_with=n[1] if n[1:] else None) for n in names]
    panel, text = Panel(stimuli).completed([0.05]), (MOUSE / "rig-two-lines.toml").read_text()
    found = loadings.split(panel, TWO_LINES)
    assert Counter(s for loading in found for s in loading.stimuli) == Counter(panel.stimuli)
    changes = vials.renamed(TWO_LINES, found[-1].odors, {})
    rig = rigctl.Rig.model_validate(tomllib.loads(vials.with_vials(text, changes, {})))
    assert loadings.absent(found[-1].stimuli, rig) is None
    assert [v.valve for v in rig.vials.values()] == [v.valve for v in TWO_LINES.vials.values()]
    assert [each.stimuli for each in loadings.split(panel, rig)] == [each.stimuli for each in found]


@pytest.mark.parametrize(
    ("name", "odors", "mixtures", "concentrations"),
    [("odor-space", 65, 0, 2), ("cross-animal", 8, 16, 2), ("morphs", 53, 57, 1)],
)
def test_the_starters_have_the_papers_sizes_and_pass_their_check(
    name, odors, mixtures, concentrations
):
    stimuli = rigctl.load_protocol(MOUSE / f"{name}.toml").whole_panel().stimuli
    counts = Counter(bool(stimulus.mixed_with) for stimulus in stimuli)
    assert (counts[False], counts[True]) == (odors * concentrations, mixtures * concentrations)
    plan = rigctl.check(MOUSE / f"{name}.toml", TWO_LINES, overrides={"repeats": 1})
    assert "blank" in plan.order


def test_a_loading_runs_only_once_the_rig_file_holds_it(tmp_path):
    rigctl.init("mouse", tmp_path)
    files, once = (tmp_path / "odor-space.toml", tmp_path / "rig.toml"), {"repeats": 1}
    planned = plan_loadings(*files, sheet=tmp_path / "sheet.html", overrides=once)
    assert len(planned) == (tmp_path / "sheet.html").read_text().count("<section>") == 11
    before = files[1].read_text()
    assert load_vials(*files, 2, confirm=lambda places: False) == []
    assert files[1].read_text() == before
    for number in (2, 11, 1):
        with pytest.raises(InputError, match=f"rigctl load .* --loading {number}"):
            rigctl.check(*files, overrides=once | {"loading": number})
        load_vials(*files, number)
        assert (
            rigctl.check(*files, overrides=once | {"loading": number}) == planned[number - 1].plan
        )
        held = zip(rigctl.load_rig(files[1]).vials, planned[number - 1].places, strict=True)
        assert all(place.odor in (name, None) for name, place in held)
    comments = lambda text: [line for line in text.splitlines() if "#" in line]  # noqa: E731
    assert comments(files[1].read_text()) == comments(before)


def test_a_sheet_that_no_longer_gives_the_places_is_refused(tmp_path):
    rigctl.init("mouse", tmp_path)
    files = OdorPanel(odors=["limonene", "eugenol"], repeats=1), tmp_path / "rig-two-lines.toml"
    (printed,) = plan_loadings(*files, sheet=tmp_path / "sheet.html")
    assert f"--code {printed.code}" in (tmp_path / "sheet.html").read_text()
    assert load_vials(*files, code=printed.code.lower()) == []
    load_vials(tmp_path / "odor-space.toml", files[1], 3)
    with pytest.raises(InputError, match="other places"):
        load_vials(*files, code=printed.code)
    (again,) = plan_loadings(*files)
    assert again.places != printed.places
    assert load_vials(*files, code=again.code)


def test_vials_are_not_renamed_under_a_connected_program(tmp_path):
    rigctl.init("mouse", tmp_path)
    with ExitStack() as stack, pytest.raises(RunError, match="Another rigctl"):  # noqa: PT012
        claim(stack, TWO_LINES, sim=False)
        load_vials(tmp_path / "odor-space.toml", tmp_path / "rig-two-lines.toml", 2)
    assert rigctl.load_rig(tmp_path / "rig-two-lines.toml").vials == TWO_LINES.vials


def test_the_blank_standards_and_the_reference_stay_and_are_on_every_sheet(tmp_path):
    text = (MOUSE / "rig-two-lines.toml").read_text()
    text = text.replace('driver = "pid"', 'driver = "pid"\nreference = "eugenol"')
    text = re.sub(r'("limonene" = .*) }', r"\1, standard = true }", text)
    (rig := tmp_path / "rig.toml").write_text(text)
    odors = [*(f"o{k}" for k in range(20)), "Eugenol"]
    protocol = OdorPanel(odors=odors, blank_vial="Mineral Oil", repeats=1)
    for planned in plan_loadings(protocol, rig):
        at = [planned.places[k].odor for k in (0, 5, 15)]
        assert at == ["Mineral Oil", "Eugenol", "limonene"]
        load_vials(protocol, rig, planned.number)
        now = rigctl.load_rig(rig).vials
        assert all(now[n] == TWO_LINES.vials[n] for n in ("mineral oil", "eugenol"))
        assert now["limonene"].standard


def test_vials_written_as_tables_of_their_own_are_renamed_and_forget_their_old_contents():
    text = '[vials.a]\nvalve.line = "x"\nodor = "old"\nheadspace_ppm = 3\n'
    text += '[daq]\n[vials.b]\nflow = "f"\n'
    after = tomllib.loads(vials.with_vials(text, {"a": "b", "b": "c"}, {"c": 5}))
    assert after["vials"] == {"b": {"valve": {"line": "x"}}, "c": {"flow": "f", "headspace_ppm": 5}}


def test_a_stable_condition_ends_and_the_blanks_end_with_the_last():
    protocol = OdorPanel(odors=["a", "b"], stop_at_confidence=0.9)
    found = {"a": {"n_trials": 3, "primacy_confidence": 0.95}}
    found["b"] = {"n_trials": 3, "primacy_confidence": 0.8}
    results = {"glomeruli": found, "imaging": {}}
    assert [bool(protocol.enough(c, results)) for c in ("a", "b", "blank")] == [True, False, False]
    found["b"] = found["a"]
    assert protocol.enough("blank", results)
    assert (protocol.adaptive, OdorPanel(odors=["a"]).adaptive) == (True, False)


@pytest.fixture(autouse=True)
def own_locks(monkeypatch, tmp_path):
    """`load_vials` takes the real rig's lock, which other tests may hold."""
    monkeypatch.setattr("rigctl.core.locks.shared_folder", lambda: tmp_path)
