"""Each device, as its real driver sees it over the wire."""
