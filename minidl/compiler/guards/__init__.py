"""Guards: how a compiled function knows that its trace still holds.

A trace keeps ops, and nothing else that Python did. So just before any code runs in a trace, follow
each name that it uses, and note the value that is there. Such a note is a *guard*.

    A guard is broken when the trace ends:  the code wrote there. Undo that, and do not compile.
    A guard is broken before a later call:  the code would now read something else. Trace again.
    The code does what no guard can note:   do not compile.

Read guard.py (a note), watch.py (which code runs), mentions.py (which names it uses) and reach.py
(where they lead). checker.py makes the check fast. values.py and questions.py are lists to look in.
"""
