"""The controller alone, in a loop of your own."""

import math

from svmpc.mpc import SvmMpc

mpc = SvmMpc(u_bounds=(0, 10), y_range=(0, 5))
level = 0.0
for k in range(400):
    (inflow,) = mpc.step(level, 2.0 if k < 250 else 3.0)
    level = max(level + 0.1 * inflow - 0.35 * math.sqrt(level), 0.0)

print(f"level {level:.3f}, status {mpc.status}")
assert abs(level - 3) < 0.05
