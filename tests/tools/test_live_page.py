"""The live page in real browsers, typed into key by key. Mostly, a stand-in plays the loop."""

import asyncio
import json
import os
import pickle
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from msgspec.structs import replace
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from svmpc import tools
from svmpc.hal import HOLD
from svmpc.tools.live import Client
from svmpc.tools.live.handler import Handler
from svmpc.tools.live.messages import WANT_MODEL, Forecast, Frame, Setup, Snapshot
from svmpc.tools.live.site import Site
from tornado import httpserver, netutil, web

from benchmarks import browsers

MARKUP = "<img src=x onerror=alert(1)><b>$$x$$"
UNMOVED = "The effect of pump is not yet known: move it or change a set point."
TIMES = np.arange(1.0, 201.0)
RISE = 2 * (1 - np.exp(-TIMES / 20)).reshape(1, 1, -1)


class Model:
    def step_response(self):
        return TIMES, RISE, RISE / 10


class Network(Handler):
    """Fails as `faults` says for each resource: "lost", "late" or "unanswered"."""

    def initialize(self, site, faults):
        self.site, self.faults = site, faults

    async def prepare(self):
        super().prepare()
        while self.faults.get(self.resource) == "late":
            self.request.connection.stream.close()
            self.faults["held"] = True
            await asyncio.sleep(0.01)
        if self.faults.get(self.resource) == "lost":
            raise web.HTTPError(502)

    def answer(self, value):
        if self.faults.get(self.resource) == "unanswered":
            raise web.HTTPError(504)
        super().answer(value)


class StandIn(threading.Thread):
    """Serves the page, and feeds it `frame` and `sample` as a loop would. The plots do not load
    unless their fault is cleared, which is quick, and shows that nothing else needs them."""

    def __init__(self, scenario, modes=("manual", "shadow", "automatic"), safe=(0.125,), **frame):
        super().__init__()
        setup = Setup({}, "rig", list(modes), safe and list(safe), "127.0.0.1", 0, "token", None)
        self.site, self.scenario = Site(scenario, setup, self.hear), scenario
        self.frame = Frame(**{"mode": "manual", "trusted": False, "folder": "/runs/rig"} | frame)
        self.sample = {"level": 0.5, "level_setpoint": 0.6, "pump": 0.4, "pump_applied": 0.4}
        self.sample |= {"confidence": 0.25, "diagnosis": UNMOVED, "status": self.frame.mode}
        self.orders, self.faults = [], {"bokeh.min.js": "lost"}
        self.ticks, self.pace, self.deaf, self.over = 0, 1, False, False  # `pace`: samples a frame
        self.sockets = netutil.bind_sockets(0, "127.0.0.1")
        self.url = f"http://127.0.0.1:{self.sockets[0].getsockname()[1]}/token/"

    def hear(self, line):
        if line == WANT_MODEL:
            self.site.take(Snapshot(pickle.dumps(Model())))
        else:
            self.orders.append(tuple(json.loads(line).values()))

    def end(self, reason="operator", message="stopped by the operator", safe_confirmed=True):
        end = {"reason": reason, "message": message, "tripped": reason != "operator"}
        self.frame.end = end | {"safe_confirmed": safe_confirmed}

    def run(self):
        asyncio.run(self.serve())

    async def serve(self):
        routes = [(".*", Network, {"site": self.site, "faults": self.faults})]
        (server := httpserver.HTTPServer(web.Application(routes))).add_sockets(self.sockets)
        while not self.over:
            if not self.site.ended.is_set():
                self.tick()
            await asyncio.sleep(0.02)
        server.stop()
        await server.close_all_connections()

    def tick(self):
        rows = np.zeros(self.pace, self.scenario.layout.dtype)
        for name, value in self.sample.items():
            rows[name] = value
        rows["time"] = (self.ticks + np.arange(len(rows))) * self.scenario.period
        self.ticks += len(rows)
        if not self.deaf:
            for order in self.orders[self.frame.taken :]:
                self.frame.mode = order[1] if order[0] == "mode" else self.frame.mode
                self.frame.taken += 1
        self.site.take(replace(self.frame, rows=rows.tobytes()))


