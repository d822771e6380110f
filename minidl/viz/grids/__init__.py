"""A tensor as a grid of cells, for the stepper and for a cell's last line. Start with `grid`.

slices, excerpts          which cells are shown
digits, heatmap, photos   how a cell looks
rulers, overlays          what is written around the cells, and drawn over them
multiples, gallery        several slices at once: to choose among, or each under its name
"""
