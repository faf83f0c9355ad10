"""Makes what a scenario describes: `devices`, `simulations`, and in `build` the loop's parts."""
