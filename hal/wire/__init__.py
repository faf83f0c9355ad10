"""svmpc's own protocol: its frames, the links that carry them, and its two ends."""
