"""The plant of bench.toml."""

from svmpc.plants import Signal, plant


@plant(
    state=[0.0],
    inputs=[Signal("drive", 0, 100, "%")],
    outputs=[Signal("speed", 0, 100, "rev/s")],
    period=0.02,
    step=0.02,
)
def motor(x, u, lag=0.25):
    return [(u[0] - x[0]) / lag], [x[0]]
