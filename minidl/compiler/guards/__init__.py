"""Guards: what a trace took for granted besides its arguments, checked before each call.

A trace keeps ops and nothing else. Whatever else Python did on the way, it will not do again. So
what it read must still be the same, and it must have changed nothing. Read in this order:

    guard.py      one assumption, and how to check it
    watch.py      which code ran during the trace
    mentions.py   which names that code uses
    reach.py      which values those names lead to

Two files are lists to look things up in: values.py has what the guards know of Python's types, and
questions.py what a tensor without data cannot answer.
"""
