"""`svmpc identify`: `fitting` makes a model of a log, and `results` shows how well it does."""
