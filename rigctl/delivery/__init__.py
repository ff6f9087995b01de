"""From a requested stimulus to flows and valves, under the interlocks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"tuning.tuner": ["tune"]}
)
