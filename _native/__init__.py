"""How the project compiles with numba, and the vector loops that compiled code shares."""
