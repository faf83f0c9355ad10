"""Reads users' files: a `table` of any layout, its `times`, and its `signals` on an even grid."""
