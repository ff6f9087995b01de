"""The data panels of Figs. 2 to 9 of Kim, Lazar and Slutskiy (2011)."""
