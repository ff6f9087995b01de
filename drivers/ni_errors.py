"""Plain words for the NI-DAQmx errors that a rig is likely to meet."""

ADVICE = {
    (-200290, -200621, -200016, -200018): (
        "the outputs ran out of samples, because the computer fell behind. Close other programs, "
        "or raise daq.output_lead_s."
    ),
    (-200279, -200361, -200010): (
        "input samples were lost, because the computer fell behind. Close other programs, or "
        "lower daq.rate_hz."
    ),
    (-200284, -200292): "the board has stopped moving samples. Check its cable and its power.",
    (-200462,): "the outputs were started with nothing to play. Please report this to rigctl.",
    (-200561,): "a setpoint lies outside an analog output's range. Check setpoint_v.",
    (-200077,): "the board does not support a setting. `rigctl doctor` compares it with the rig.",
    (-201062,): "those lines cannot follow the clock. Wire all but the final valve to port0.",
    (-200303,): "the digital lines have no clock. On this board they need an analog task's.",
    (-50103, -200587): "another program is using the board. Close it, and any NI MAX test panel.",
    (-201003, -88709): "the board has gone. Check its cable and its power.",
    (-200662,): "the board has no watchdog. Set daq.watchdog = false.",
    (-200678,): "the board's watchdog shut the valves, because the computer stopped responding.",
}
_WITH_DETAIL = (-200077,)


def word(code: int, driver_text: str) -> str:
    advice = next((text for codes, text in ADVICE.items() if code in codes), None)
    quoted = " ".join(driver_text.split("Task Name:")[0].split("Status Code:")[0].split())
    detail = f": {quoted}" if code in _WITH_DETAIL else ""
    return f"{advice or quoted} (NI-DAQmx error {code}{detail})"
