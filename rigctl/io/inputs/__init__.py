"""Reads the files that commands take: panels, waveforms, ROIs, plumes and response tables."""
