"""Asks an NI board what it can do, and compares that with the rig's wiring."""

from collections.abc import Iterator
from typing import Any

from rigctl.devices.interfaces import Wiring
from rigctl.errors import suggest

TERMINAL_MODES = {
    "rse": "RSE",
    "nrse": "NRSE",
    "differential": "DIFF",
    "pseudo-differential": "PSEUDO_DIFF",
}


def shortcomings(board: Any, wiring: Wiring, config: Any) -> Iterator[str]:
    model = board.product_type
    if config.model and config.model.casefold() not in model.casefold():
        yield f'the board is a {model}, but the rig file says model = "{config.model}".'
    inputs, outputs, lines, counters = (
        {name.partition("/")[2].lower(): name for name in terminals.channel_names}
        for terminals in (
            board.ai_physical_chans,
            board.ao_physical_chans,
            board.do_lines,
            board.co_physical_chans,
        )
    )
    for used, there in (
        ([wired.channel for wired in wiring.inputs], inputs),
        (wiring.outputs, outputs),
        (wiring.safe_levels, lines),
        ([wiring.pulses.counter] if wiring.pulses else [], counters),
    ):
        for name in (name for name in used if name not in there):
            span = (
                f"It has {next(iter(there))} to {list(there)[-1]}." if there else suggest(name, [])
            )
            yield f"a {model} has no {name}. {span}"

    if (total := config.rate_hz * len(wiring.inputs)) > (most := board.ai_max_multi_chan_rate):
        yield (
            f"{len(wiring.inputs)} inputs at {config.rate_hz} Hz make {total} samples a second, "
            f"but a {model} takes {most:.0f}. Lower rate_hz."
        )
    for wired in (wired for wired in wiring.inputs if wired.channel in inputs):
        mode = wired.terminal or config.terminal
        offered = {kind.name for kind in board.ai_physical_chans[wired.channel].ai_term_cfgs}
        if TERMINAL_MODES[mode] not in offered:
            choices = [name for name, kind in TERMINAL_MODES.items() if kind in offered]
            yield f'{wired.channel} cannot be "{mode}". Choose from: {", ".join(choices)}.'
    if wiring.outputs and outputs:
        low, high = min(ranges := board.ao_voltage_rngs), max(ranges)
        for name, (least, most) in wiring.outputs.items():
            if least < low or most > high:
                yield f"{name} needs {least:g} to {most:g} V, but gives {low:g} to {high:g} V."

    if config.clocked_outputs:
        static = [
            n
            for n in wiring.clocked_lines
            if n in lines and not board.do_lines[n].do_samp_clk_supported
        ]
        can_clock = bool(lines) and board.do_lines[0].do_samp_clk_supported
        if not can_clock or (wiring.outputs and not board.ao_samp_clk_supported):
            yield (
                f'a {model} cannot clock its outputs. Write model = "{model}" in the rig file; it '
                "can then run pulses and steps, but not waveforms."
            )
        elif static:
            yield f"{', '.join(static)} cannot follow the clock. Move them to port0."
