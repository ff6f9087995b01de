"""What drivers implement, the wire under them, and the rig that they make up."""
