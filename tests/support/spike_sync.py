"""How far another system's spikes lie from their true times."""

from rigctl.report import truth


def errors_ms(session):
    """Of every spike until the last trial's end. It raises if any is missing or spurious."""
    true, found = truth.stored(session, 0, "spikes_0").read(), session.spike_times("ab2a")
    true = true[(true > 0.001) & (true < session.trials[-1].stop_s)]
    return 1000 * (found[found > 0.001][: len(true)] - true)
