"""Checks the Alicat emulator with a client that other people wrote. It is no dependency of ours.

python -m pip install alicat && python benchmarks/alicat_client.py
"""

import asyncio
from contextlib import closing

from alicat import FlowController

from rigctl.sim.server.backend import Simulator
from support.zoo import RIG, pseudo_terminal


async def set_and_poll(path, letter):
    async with FlowController(path, letter) as unit:
        await unit.set_flow_rate(42.5)
        return await unit.get()


if __name__ == "__main__":
    with closing(Simulator(RIG, seed=0, stepped=False, faults=[])) as rig:
        for letter, firmware in (("C", "7v09"), ("E", "10v20")):
            with pseudo_terminal(rig.address(), "COM5", 19200) as path:
                state = asyncio.run(set_and_poll(path, letter))
            assert state["setpoint"] == 42.5
            print(firmware, state)
