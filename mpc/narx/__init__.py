"""The thesis's NARX support vector model, and planning on it. `classic` is made of these."""
