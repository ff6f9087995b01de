"""A model session in which two vials may be swapped."""

import numpy as np

from rigctl.analysis.imaging.recognition import Label, OdorTemplates, pattern
from rigctl.model.settings.order_code import DecodingSettings
from rigctl.sim.animals.bulb import Bulb
from rigctl.sim.settings.mouse import MouseSettings
from support.simulated_mice import sniff

TWIN = DecodingSettings().twin_similarity


def session_of(seed, delivered, history_blocks=0, blocks=10, n_odors=14):
    """Single trials at two concentrations. `delivered(odor, block)` is what is in a vial."""
    odors = [f"odor {k}" + " acid" * (k % 4 == 0) for k in range(n_odors)]
    bulb = Bulb(seed, 150, odors, MouseSettings(receptor_seed=seed, receptor_clusters=2))
    rng, memory, hits, alarms, time_s = np.random.default_rng(seed), OdorTemplates(), [], {}, 0
    for block in range(-history_blocks, blocks):
        for k in rng.permutation(2 * n_odors):
            number, ppm, time_s = k // 2, (4, 16)[k % 2], time_s + 10
            real = odors[delivered(number, block) if block >= 0 else number]
            found = pattern(sniff(bulb, odors, {real: 1}, ppm, time_s, rng, (2, 2))[0])
            label = Label(odors[number], str(ppm), frozenset([odors[number]]))
            if block < 0:
                memory.remember(label, found)
                continue
            hits += [memory.name(found)[0] == label.odor] if memory.knows(label.odor) else []
            memory.learn(label, found)
            if doubt := memory.suspicion(label) or memory.twin(label, TWIN):
                alarms.setdefault(frozenset(map(odors.index, (doubt.odor, doubt.resembles))), block)
    return np.mean(hits), alarms
