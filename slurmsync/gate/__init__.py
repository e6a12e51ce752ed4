"""What every step must pass, whichever feature or command asks for it. No I/O, no clock.

`guards.py` refuses a step that would override a person, end a job, or rest on a failed read.
`hands_off.py` applies the pause and the holds, `brake.py` holds back too many harmful steps at
once, and `second_look.py` says which steps still hold on a fresh reading. `actions.py` has what
else each action needs. The executor, in `engine/`, takes every step through all of these.
"""
