"""Runs the speed benchmarks: all of them, or those that are named.

python -m pip install -e ".[test,peers]" && python benchmarks/peers.py [NAME...]
"""

import pkgutil
import sys
from importlib import import_module

import speed

if __name__ == "__main__":
    known = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    print(f"RIGCTL_SEED={speed.SEED} draws these inputs again.")
    for name in sys.argv[1:] or known:
        print(f"-- {name}", flush=True)
        import_module(f"speed.{name}").main()
