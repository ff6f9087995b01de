"""Flows, valves and the camera, set by hand."""

from rigctl.core.arguments import checked
from rigctl.delivery.compile.plumbing import find_vial
from rigctl.engine import messages
from rigctl.errors import InputError, suggest

from .connection import Connection

_PUFF_PRELOAD_S = 1.0


class ManualControl(Connection):
    """Its commands pass the interlocks, and take effect after `daq.output_lead_s`."""

    @checked
    def set_flow(self, name: str, sccm: float) -> None:
        """Set a flow controller.

        Parameters
        ----------
        name : str
            As in the rig file's [flow.NAME].
        sccm : float
            The flow, in standard cm³ a minute.
        """
        if name not in self.rig.flow:
            raise InputError(f'The rig has no flow "{name}". {suggest(name, self.rig.flow)}')
        self._set_outputs({self._layout.flows[name]: sccm})

    @checked
    def open_vial(self, odor: str) -> None:
        """Open a vial, until `close_vials` or its valve's `max_on_s`.

        Parameters
        ----------
        odor : str
            The vial's name, or that of the odor in it.
        """
        self._set_outputs({self._layout.vials[find_vial(self.rig, odor)]: 1})

    def close_vials(self) -> None:
        """Shut every vial."""
        self._set_outputs(dict.fromkeys(self._layout.vials.values(), 0))

    @checked
    def set_final_valve(self, to_animal: bool) -> None:
        """Switch the final valve.

        Parameters
        ----------
        to_animal : bool
            Whether the odor stream goes to the animal, or to the exhaust.
        """
        if self._layout.final_valve is None:
            raise InputError("The rig has no [final_valve].")
        self._set_outputs({self._layout.final_valve: to_animal})

    @checked
    def set_camera(self, imaging: bool) -> None:
        """Start or stop the camera, and the light with it.

        Parameters
        ----------
        imaging : bool
            Whether to take frames.
        """
        if not self.rig.camera:
            raise InputError("The rig has no [camera].")
        self._set_outputs({self._layout.camera: imaging})

    @checked
    def puff(self, odor: str, duration_s: float = 0.5) -> None:
        """Give an odor at the present flows, and return once the valves have been told to shut.

        Parameters
        ----------
        odor : str
            The vial's name, or that of the odor in it.
        duration_s : float
            How long the animal gets it, in seconds. With a final valve, the odor first fills
            the line for 1 s.
        """
        final_valve = self.rig.final_valve
        preload_s = _PUFF_PRELOAD_S if final_valve else 0
        longest_s = self.rig.vials[find_vial(self.rig, odor)].valve.max_on_s - preload_s
        if not 0.01 <= duration_s <= longest_s:
            raise InputError(f"A puff lasts from 0.01 to {longest_s:g} s, not {duration_s:g}.")
        if final_valve:
            self.set_final_valve(False)
        self.open_vial(odor)
        try:
            if final_valve:
                self.wait(preload_s)
                self.set_final_valve(True)
            self.wait(duration_s)
        except BaseException:
            self.stop(wait=False)
            raise
        if final_valve:
            self.set_final_valve(False)
        self.close_vials()

    def _set_outputs(self, by_column: dict[int, float]) -> None:
        if any(by_column.values()):
            self._restore_flows()
        self._require_open()
        self._supervision.request(messages.SetOutputs(by_column))
