"""`svmpc separate`: a table's `groups`, and their separation as `results` and as a `plot`."""
