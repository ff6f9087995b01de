"""Changes what a rig file says is in its vials, and leaves the rest as it was written."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import tomlkit
from tomlkit.items import Table

from .rig import Rig

_PLUMBING = ("valve", "flow")  # any other key is about the old contents


def renamed(
    rig: Rig, odors: Mapping[str, str], headspace_ppm: Mapping[str, float]
) -> dict[str, str]:
    """The new name of each vial that changes. A place whose odor has moved is empty."""
    wanted = {odor.casefold() for odor in odors.values()}
    spare = (name for k in count(1) if (name := f"empty {k}") not in rig.vials)
    names = {}
    for name, vial in rig.vials.items():
        held = {name.casefold(), (vial.odor or name).casefold()}
        if name not in odors and held & wanted:
            names[name] = next(spare)
        elif odor := odors.get(name):
            remixed = headspace_ppm.get(odor, vial.headspace_ppm) != vial.headspace_ppm
            if remixed or held & wanted != {odor.casefold()}:
                names[name] = odor
    return names


def with_vials(text: str, names: Mapping[str, str], headspace_ppm: Mapping[str, float]) -> str:
    """The text of a rig file, in which the vials `names` hold their new odors."""
    document: Any = tomlkit.parse(text)
    old, new = document["vials"], tomlkit.table()
    for name, odor in names.items():
        facts = {"headspace_ppm": headspace_ppm[odor]} if odor in headspace_ppm else {}
        for key in [key for key in old[name] if key not in (*_PLUMBING, *facts)]:
            del old[name][key]
        old[name].update(facts)
    # The body also holds the comments between the vials.
    entries: Any = old.value.body if isinstance(old, Table) else old.unwrap().items()
    for key, item in entries:
        new.append(names.get(getattr(key, "key", key), key), item)
    document["vials"] = new
    return tomlkit.dumps(document).replace("\n\n\n", "\n\n")  # tomlkit adds one each time
