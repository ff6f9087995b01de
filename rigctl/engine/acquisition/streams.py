"""The streams that a rig produces."""

from rigctl.devices.hardware import Hardware
from rigctl.model import streams
from rigctl.model.streams import Channel, Stream


def rig_streams(hardware: Hardware, rate_hz: float, inputs: list[Channel]) -> list[Stream]:
    polled = [Channel(name=name, kind="flow", unit="sccm") for name in hardware.meters]
    tick_hz = rate_hz / hardware.board.samples_per_tick
    found = [
        streams.sampled(streams.ANALOG, "int16", rate_hz, inputs),
        streams.sampled(streams.CONTROL, "float32", tick_hz, hardware.layout.channels() + polled),
    ]
    if (camera := hardware.rig.camera) and camera.shape_px:
        frames = Stream(
            name=streams.FRAMES,
            dtype="uint16",
            row_shape=camera.shape_px,
            dimensions=("frame", "row", "column"),
            frame_rate_hz=camera.rate_hz,
            unit="counts",
        )
        found.append(frames)
    if camera:
        found.append(streams.timestamps(streams.EXPOSURES))
    if spikes := hardware.rig.spikes:
        found += [streams.timestamps(f"spikes_{k}", name) for k, name in enumerate(spikes.units)]
        dimensions = ("event", "our_time_and_their_sample")
        found.append(
            Stream(
                name=streams.SYNC, dtype="float64", row_shape=(2,), dimensions=dimensions, unit="s"
            )
        )
    return [*found, streams.event_log()]
