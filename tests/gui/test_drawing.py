import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyQt5.QtCore import QPointF

from rigctl.analysis.imaging import roi_drawing
from rigctl.engine.rings import Ring
from rigctl.gui.state import roi_tools
from rigctl.gui.widgets import audio
from rigctl.gui.widgets.charts import Chart
from rigctl.gui.widgets.regions import Regions
from rigctl.gui.widgets.sniff_level import gate_level
from rigctl.gui.widgets.traces import Envelope
from rigctl.model.streams import Channel, sampled


def ring_of(rate_hz, n_channels):
    channels = [
        Channel(name=str(k), kind="other", unit="V", scaling=(1, -2)) for k in range(n_channels)
    ]
    ring = Ring(sampled("analog", "int16", rate_hz, channels))
    ring.memory.unlink()
    return ring


@given(st.lists(st.integers(0, 900), min_size=1, max_size=12), st.sampled_from([0.2, 2, 30]))
def test_the_running_envelope_equals_brute_force_however_the_rows_arrive(blocks, span_s):
    ring, size = ring_of(100, 2), int(np.ceil(span_s * 100 / 20))
    envelope = Envelope(ring, span_s, 20)
    rows = np.random.default_rng(0).integers(-999, 999, (sum(blocks), 2), dtype=np.int16)
    for block in np.split(rows, np.cumsum(blocks)):
        ring.write(block)
        envelope.update()
    bins = (1 - 2.0 * rows[: len(rows) // size * size, 1]).reshape(-1, size)[-20:]
    times, values = envelope.curve(1)
    assert np.array_equal(np.sort(values.reshape(-1, 2)), np.c_[bins.min(axis=1), bins.max(axis=1)])
    assert np.allclose(times[::2], (np.arange(len(bins)) - len(bins) + 1) * size / 100)


def test_a_reader_survives_the_closing_of_its_ring():
    ring = ring_of(100, 1)
    ring.write(np.full((5, 1), 7, np.int16))
    view = ring.views(0, 5)[0]
    ring.close()
    assert view.sum() == 35
    assert not Envelope(ring, 0.2, 20).update()


def test_the_sound_keeps_the_pitch_of_spikes_drops_hum_and_has_no_seams():
    ring, times = ring_of(20_000, 1), np.arange(40_000) / 20_000
    volts = 300 * np.sin(2 * np.pi * 1000 * times) + 300 * np.sin(2 * np.pi * 50 * times) + 5000
    sound, heard = audio.Sound(ring, 0), []
    for block in np.array_split(volts.astype(np.int16)[:, None], 67):
        ring.write(block)
        heard.append(sound.more())
    samples = np.concatenate(heard)
    assert len(samples) == pytest.approx(2 * audio.RATE_HZ, abs=150)
    power = np.abs(np.fft.rfft(samples[-audio.RATE_HZ :])) ** 2
    assert power[1000] > 0.99 * power.sum()


def test_rois_are_moved_erased_and_added_by_whole_pixels():
    labels = np.zeros((8, 8), int)
    labels[1:3, 1:3], labels[1:3, 5:7] = 4, 9
    moved = roi_drawing.moved(labels, np.array([1.5, 1.5]), np.array([4.5, 2.5]))
    assert np.argwhere(moved == 4).tolist() == [[2, 4], [3, 4], [3, 5]]
    assert np.array_equal(moved == 9, labels == 9)
    sketch = roi_tools.Sketch(labels)
    sketch.change(roi_drawing.erased(labels, roi_drawing.lasso((8, 8), np.array([[5.2, 2.9]]))))
    square = roi_drawing.lasso((8, 8), np.array([[2, 2], [4, 2], [4, 4], [2, 4]]))
    sketch.change(roi_drawing.added(sketch.labels, square))
    areas = dict(zip(*np.unique(sketch.labels, return_counts=True), strict=True))
    assert areas == {0: 52, 4: 4, 10: 8}


@given(st.lists(st.integers(0, 2**32 - 1), max_size=6))
def test_undo_brings_back_each_earlier_label_image(seeds):
    images = [
        np.random.default_rng(seed).integers(0, 4, (5, 6)) for seed in dict.fromkeys([0, *seeds])
    ]
    sketch = roi_tools.Sketch(images[0].copy())
    for image in images[1:]:
        sketch.change(image.copy(), own_ids=True)
    for image in images[-2::-1]:
        assert sketch.edited
        sketch.undo()
        assert np.array_equal(sketch.labels, image)
    assert not sketch.edited


@pytest.mark.parametrize("zoom", [1, 0.1])
def test_rois_are_filled_and_outlined_where_they_lie(qtbot, zoom):
    labels = np.zeros((1000, 1500), np.int32)
    labels[440:480, 700:750], labels[520:560, 760:800] = 40, 7
    fills = np.array([(255, 0, 0, 255), (0, 0, 255, 255)], np.uint8)
    qtbot.addWidget((chart := Chart("", picture=True)).widget)
    chart.add(Regions(labels, np.array([7, 40]), "#00ff00", only=np.array([1]), fills=fills))
    chart.widget.resize(700, 500)
    chart.widget.show()
    chart.canvas.grab()
    chart.view.scaleBy((zoom, zoom), QPointF(750, 500))
    picture = chart.canvas.grab().toImage()

    def colours(y, *xs):
        spots = (chart.canvas.mapFromScene(chart.view.mapViewToScene(QPointF(x, y))) for x in xs)
        return {picture.pixelColor(spot).name() for spot in spots}

    assert (colours(460, 725), colours(540, 780)) == ({"#0000ff"}, {"#ff0000"})
    assert "#00ff00" in colours(460, *np.arange(696, 704, 0.1))
    assert "#00ff00" not in colours(540, *np.arange(740, 820, 0.1))


def test_a_long_span_fills_in_steps_and_skips_what_it_missed(monkeypatch):
    monkeypatch.setattr("rigctl.gui.widgets.traces._STEP_BYTES", 100)
    envelope = Envelope(ring := ring_of(100, 1), 2, 20)
    for level in (1, 2):
        ring.write(np.full((900, 1), level, np.int16))
        for n_bins in (6, 12, 18, 20):
            assert envelope.update()
            assert envelope.curve(0)[1].tolist() == [1 - 2 * level] * 2 * n_bins


def test_the_sniff_level_is_the_one_that_the_gate_used(mouse_session):
    channel, rate_hz = mouse_session.channels["sniff"], mouse_session.rate_hz("sniff")
    segment = mouse_session.segments[0]
    opening = segment.log.openings[-1]
    signal = segment.signal("sniff", max(opening.trigger_s - 10, 0), opening.trigger_s)
    level = gate_level(signal, rate_hz, channel)
    assert abs(level - opening.threshold_v) < 0.05 * np.ptp(signal)
    assert gate_level(np.zeros_like(signal), rate_hz, channel) is None
