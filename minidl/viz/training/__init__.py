"""Views of training: a live monitor, plots of what each layer is doing, and a playground.

What redraws many times a second (`monitor`, `playground`) is SVG, which takes milliseconds.
What is drawn once (`layers`, `distributions`) is matplotlib, so that it can join your own figures.
"""