class Page:
    def __init__(self, driver):
        self.driver, self.script = driver, driver.execute_script

    def open(self, url):
        self.driver.get(url)
        self.script("""window.troubles = [];
            addEventListener("error", each => troubles.push(each.message));
            addEventListener("unhandledrejection", each => troubles.push(`${each.reason}`));""")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def __getitem__(self, selector):
        return self.until(lambda: self.all(selector))[0]

    def until(self, condition):
        end = time.monotonic() + 30
        while time.monotonic() < end:
            with suppress(StaleElementReferenceException):
                if found := condition():
                    return found
            time.sleep(0.02)
        pytest.fail(f"it never came to that. The page says: {self.text('body')}")

    def text(self, selector):
        return self.script("return document.querySelector(arguments[0])?.innerText", selector) or ""

    def shows(self, selector, text):
        self.until(lambda: text in self.text(selector))

    def press(self, name):
        path = f"//button[.='{name}']"
        self.until(lambda: self.driver.find_elements("xpath", path))[0].click()

    def enter(self, group, keys, outcome):
        self[f"#{group} input"].send_keys(keys, Keys.ENTER)
        self.shows("#notices", outcome)

    def curve(self, legend, column="y", plot=0):
        code = """const [name, column, plot] = arguments;
            const { data } = Bokeh.documents[plot].get_model_by_name(name);
            return [...data[column]].filter(isFinite)"""
        return self.script(code, legend, column, plot)

    def axes(self, plot=0):
        code = """const shown = window.Bokeh?.documents[arguments[0]]?.roots()[0];
            return shown && [shown.x_range, shown.y_range].flatMap(x => [x.start, x.end])"""
        return self.until(lambda: self.script(code, plot))


@pytest.fixture(scope="module", params=list(browsers.PROGRAMS))
def browser(request):
    if missing := browsers.missing(request.param):
        assert request.param not in os.environ.get("SVMPC_NEED_BROWSERS", ""), missing
        pytest.skip(f"{request.param}: {missing}")
    with browsers.start(request.param) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    troubles = browser.execute_script("return window.troubles")
    browser.get("about:blank")
    assert not troubles


@pytest.fixture
def serve(lab, page, monkeypatch):
    """Opens the page of a stand-in."""
    monkeypatch.setattr("svmpc.tools.live.site._PACE", 0.05)
    started = []

    def serve(outputs=None, faults=(), pace=1, **options):
        scenario = tools.load(lab.scenario(period=1, duration=9000, outputs=outputs or {}))
        started.append(run := StandIn(scenario, **options))
        run.faults.update(faults)
        run.pace = pace
        run.start()
        page.open(run.url)
        return run

    yield serve
    for run in started:
        run.over = True
        run.join()


def test_what_is_typed_is_what_is_set_or_nothing_is(page, serve):
    run = serve()
    page.enter("setpoints", "0,1", "level to 0.1: Done")
    page.enter("inputs", ",25", "pump to 0.25: Done")
    for keys, reason in (
        ("1,000", "could mean 1000 or 1.000"),
        ("0.1.2", "not a number"),  # each replaces the last, which was left selected
        ("1e999", "too large"),
        ("1e20", "outside the trip limits"),
        ("", "type a number"),
    ):
        page.enter("setpoints", keys, reason)
        assert "Not done" in page.text("#notices")

    field = page["#setpoints input"]
    field.send_keys("0.3", Keys.ARROW_UP)
    wheel = ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_element(field), 0, -120)
    wheel.perform()
    assert field.get_property("value") == "0.3"
    page["#inputs input"].click()
    page.script("const later = performance.now() + 60000; performance.now = () => later")
    page.until(lambda: not field.get_property("value"))  # it was left, and never sent
    field.send_keys("0.7", Keys.ESCAPE)
    page["#inputs input"].send_keys("0.9")
    run.frame.mode = "automatic"
    page.until(lambda: not any(each.get_property("value") for each in page.all("input")))
    assert not page["#inputs input"].is_enabled()
    assert run.orders == [("setpoint", "level", 0.1), ("input", "pump", 0.25)]


