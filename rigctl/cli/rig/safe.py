import rigctl
from rigctl.cli.options import RigFile, Sim


def command(rig: RigFile, sim: Sim = False) -> None:
    """Shut every valve, stop the odor lines and the light, and leave clean air flowing."""
    rigctl.make_safe(rig, sim=sim)
    print("The rig is safe: valves shut, odor lines and light off, and clean air flowing.")
