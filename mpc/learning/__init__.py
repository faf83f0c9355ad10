"""Fits a model to recorded signals, and says how sure that is. It knows no plan."""
