import json
from pathlib import Path

import pytest
from svmpc.tools import check_latency

BRIEF = {"duration": 0.3, "find_rate": False}


def test_the_timer_under_load(lab):
    options = "--rate 200 --duration 0.3 --load 1 --max-missed 1 --no-find-rate --plot plot.png"
    status, out, _ = lab.svmpc("latency", *options.split())
    assert (status, "pass" in out, "█" in out) == (0, True, True)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_broken_limit_is_status_1_with_its_reason(lab):
    options = "--duration 0.1 --max-missed 1 --max-lateness 1e-10 --no-find-rate --json"
    status, out, _ = lab.svmpc("latency", *options.split())
    assert (status, json.loads(out)["verdict"]) == (1, "fail")
    assert json.loads(out)["reasons"][0].startswith("p99 lateness")


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [({}, "pass"), ({"max_delay": 1e-7}, "fail"), ({"max_lateness": 1e-10}, "inconclusive")],
)
def test_verdicts(lab, limits, verdict):
    assert check_latency(lab.scenario(), max_missed=1, **limits, **BRIEF).verdict == verdict


def test_a_link_is_timed_and_its_highest_rate_found(lab, monkeypatch):
    monkeypatch.setattr("svmpc.tools.latency.verdict._TRIAL", 0.2)
    monkeypatch.setattr("svmpc.tools.latency.verdict._FEWEST", 4)
    port = lab.serve("serial", delay=0.01)["port"]
    result = check_latency(serial=port, rate=20, duration=0.4, max_missed=0.5)
    assert result.times["delay"].percentile(50) > 0.02  # a read and a write
    assert 2 <= result.summary["highest_rate"] <= 50
    assert [reason for _, _, reason in lab.applied()] == ["start"]


def test_a_real_device_moves_only_when_asked(lab):
    path = lab.scenario(device=lab.serve("zmq"))
    check_latency(path, **BRIEF)
    assert [reason for _, _, reason in lab.applied()] == ["start"]
    check_latency(path, actuate=True, **BRIEF)
    assert [reason for _, _, reason in lab.applied()][-2:] == ["write", "stop"]
