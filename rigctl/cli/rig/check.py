import rigctl
from rigctl.cli.options import Changes, MaxTrials, ProtocolFile, RigFile, Sim, overrides


def command(
    protocol: ProtocolFile,
    rig: RigFile,
    max_trials: MaxTrials = None,
    changes: Changes = None,
    sim: Sim = False,
) -> None:
    """Check that a rig can run a protocol, and say what it will take."""
    plan = rigctl.check(protocol, rig, max_trials=max_trials, overrides=overrides(changes), sim=sim)
    print("\n".join(plan.describe()))
