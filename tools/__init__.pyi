from .errors import ScenarioError as ScenarioError
from .latency.verdict import check_latency as check_latency
from .report.drawing import draw_report as draw_report
from .running.replaying import replay as replay
from .running.result import Result as Result
from .running.runner import run as run
from .scenario import Scenario as Scenario
from .scenario import load as load
