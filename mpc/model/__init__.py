"""The fitted model as a value: its terms, what it predicts and how surely, and its stored form.

Nothing here fits a model or plans with one.
"""
