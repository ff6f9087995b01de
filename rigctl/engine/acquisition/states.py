"""The states of the acquisition process, and the changes between them that may happen."""

from enum import Enum, auto

from rigctl.core.logs import log


class State(Enum):
    IDLE = auto()
    """Streaming under manual control, with nothing being recorded."""
    PREPARING = auto()
    """A recording has been requested. The camera must rest first, and the flows reach idle."""
    AWAITING_TRIGGER = auto()
    """The recording has begun, but the board's clock waits for the start trigger."""
    RECORDING = auto()
    FINISHING = auto()
    """The recording ends once its last frames and spikes are in. The outputs stay as they are."""
    STOPPING = auto()
    """The outputs have been cut. It is over when every device has confirmed that."""


TRANSITIONS = {
    State.IDLE: {State.PREPARING, State.STOPPING},
    State.PREPARING: {State.AWAITING_TRIGGER, State.RECORDING, State.FINISHING, State.STOPPING},
    State.AWAITING_TRIGGER: {State.RECORDING, State.FINISHING, State.STOPPING},
    State.RECORDING: {State.FINISHING, State.STOPPING},
    State.FINISHING: {State.STOPPING, State.IDLE},
    State.STOPPING: {State.IDLE},
}


class StateMachine:
    def __init__(self) -> None:
        self.state = State.IDLE

    @property
    def is_ending(self) -> bool:
        return self.state in (State.FINISHING, State.STOPPING)

    def may_enter(self, state: State) -> bool:
        return state in TRANSITIONS[self.state]

    def enter(self, state: State) -> None:
        if not self.may_enter(state):
            raise AssertionError(f"acquisition cannot go from {self.state.name} to {state.name}")
        log.info("%s -> %s", self.state.name, state.name)
        self.state = state
