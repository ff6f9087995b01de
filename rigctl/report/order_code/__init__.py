"""The data panels of Samoilova et al., Figs. 2-5 and S2-S4."""
