"""Gives a run's controller another worker than its own, for as long as the run lasts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ..scenario import Scenario
from .child import start

if TYPE_CHECKING:
    from ...mpc.adaptive import Adaptive
    from ...mpc.workers import Worker
    from .process import LearnerProcess


def learning_part(controller: object) -> Adaptive | None:
    """If it is svmpc's default controller, or hands over to that, and learns."""
    from ...mpc.adaptive import Adaptive

    policy = getattr(getattr(controller, "controller", controller), "policy", None)
    return policy if isinstance(policy, Adaptive) and policy.learning else None


@contextmanager
def learner_process(scenario: Scenario, own: object = None) -> Iterator[LearnerProcess | None]:
    """If a real-time run of the scenario needs one. `own` replaces the scenario's controller."""
    table = scenario.controller
    learns = learning_part(own) if own else table.kind == "svm-mpc" and table.learn
    if not learns:
        yield None
        return
    with start() as child:  # first, so that it loads while this process does
        try:
            from .process import LearnerProcess

            with closing(LearnerProcess(child, scenario.period)) as process:
                yield process
        finally:
            child.kill()


@contextmanager
def learning_in(worker: Worker | None, controller: object) -> Iterator[None]:
    """Afterwards the controller can be used, copied and pickled as before."""
    if worker is None or (policy := learning_part(controller)) is None:
        yield
        return
    from ...mpc.workers import Scheduled

    policy.steward.worker = worker
    try:
        yield
    finally:
        policy.steward.worker = Scheduled(policy.period)
