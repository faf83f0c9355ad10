"""A NARX support vector model. `classic` plans on one, and `identify` searches for one."""
