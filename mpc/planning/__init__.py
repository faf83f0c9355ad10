"""Chooses the inputs. It reads a model, and never changes it."""
