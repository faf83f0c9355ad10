from types import SimpleNamespace

import numpy as np
import pytest
from svmpc.mpc import SvmMpc
from svmpc.plants import PLANTS, Simulation


@pytest.fixture
def told():
    """What a user tells the controller about a built-in plant."""

    def told(name):
        plant = PLANTS[name]
        return {
            "u_bounds": [(each.low, each.high) for each in plant.inputs],
            "y_range": [(each.low, each.high) for each in plant.outputs],
            "u0": [each.start for each in plant.inputs],
        }

    return told


@pytest.fixture
def drive(told):
    """Run a plant along set points that each last `hold` samples."""

    def drive(plant, levels, controller=None, hold=100, spoil=lambda k, y: y, ahead=1, **world):
        simulation = Simulation(PLANTS[plant], **world) if isinstance(plant, str) else plant
        controller = controller or SvmMpc(**told(plant))
        ref, y, u, status = np.repeat(np.reshape(levels, (len(levels), -1)), hold, 0), [], [], []
        for k in range(len(ref)):
            y.append(simulation.output.copy())
            u.append(controller.step(spoil(k, simulation.read()), ref[k : k + ahead]))
            status.append(controller.status)
            simulation.advance(u[-1])
        error = abs(np.array(y) - ref).reshape(len(levels), hold, -1).max(axis=2)
        return SimpleNamespace(
            y=np.array(y),
            u=np.array(u),
            status=np.array(status),
            error=error.mean(axis=1),
            settled=error[:, -hold // 5 :].mean(axis=1),
            controller=controller,
            simulation=simulation,
        )

    return drive
