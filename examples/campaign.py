"""Does control survive another mass, and missing readings? `svmpc sweep` from Python."""

from svmpc.tools.sweep import sweep

result = sweep(
    "flexible-joint-noisy",
    seeds=2,
    vary={"device.parameters.mass": [0.3, 0.45], "device.faults.nan": [0, 0.05]},
    max_error={"angle": 0.1},
)
for row in result.rows:
    print(row["device.parameters.mass"], row["device.faults.nan"], f"{row['angle_error']:.4f}")
raise SystemExit(result.summary["exit_status"])
