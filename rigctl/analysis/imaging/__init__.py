"""The steps from camera frames to glomerular responses. `glomeruli` puts them together."""
