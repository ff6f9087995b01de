import rigctl

from .options import RigFile, Sim


def command(rig: RigFile, sim: Sim = False) -> None:
    """Shut every valve, switch the light off, and set the idle flows."""
    rigctl.make_safe(rig, sim=sim)
    print("The rig is safe: no odor, no light, and clean air at the idle flows.")
