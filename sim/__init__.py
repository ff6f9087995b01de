"""An emulated rig and its animals, behind the wire of the real drivers. Also replay."""
