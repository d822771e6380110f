"""md.explain: the usual reasons that a model does not learn.

case       one loss of a Run, with its weights, layers, inputs and predictions picked out
checks     the list of experiments, causes before symptoms. Each has a file of its own.
influence  the experiment that several share: change some inputs, and see what else changes
loss_terms where the loss holds a prediction against its target
report     runs the list, and says what it found and what it could not check
"""