def test_a_risky_command_is_asked_about_first(page, serve):
    run = serve(mode="shadow")
    page.shows("#state", "Shadow: model not ready")
    assert all(each in page.text("#readiness") for each in ("not ready", "0.25", UNMOVED))
    page.enter("setpoints", "3", "on the trip limit of 3")
    page.driver.switch_to.active_element.send_keys(Keys.ENTER)  # one too many
    assert not page.text("#notices")
    page.enter("setpoints", "2", "outside the range, 0 to 1")
    page.press("automatic")
    page.shows("#notices", f"not ready, and may move the plant to learn. {UNMOVED}")
    assert not run.orders
    page.press("Do it anyway")
    page.shows("#notices", "automatic: Done")

    run.frame.mode, run.frame.trusted = "shadow", True
    page.shows("#state", "Shadow: model ready")
    page.press("automatic")
    page.until(lambda: run.orders == [("mode", "automatic")] * 2)

    looks = {}
    for status, state in (
        ("probing", "Automatic: probing"),
        ("unreachable", "Automatic: set point out of reach"),
        ("pid", "Automatic: the PID drives"),
        ("control", "Automatic"),
    ):
        run.sample["status"] = status
        page.until(lambda state=state: page.text("#state") == state)
        looks[status] = page["header"].value_of_css_property("background-color")
    assert looks.pop("control") not in looks.values()


def test_stop_works_before_anything_has_loaded_and_insists(page, serve):
    run = serve(faults={"setup": "lost", "view": "lost", "command": "lost"})
    page.press("STOP")
    page.shows("#notices", "may NOT have stopped")
    del run.faults["command"]
    page.shows("#notices", "Received")
    page.press("STOP")
    assert run.orders == [("stop",)]
    run.end()
    del run.faults["setup"], run.faults["view"]
    page.shows("#state", "Stopped")
    assert not page.text("#notices")


def test_a_failed_command_says_whether_it_acted(page, serve):
    run = serve(faults={"command": "unanswered", "withdraw": "lost"})
    page.enter("inputs", "0.1", "not yet known whether this acted")
    del run.faults["withdraw"]
    page.shows("#notices", "0.1: Done")

    run.faults["command"] = "late"
    page.enter("inputs", "0.2", "0.2: Not done: it never reached the run")
    assert run.faults.pop("held")
    del run.faults["command"]  # now it arrives

    run.deaf = True
    page.enter("inputs", "0.3", "Waiting for the next sample")
    run.end()
    page.shows("#notices", "0.3: Not done: the run ended first")
    assert run.orders == [("input", "pump", 0.1), ("input", "pump", 0.3)]


def test_a_trip_while_disconnected_is_shown_with_what_to_do(page, serve):
    run = serve()
    page.shows("#state", "Manual")
    run.faults["view"] = "lost"
    page.shows("#state", "No connection")
    run.end("readings", "level gives no reading")
    del run.faults["view"]
    page.shows("header.alarm", "Tripped: readings")
    for text in ("gives no reading", "pump is at 0.125", "Check the sensor", "/runs/rig"):
        assert text in page.text("#ending")


@pytest.mark.parametrize(
    ("safe", "confirmed", "words", "value"),
    [
        ([HOLD], True, "pump is left where it was, at 0.4000", "0.4000"),
        ([0.125], False, "NOT confirmed: check the plant.\npump should be at 0.125", "unknown"),
    ],
)
def test_the_end_claims_only_what_is_known(page, serve, safe, confirmed, words, value):
    serve(safe=safe).end(safe_confirmed=confirmed)
    page.shows("#ending", words)
    assert page.text("#inputs output") == value
    assert bool(page.all("header.alarm")) != confirmed


def test_a_run_that_listens_offers_no_way_to_write(page, serve):
    run = serve(mode="listen", modes=["listen"], safe=None)
    page.shows("#state", "Listen: model not ready")
    assert UNMOVED in page.text("#detail") and "0.25" in page.text("#readiness")
    assert "does NOT stop the plant" in page.text("#modes")
    assert not page.all("#modes button") and not page["#inputs input"].is_displayed()
    run.end(safe_confirmed=False)
    page.shows("#ending", "Nothing was written")
    assert "safe" not in page.text("body") and not page.all(".alarm")


