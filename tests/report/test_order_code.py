import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import rigctl
from rigctl.analysis.order_code import Options, Study
from rigctl.api.order_code import embed_tables, order_code_studies
from rigctl.errors import InputError
from rigctl.io.inputs.amplitudes import read_amplitudes
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.subject import Subject
from rigctl.report.items import Digest, Finding, Missing, Plot
from rigctl.report.order_code import build, pooling
from support.simulated_mice import mice, record

TIMES_S = np.arange(-20, 61) / 100


def digest(animal, odors, onset_s=0.1, n_trials=1, n_rois=20):
    """Each odor's amplitudes are seeded by its name."""
    peaks = np.array([np.random.default_rng(list(odor.encode())).random(n_rois) for odor in odors])
    arrays = {
        "times_s": TIMES_S,
        "dff": peaks[..., None] * (onset_s <= TIMES_S),
        "latency_s": np.full(peaks.shape, onset_s),
        "halves": np.full((2, *peaks.shape), onset_s),
        "n_trials": np.full(len(odors), n_trials),
        "trial_latency_s": peaks,
    }
    summary = {"stimuli": [{"odor": odor} for odor in odors], "example": [0, odors[0]]}
    return Digest(f"{animal}-{odors[0]}", Subject(id=animal), Results(summary, arrays))


def test_loadings_and_days_make_an_animal_and_shared_panels_a_data_set():
    digests = [digest("m1", "abcde"), digest("m1", "fghij"), digest("m1", "a", 0.2, n_trials=3)]
    digests += [digest("m2", "jihgfedcba"), digest("m3", "stuvwxyz"), digest("m3", "q", n_rois=9)]
    (both, third), notes = pooling.datasets(digests, AnalysisSettings())
    assert [[a.name for a in d.study.animals] for d in (both, third)] == [["m1", "m2"], ["m3"]]
    first, second = both.study.animals
    assert first.tuning == pytest.approx(second.tuning)
    assert first.latency_s[0, :2, 0].tolist() == [0.2, 0.1]
    assert len(notes) == 1
    assert "m3-q is not pooled" in notes[0]


def test_the_papers_rule_crosses_the_traces_once_they_are_averaged():
    settings = AnalysisSettings(glomeruli={"method": "osm"}, order_code={"method": "published"})
    each = digest("m", "abcdefgh", onset_s=0.12)
    each.results.arrays["latency_s"][:] = np.nan
    (data,), _ = pooling.datasets([each], settings)
    assert data.study.latency_s == pytest.approx(0.12)


@pytest.mark.parametrize("method", ["recommended", "published"])
def test_every_data_panel_is_drawn_or_named(method):
    animals, odors, _ = mice("cross-animal", 2, sizes=(50, 40))
    options = Options(method=method, max_dims=3, shuffles=20, surrogates=5)
    data = pooling.Dataset(Study(animals, odors, options), [np.zeros((50, 2)), None])
    items = list(build.items([data]))
    titles = [axis.get_title() for i in items if isinstance(i, Plot) for axis in i.figure.axes]
    drawn = set(re.findall(r"\b(?:\d[A-L]|S\d)\b", " ".join(titles)))
    expected = "2C 2D 2E 2F 2G 2H 2I 2J 2K 2L 3A 3B 3D 3E 3F 4G 4K 4L 5A 5B 5C 5D 5E S2 S3 S4"
    assert drawn == set(expected.split())
    assert [i.text for i in items if isinstance(i, Missing)] == [
        "Fig. 2A-B needs sessions with camera frames."
    ]
    (found,) = (item.values for item in items if isinstance(item, Finding))
    assert found[0]["settings"]["method"] == method


