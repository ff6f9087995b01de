"""Runs the speed benchmarks: all of them, or those that are named.

python -m pip install ".[peers]" && python benchmarks/peers.py [NAME...]
"""

import pkgutil
import sys
from importlib import import_module

import speed

if __name__ == "__main__":
    for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(speed.__path__)]:
        print(f"-- {name}", flush=True)
        import_module(f"speed.{name}").main()
