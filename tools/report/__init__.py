"""A run's picture and numbers: `digests` reduces it to `curves` and `measures`, for `drawing`.

`windows` picks the samples that a measure is taken over.
"""
