import numpy as np
import pytest

from rigctl.sim.animals.bulb import Bulb
from rigctl.sim.animals.optics import Optics
from rigctl.sim.animals.tissue import Scene
from rigctl.sim.settings.mouse import MouseSettings


def optics(seed, **keys):
    return Optics(seed, np.zeros(16), (64, 64), MouseSettings(**keys))


def test_mice_share_receptors_but_not_positions():
    one, other = (
        Bulb(seed, n, ["a"]).inhale(0, np.array([10.0])) for seed, n in ((0, 90), (1, 60))
    )
    assert one[:60] == pytest.approx(other, nan_ok=True)
    assert np.abs(optics(0).centres_px - optics(1).centres_px).mean() > 10


def test_a_mouse_lies_elsewhere_on_another_day_but_keeps_its_shape():
    one, other = (optics(day, mouse=4, day=day).centres_px for day in (0, 1))
    assert np.abs(one - other).max() > 1
    assert np.linalg.norm(one - one[0], axis=1) == pytest.approx(
        np.linalg.norm(other - other[0], axis=1)
    )


def test_one_cluster_prefers_acids_and_a_hull_has_no_inside():
    settings = MouseSettings(receptor_clusters=2, receptor_cloud="hull")
    bulb = Bulb(0, 300, ["butyric acid"], settings)
    responders = np.isfinite(bulb.inhale(0, np.array([10.0])))
    assert np.mean(bulb.clusters[responders] == 0) > 0.7
    first = bulb.receptors[bulb.clusters == 0]
    radii = np.linalg.norm(first - first.mean(axis=0), axis=1)
    assert radii.std() < 0.1 * radii.mean()


def test_a_response_scatters_the_stated_share_of_its_light():
    dff = np.eye(16)[np.linalg.norm(optics(0).centres_px - 32, axis=1).argmin()]
    added = []
    for share in (0, 0.5):
        scenes = [Scene(size * dff, np.zeros(2), np.ones((3, 3))) for size in (0, 20)]
        added.append(np.diff(optics(0, scattered_light=share).render(scenes).sum((1, 2), int)))
    assert 1.25 < added[1] / added[0] < 1.5  # some of it leaves the field