def test_the_plots_can_be_read_and_zoomed(page, serve):
    limits = {"trip": [0, 112_000], "soft_limits": [92_000, 108_000]}
    forecast = Forecast([5.0, 900.0], [[1e5, 1e5]], [[100.0, 300.0]])
    output = {"range": [90_000, 110_000], "setpoint": 1e5} | limits
    run = serve(output, pace=0, forecast=forecast)
    run.sample |= {"level": 101_849.2, "level_setpoint": 100_000.5}
    page.until(lambda: len(page.all("script[src]")) > 1)  # a failed load is tried again
    run.faults.clear()
    page.until(lambda: page.axes()[3] > 112_000)  # the near trip limit is in view
    assert page.axes()[1] < 30  # seconds, though the path goes much further
    assert page.curve("trip") == [0, 0, 112_000, 112_000]
    assert page.curve("soft") == [92_000, 92_000, 108_000, 108_000]
    assert page.curve("95% band", "y2") == [100_100, 100_300]
    page.shows("#responses", "2 ± 0.2 after 200 s")
    assert page["#responses polygon"].size["height"] > 30

    run.pace = 500
    page.until(lambda: run.ticks > 2000)
    run.pace = 0
    page.until(lambda: page.axes()[0] == run.ticks - 601)
    assert page.text("#detail") == "level 101849" and page.text("#setpoints output") == "100000.5"
    page.press("Zoom out")
    page.until(lambda: page.curve("measured", "x")[0] <= run.ticks - 1201)
    page.press("Zoom in")
    page.until(lambda: page.axes()[0] == run.ticks - 601)

    drag = ActionChains(page.driver, duration=0).move_to_element(page["#plots section > div"])
    drag.click_and_hold().move_by_offset(30, 10).move_by_offset(60, 40).release().perform()
    page.shows("#window", "Paused")
    start, end, bottom, top = boxed = page.axes()
    assert end - start < 200 and top - bottom < 10_000
    page.until(lambda: page.axes(1)[:2] == pytest.approx([start, end]))
    run.pace = 1
    run.end()
    page.shows("#state", "Stopped")
    assert page.axes() == pytest.approx(boxed)
    page.press("Reset")
    page.until(lambda: page.curve("applied", plot=1)[-3:] == [0.4, 0.125, 0.125])


def test_a_narrow_window_keeps_its_shape(page, serve):
    page.driver.set_window_size(500, 800)
    try:
        run = serve(mode="automatic")
        page.shows("#state", "Automatic")
        height = page["header"].size["height"]
        run.end("link", "the device is silent " * 20)
        page.shows("#state", "Tripped")
        assert page["header"].size["height"] == height
        assert page.script("return document.documentElement.scrollWidth <= innerWidth")
    finally:
        page.driver.set_window_size(1280, 1000)


@pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="module")
def test_an_operator_steers_a_real_run_stops_it_and_reloads(lab, page):
    device = lab.serve("zmq") | {"watchdog": 30}
    changes = {"outputs": {"name": MARKUP, "unit": "<i>"}, "safety": {"missed_share": 1}}
    controller = {"kind": "svm-mpc", "kp": None, "ki": None}
    path = lab.scenario(device=device, duration=300, controller=controller, **changes)
    run = lab.spawn("run", path, "--live", "--json", "--out", "run")
    url = Client("run", patience=240).url
    try:
        page.open(url)
        page.enter("setpoints", "0,9", "Done")
        page.axes()
        page.until(lambda: 0.8 < [0, *page.curve("predicted")][-1] < 1)
        assert page.until(lambda: page.curve("95% band", "y2"))[-1] > 0.8
        page.press("manual")
        page.shows("#state", "Manual")
        page.enter("inputs", "0,4", "0.4: Done")
        assert lab.applied()[-1][1] == 0.4
        page.shows("#plots", f"{MARKUP} (<i>)")
        assert not page.all("img, i, b b")
        asked = page.script("return performance.getEntriesByType('resource').map(x => x.name)")
        assert all(each.startswith((url, "data:")) for each in asked)
        assert not page.script("return troubles")

        page.press("STOP")
        summary = json.loads(run.communicate()[0])
        assert (run.returncode, summary["stop_reason"]) == (0, "operator")
        assert lab.applied()[-1][1] == lab.safe
        page.open(url)
        page.shows("#ending", "The device confirmed its safe values")
        assert tools.replay("run")[:3] == (True, summary["samples"], 3)
    finally:
        run.kill()
        browsers.dismiss(url)
