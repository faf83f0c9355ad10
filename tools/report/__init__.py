"""A run's picture and numbers: `digests` reduces it to `curves` and `measures`, for `drawing`."""
