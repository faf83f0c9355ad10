"""The learner of a real-time run, in a process of its own.

`process` is the loop's side, `child` is the other, and `recorded` stands in for both in a replay.
"""
