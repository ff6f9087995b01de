"""A report made on two Dask workers on loopback, against the one made here.

python benchmarks/clusters.py
"""

import tempfile
from pathlib import Path

from support.clusters import local_and_distributed

if __name__ == "__main__":
    for kill in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            print(local_and_distributed(Path(scratch), 6, kill))