def test_tables_are_matched_by_their_odors_names(tmp_path):
    values = np.random.default_rng(0).random((20, 10)).round(3)
    frame = pandas.DataFrame(values, columns=[f"odor {k}" for k in range(10)])
    frame.assign(X=np.arange(20)[::-1], Y=1).to_csv(tmp_path / "a.csv")
    frame.iloc[:, :0:-1].to_csv(tmp_path / "b.csv", index=False)
    np.save(tmp_path / "c.npy", values[:, 1:])
    (a, b), left_out = read_amplitudes([str(tmp_path / name) for name in ("a.csv", "b.csv")])
    assert a.values.tolist() == b.values.tolist() == values[:, 1:].tolist()
    assert (left_out, a.where[0].tolist(), b.where) == (["odor 0"], [1, 19], None)
    with pytest.raises(InputError, match="c does not name its 9 odors"):
        embed_tables([tmp_path / "a.csv", tmp_path / "c.npy"], tmp_path / "out")


@pytest.mark.parametrize(
    ("source", "shape", "ratio"),
    [
        ("ma-2012.xls:GIA0512", (102, 189), (0.28, 0.33)),
        ("burton-2022.mat:respmatrix_omp111*", (115, 187), (0.86, 0.91)),
    ],
)
def test_real_maps_are_embedded_beside_their_shuffles(recordings, tmp_path, source, shape, ratio):
    changes = {"order_code.max_dims": 5}
    embed_tables(f"{recordings}/glomerular-maps/{source}", tmp_path / "out", overrides=changes)
    (found,) = json.loads((tmp_path / "out/results.json").read_text())["order_code"]
    assert (found["n_glomeruli"][0], found["n_odors"]) == shape
    assert ratio[0] < found["space"]["stress"] / found["space"]["shuffled_stress"] < ratio[1]


def test_positions_numbers_and_means_are_no_odors_or_glomeruli(tmp_path):
    rows = [
        "name,Glomerulus ID,x (um),Y_px,a,b",
        "g1,3,5,6,1,2",
        "g2,7,8,1,2,4",
        "Mean,5,6,3,1.5,3",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    ((table,), _) = read_amplitudes([str(tmp_path / "t.csv")])
    assert (table.odors, table.values.tolist()) == (["a", "b"], [[1, 2], [2, 4]])
    assert table.where.tolist() == [[6, 5], [1, 8]]


def test_too_few_odors_are_named_as_the_reason(mouse_session):
    with pytest.raises(InputError, match=r"needs 8 odors.* There are 2"):
        order_code_studies([mouse_session])


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_simulated_mice_give_every_panel(tmp_path):
    sessions = record(
        tmp_path / "mice", 3, n_mice=2, n_odors=14, repeats=1, side_px=80, glomeruli=49
    )
    assert [trial.params["odor"] for trial in sessions[0].trials].count("eugenol") == 4
    page = rigctl.analyze(sessions, tmp_path / "report").read_text(encoding="utf-8")
    results = json.loads((tmp_path / "report/results.json").read_text())
    assert results["problems"] == []
    (found,) = results["order_code"]
    assert not re.search(r"<li>Figs?\. (2[A-L]|3[A-F]|4[G-L]|5 needs binary)", page)
    for task in ("concentrations", "animals"):
        scores = found["held_out"][task]["order"]
        assert scores["accuracy"] > 0.35 > 0.15 > scores["shuffled"]
    assert found["mixtures"]["between"] > 0.8


def test_a_session_of_the_first_format_is_pooled(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "data/format-1.zip", tmp_path)
    sessions = [rigctl.open_session(path) for path in tmp_path.glob("*.zarr")]
    with pytest.raises(InputError, match="needs 8 odors"):
        order_code_studies([session for session in sessions if "glomeruli" in session.results])


def test_the_noise_of_one_loadings_blanks_does_not_set_its_odors_apart():
    digests = [digest("m", "abcdef"), digest("m", "ghijkl")]
    for each in digests:
        each.results.arrays["dff"][:3], each.results.arrays["latency_s"][:3] = 0, np.nan
    clean = pooling.datasets(digests, AnalysisSettings())[0][0].study.tuning
    digests[1].results.arrays["dff"] += np.random.default_rng(0).normal(size=(20, len(TIMES_S)))
    noisy = pooling.datasets(digests, AnalysisSettings())[0][0].study.tuning
    assert noisy == pytest.approx(clean, abs=1e-5)
