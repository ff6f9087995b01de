import rigctl

from .options import Changes, MaxTrials, ProtocolFile, RigFile, overrides


def command(
    protocol: ProtocolFile, rig: RigFile, max_trials: MaxTrials = None, changes: Changes = None
) -> None:
    """Check that a rig can run a protocol, and say what it will take."""
    plan = rigctl.check(protocol, rig, max_trials=max_trials, overrides=overrides(changes))
    print("\n".join(plan.describe()))
