"""From a log to a twin, and from the twin to many simulated runs. Only the rig comes after."""

import tempfile
from pathlib import Path

import numpy as np
from svmpc.mpc import Model
from svmpc.mpc.identify import identify
from svmpc.tools.sweep import sweep

SCENARIO = """
period = 1
duration = 400

[device]
kind = "sim"
plant = "oven.npz"
noise = 0.05

[[inputs]]
name = "heat"
min = 0
max = 100

[[outputs]]
name = "temperature"
range = [20, 80]
setpoint = [[0, 40], [200, 55]]

[controller]
model = "oven.npz"
"""

# A stand-in for your own log: an oven that loses heat faster the hotter it is.
random, temperature = np.random.default_rng(0), [20.0]
heat = random.uniform(0, 100, 20).repeat(40)
for power in np.append(np.zeros(3), heat[:-4]):
    rise = temperature[-1] - 20
    temperature.append(temperature[-1] + (0.8 * power - rise - 0.006 * rise**2) / 30)
readings = temperature + random.normal(0, 0.05, len(heat))

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "oven.npz")
    identify(heat, readings, period=1).mpc.save(file, ["heat", "temperature"])  # svmpc identify

    model = Model.load(file)  # svmpc inspect
    for level in (20, 80):
        ((found,),) = model.traits(model.point(u=[level]))
        print(f"at {level}%: gain {found.gain:.2f}, response time {found.response_time:.0f} s")

    (scenario := Path(folder, "oven.toml")).write_text(SCENARIO)
    result = sweep(scenario, seeds=4, max_error={"temperature": 1.5})  # svmpc sweep
print(result.summary["mean_abs_error"])
raise SystemExit(result.summary["exit_status"])
