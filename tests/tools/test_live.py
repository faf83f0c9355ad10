"""The live page's server and client, mostly through a real run on loopback."""

import asyncio
import json
import signal
import socket
import subprocess
import threading
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from svmpc import rt, tools
from svmpc.tools.live import Client, LiveError, board, orders
from svmpc.tools.live.bridge import LOOPBACK, Bridge
from svmpc.tools.live.messages import Setup
from svmpc.tools.live.questions import question
from svmpc.tools.live.server import marker, stay
from svmpc.tools.live.site import Site
from svmpc.tools.live.steering import Steering
from svmpc.tools.parts import build

PATIENT = {"stall": 60, "no_reading": 60, "missed_share": 1}  # the machine may be loaded


def start(lab, **changes):
    path = lab.scenario(**{"duration": 300, "safety": PATIENT} | changes)
    run = lab.spawn("run", path, "--live", "--json", "--out", "run", stderr=subprocess.PIPE)
    client = Client("run", patience=120)
    lab.until(lambda: client.state()["latest"])
    return run, client


def request(client, method, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(client.url).netloc, timeout=20)
    try:
        connection.request(method, path, body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def steering_of(scenario):
    return Steering(scenario, build.controller(scenario), build.references(scenario, 1), [0.0])


def server_of(run):
    children = psutil.Process(run.pid).children()
    return next(each for each in children if "live.server" in " ".join(each.cmdline()))


def test_a_trip_is_served_after_the_run_until_another_needs_the_port(lab):
    scenario = tools.load(lab.scenario(inputs={"safe": None}))
    with Bridge(scenario, steering_of(scenario), "", LOOPBACK) as bridge:
        client, parts = Client(bridge.url), urlsplit(bridge.url)
        bridge.announce(lab.folder)
        assert request(client, "GET", parts.path) == 200  # as a browser would
        bridge.finish(rt.Outcome("limit", "too high", True))
    try:
        view = client._ask("view")
        assert view["end"]["tripped"] and view["left"] == [0]  # the plant's own safe value
        assert view["folder"] == str(lab.folder.resolve())
        assert client.stop() == view["end"]
        with Bridge(scenario, steering_of(scenario), "", str(parts.port)):
            assert request(client, "GET", parts.path) == 403
    finally:
        marker(parts.port).unlink(missing_ok=True)


@pytest.mark.parametrize("sound", [True, False])
def test_the_server_works_out_the_step_responses_or_says_why_not(lab, sound):
    scenario, times = tools.load(lab.scenario()), np.arange(50_000.0)  # more than a pipe holds
    curves = times, times.reshape(1, 1, -1) * 2, np.ones((1, 1, len(times)))
    model = SimpleNamespace(step_response=partial(tuple, curves)) if sound else threading.Lock()
    steering = steering_of(scenario)
    steering.learner = SimpleNamespace(trusted=True, model=model)
    with Bridge(scenario, steering, "", LOOPBACK) as bridge:
        client, (clock, _) = Client(bridge.url), bridge.attach(rt.VirtualClock(), len, None)
        lab.until(lambda: clock.wait_until(0) or client._ask("view")["responses"])
        found = client._ask("responses")
        bridge._process.kill()  # or it would wait for the client
    if sound:
        assert (found["times"][-1], found["mean"][0][0][-1]) == (49_999, 99_998)
    else:
        assert "cannot pickle" in found["error"]


def test_a_script_steers_and_strangers_are_refused(lab):
    run, client = start(lab)
    parts, stop = urlsplit(client.url), '{"command": "stop"}'
    assert Path("run/live.url").stat().st_mode & 0o077 == 0
    listening = [each.laddr for each in server_of(run).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", parts.port)]
    for token in ("/", "/wrong/", parts.path[:-2] + "/", "//"):
        for resource in ("", "state", "samples", "bokeh.min.js"):
            assert request(client, "GET", token + resource) == 403
        assert request(client, "POST", token + "command", stop) == 403
    for headers in (
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
    ):
        assert request(client, "POST", parts.path + "command", stop, **headers) == 403
        assert request(client, "GET", parts.path + "state", **headers) == 403
    assert request(client, "GET", parts.path + "../server.py") == 404
    assert request(client, "POST", parts.path + "command", " " * 5000 + stop) == 400

    for call, reason in (
        (lambda: client.set_point("level", 3.5), "outside the trip limits"),
        (lambda: client.set_point("level", float("nan")), "finite"),
        (lambda: client.set_point("level", 1e20), "outside the trip limits"),
        (lambda: client.set_point("depth", 0.5), "no output 'depth'"),
        (lambda: client.set_input("pump", 0.5), "switch to manual"),
        (lambda: client.set_input("pump", 2), "outside pump's bounds"),
        (lambda: client.set_mode("shadow"), "has manual, automatic"),
    ):
        with pytest.raises(LiveError, match=reason):
            call()
    client.set_point("level", 1.5)  # a script is asked no question
    client.set_point("level", np.float32(0.25))
    assert client.state()["latest"]["level_setpoint"] == 0.25
    client.follow_schedule("level")
    seen = client.samples()
    assert client.samples(after=seen["time"][-2])["time"][0] == seen["time"][-1]
    assert client.stop()["safe_confirmed"]
    assert run.wait() == 0 and not Path("run/live.url").exists()
    assert client.stop()["reason"] == "operator"

    kept = np.genfromtxt("run/samples.csv", delimiter=",", names=True)
    assert kept["pump"][: len(seen["pump"])].tolist() == seen["pump"].tolist()
    lines = list(map(json.loads, Path("run/commands.jsonl").read_text().splitlines()))
    assert [each["command"] for each in lines] == ["setpoint", "setpoint", "schedule", "stop"]
    changes = kept["time"][1:][np.diff(kept["level_setpoint"]) != 0]
    assert changes.tolist() == [each["time"] for each in lines[:3]]


def test_a_frozen_or_dead_server_changes_nothing_and_a_killed_run_replays(lab):
    run, client = start(lab, period=0.001)
    client.set_point("level", 0.3)
    server, size = server_of(run), lambda: Path("run/samples.csv").stat().st_size
    server.suspend()
    try:
        for upset in (lambda: None, server.kill):
            upset()
            goal = size() + 120_000  # more samples than a pipe holds
            lab.until(lambda goal=goal: size() > goal)
    finally:
        server.kill()
    run.kill()
    run.communicate()  # until the recorder has left too
    replayed = tools.replay("run")
    assert (replayed.identical, replayed.commands) == (True, 1)


def test_stop_does_not_wait_for_a_slow_tick(lab):
    _, client = start(lab, period=100, safety={})
    before = time.monotonic()
    assert client.stop()["reason"] == "operator"
    assert time.monotonic() - before < 20


def test_stop_ends_a_controller_that_hangs(lab):
    hung = threading.Event()

    class Stuck:
        lookahead, status, model_size = 1, "control", 0

        def decide(self, y, ref):
            hung.set()
            time.sleep(60)

    ends = []
    operator = threading.Thread(target=lambda: hung.wait(60) and ends.append(Client("run").stop()))
    operator.start()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tools.run(lab.scenario(), controller=Stuck(), live=True, out="run")
    signal.signal(signal.SIGINT, before)
    operator.join()
    assert (ends[0]["reason"], ends[0]["safe_confirmed"]) == ("SIGINT", True)


def test_what_cannot_be_served_is_refused_before_arming(lab, monkeypatch):
    def refusal(*options):
        status, _, errors = lab.svmpc("run", lab.scenario(), "--fast", "--out", "run", *options)
        assert status == 2 and not Path("run").exists()
        return errors

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal("--live", "--listen", taken.getsockname()[1])
    assert "HOST:PORT" in refusal("--live", "--listen", "127.0.0.1:port")
    assert "name the one address" in refusal("--live", "--listen", "0.0.0.0")
    assert "needs --live" in refusal("--listen", "8000")
    monkeypatch.setattr("svmpc.hal.extras.find_spec", lambda name: None)
    assert '".[live]"' in refusal("--live")


JOINT = tools.load("flexible-joint")
MODES = ["manual", "shadow", "automatic"]
SETUP = Setup({}, "", MODES, [0.0], "127.0.0.1", 0, "", None)


def test_an_alarm_is_kept_until_a_page_has_shown_it(tmp_path, monkeypatch):
    monkeypatch.setattr("svmpc.tools.live.server._STAY", 0.05)
    monkeypatch.setattr("svmpc.tools.live.server._POLL", 0.005)
    (mark := tmp_path / "marker").touch()

    async def story():
        site = Site(JOINT, SETUP, id)
        site.take(None)
        staying = asyncio.create_task(stay(site, mark))
        assert not (await asyncio.wait([staying], timeout=0.2))[0]
        await site.view(False, None, np.inf)
        await asyncio.wait_for(staying, 20)

    asyncio.run(story())
    assert not mark.exists()


@pytest.mark.parametrize(
    ("value", "doubt"),
    [(0.5, None), (0.94, "close to the trip limit"), (0.9, "soft limits"), (-0.5, "the range")],
)
def test_a_doubtful_set_point_gets_a_question(lab, value, doubt):
    scenario = tools.load(lab.scenario(outputs={"trip": [-1, 0.95], "soft_limits": [0, 0.8]}))
    asked = question(orders.Order("setpoint", "level", value), board.Board(scenario, SETUP))
    assert doubt in asked if doubt else asked is None


def test_a_handover_before_the_first_sample_gets_a_question():
    shadow = replace(JOINT, controller=replace(JOINT.controller, mode="shadow"))
    order = orders.Order("mode", value="automatic")
    assert "not ready" in question(order, board.Board(shadow, SETUP))


def test_a_run_that_listens_takes_no_mode_and_no_input(lab):
    scenario = tools.load(lab.scenario())
    steering = steering_of(
        replace(scenario, controller=replace(scenario.controller, mode="listen"))
    )
    assert steering.mode == "listen"
    for order in (orders.Order("mode", value="manual"), orders.Order("input", "pump", 0.5)):
        with pytest.raises(tools.ScenarioError, match="only listens"):
            order.check(scenario, steering.modes)


def test_an_input_that_comes_too_late_is_known_to_be_ignored(lab):
    steering = steering_of(tools.load(lab.scenario()))
    move = orders.Order("input", "pump", 0.5)
    steering.pending.extend([move, orders.Order("mode", value="manual"), replace(move)])
    steering[0]
    assert (steering.taken, steering.ignored) == (3, [1])


def test_waiting_orders_are_limited_but_never_the_stop():
    known = board.Board(JOINT, SETUP)
    known.admit(orders.Order("mode", value="manual"))
    for _ in range(board.MOST_PENDING - 1):
        known.admit(orders.Order("input", "voltage", 0.5))
    with pytest.raises(tools.ScenarioError, match="waiting already"):
        known.admit(orders.Order("input", "voltage", 0.5))
    known.admit(orders.Order("stop"))


@given(
    st.fixed_dictionaries(
        {"command": st.sampled_from(["setpoint", "schedule", "mode", "input", "stop", "go"])},
        optional={
            "channel": st.sampled_from(["angle", "voltage", "", None]),
            "value": st.floats() | st.floats(0, 1) | st.sampled_from([*MODES, "0.5", True, [1]]),
        },
    ).map(lambda fields: json.dumps(fields).encode())
    | st.binary()
)
def test_an_order_is_refused_or_reaches_the_record_unchanged(text):
    try:
        order = orders.parse(text, JOINT, MODES)
    except tools.ScenarioError:
        return
    order.time, size = 0.15, JOINT.layout.row.size
    rows = bytes(size) + orders.as_row(order, JOINT) + bytes(size)
    assert orders.split(rows, JOINT) == (bytes(2 * size), [order])
    assert order.command != "input" or 0 <= order.value <= 1
