"""Headless browsers for the live page's benchmark and tests. Nothing is downloaded."""

from shutil import which
from urllib.parse import urlsplit

from selenium import webdriver
from svmpc.tools.live.server import marker

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox", "geckodriver")}
CHROMIUM_FLAGS = [
    "--no-sandbox",  # which root cannot have
    "--disable-gpu",
    "--disable-quic",
    "--disable-component-update",
]


def missing(name):
    """Why this browser cannot be started, if it cannot."""
    return ", ".join(f"{each} is not on PATH" for each in PROGRAMS[name] if not which(each))


def start(name):
    browser, driver = map(which, PROGRAMS[name])
    if name == "firefox":  # its driver finds it, even where `browser` is only a script
        options, service = webdriver.FirefoxOptions(), webdriver.FirefoxService(driver)
        launch = webdriver.Firefox
    else:
        options, service = webdriver.ChromeOptions(), webdriver.ChromeService(driver)
        launch, options.binary_location = webdriver.Chrome, browser
        options.arguments.extend(CHROMIUM_FLAGS)
    options.add_argument("--headless")
    options.page_load_strategy = "eager"  # the page is of use before its plots have come
    started = launch(options=options, service=service)
    started.set_window_size(1280, 1000)
    return started


def dismiss(url):
    """End the server that would go on showing a run that has ended."""
    marker(urlsplit(url).port).unlink(missing_ok=True)
