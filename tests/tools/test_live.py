"""The live page, through a real run on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.tools.live import Client, LiveError, board, orders

PATIENT = {"stall": 60, "no_reading": 60, "missed_share": 1}  # the machine may be loaded
MARKUP = "<img src=x onerror=alert(1)><b>$$x$$"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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


def server_of(run):
    children = psutil.Process(run.pid).children()
    return next(each for each in children if "live.server" in " ".join(each.cmdline()))


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("SVMPC_NEED_CHROMIUM")
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield browser.new_page(viewport={"width": 1280, "height": 800})
        browser.close()


def test_an_operator_watches_steers_and_stops_in_a_browser(lab, page):
    device = lab.serve("zmq") | {"watchdog": 30}
    run, client = start(lab, device=device, period=0.05, outputs={"name": MARKUP, "unit": "<i>"})
    asked, troubles = [], []
    page.on("request", lambda each: asked.append(each.url))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog.message))
    page.goto(client.url)

    points = """() => Math.max(...[...Bokeh.documents[0].all_models]
        .filter(each => each.type == "ColumnDataSource").map(each => each.data.x.length))"""
    page.locator("#state", has_text="Automatic").wait_for()
    drawn = page.evaluate(points)
    lab.until(lambda: page.evaluate(points) > drawn + 3)
    assert page.locator("section b").first.text_content() == f"{MARKUP} (<i>)"
    assert page.locator("img, i, b b").count() == 0

    field = page.locator("#setpoints input")
    field.fill("7")
    field.press("Enter")
    page.locator("#refusal", has_text="outside the trip limits").wait_for()
    field.fill("0.9")
    field.press("Enter")
    lab.until(lambda: abs(lab.applied()[-1][1] - 0.9) < 0.03)  # the tank's gain is 1

    assert page.locator("#inputs input").is_disabled()
    page.get_by_role("button", name="manual").click()
    page.locator("#inputs input").fill("0.4")
    page.locator("#inputs input").press("Enter")
    lab.until(lambda: lab.applied()[-1][1] == 0.4)
    page.locator("#state", has_text="Manual").wait_for()

    # The same server under its other name is another origin, and this page even has the token.
    other = page.context.browser.new_page()
    assert other.goto(f"http://localhost:{urlsplit(client.url).port}/").status == 403
    other.route("**/form", lambda route: route.fulfill(body="", content_type="text/html"))
    other.goto(f"http://localhost:{urlsplit(client.url).port}/form")
    other.unroute("**/form")
    forged = """url => fetch(url, {method: "POST", mode: "no-cors", body: '{"command": "stop"}'})
        .catch(() => {})"""
    other.evaluate(forged, client.url + "command")
    client.set_input("pump", 0.5)  # which only a run that goes on can do

    page.locator("#stop").click()
    page.locator("#detail", has_text="The device confirmed its safe values").wait_for()
    assert lab.applied()[-1][1] == lab.safe
    summary = json.loads(run.communicate()[0])
    assert (run.returncode, summary["stop_reason"]) == (0, "operator")
    assert not troubles
    assert all(each.startswith((client.url, "data:")) for each in asked)
    assert tools.replay("run")[:3] == (True, summary["samples"], 4)


def test_the_page_shows_the_predicted_path_and_a_trip(lab, page):
    controller = {"kind": "svm-mpc", "kp": None, "ki": None}
    run, client = start(lab, controller=controller, outputs={"trip": [-1, 0.95]})
    with page.expect_response(
        lambda x: "view" in x.url and x.json()["ahead"], timeout=60_000
    ) as got:
        page.goto(client.url)
    view = got.value.json()
    assert len(view["path"][0]) == len(view["ahead"]) and view["ahead"][-1] > view["time"][-1]
    client.set_mode("manual")
    page.locator("#inputs input").fill("1")
    page.locator("#inputs input").press("Enter")
    page.locator("header.alarm", has_text="Tripped: limit").wait_for()
    assert run.wait() == 1
    assert tools.replay("run").identical


def test_a_script_steers_and_strangers_are_refused(lab):
    run, client = start(lab)
    parts, stop = urlsplit(client.url), '{"command": "stop"}'
    assert Path("run/live.url").stat().st_mode & 0o077 == 0
    listening = [each.laddr for each in server_of(run).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", parts.port)]
    for token in ("/", "/wrong/", parts.path[:-2] + "/", "//"):
        for resource in ("", "state", "samples", "page.js"):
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
        (lambda: client.set_point("depth", 0.5), "no output 'depth'"),
        (lambda: client.set_input("pump", 0.5), "switch to manual"),
        (lambda: client.set_input("pump", 2), r"outside \[0, 1\]"),
        (lambda: client.set_mode("shadow"), "has manual, automatic"),
    ):
        with pytest.raises(LiveError, match=reason):
            call()
    client.set_point("level", np.float32(0.25))
    assert client.state()["latest"]["level_setpoint"] == 0.25
    client.follow_schedule("level")
    seen = client.samples()
    assert client.samples(after=seen["time"][-2])["time"][0] == seen["time"][-1]
    assert client.stop()["safe_confirmed"]
    assert run.wait() == 0 and not Path("run/live.url").exists()

    kept = np.genfromtxt("run/samples.csv", delimiter=",", names=True)
    assert kept["pump"][: len(seen["pump"])].tolist() == seen["pump"].tolist()
    lines = list(map(json.loads, Path("run/commands.jsonl").read_text().splitlines()))
    assert [each["command"] for each in lines] == ["setpoint", "schedule", "stop"]
    changes = kept["time"][1:][np.diff(kept["level_setpoint"]) != 0]
    assert changes.tolist() == [each["time"] for each in lines[:2]]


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
    run, client = start(lab, period=100, safety={})
    before = time.monotonic()
    assert client.stop()["reason"] == "operator"
    assert time.monotonic() - before < 20
    assert run.wait() == 0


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


def test_waiting_orders_are_limited_but_never_the_stop():
    known = board.Board(JOINT, "", MODES)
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
    rows = bytes(size) + orders.as_row(order, JOINT, size) + bytes(size)
    assert orders.split(rows, JOINT) == (bytes(2 * size), [order])
    assert order.command != "input" or 0 <= order.value <= 1
