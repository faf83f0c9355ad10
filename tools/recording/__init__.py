"""A run's folder, and the second process, which fills it while the loop runs.

`recorder` is the loop's end, and `second_process` the other.
"""
