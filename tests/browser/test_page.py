"""The listening page in Chromium. Plain pytest leaves these out, and tools/check_page.py runs them."""

import csv
import os
import re
import shutil
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from vocoder.commands.app import run
from vocoder.listening.folder import Clip, Contents, drafting

MARKUP = "<img src=x onerror=alert(1)> <!--<script> &amp;.wav"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
SOUNDING = "[...document.querySelectorAll('audio')].filter((audio) => !audio.paused)"


def command(*line):
    with pytest.raises(SystemExit) as ended:
        run([*map(str, line), "--device", "cpu"])
    assert ended.value.code == 0


@pytest.fixture(scope="module")
def report(tmp_path_factory, spoken, seeded):
    """Three clips through starter and through a training run of two checkpoints."""
    folder, tiny = tmp_path_factory.mktemp("evaluate"), seeded("hifigan_v3", upsample_initial_channel=16)
    shutil.copytree(tiny, folder / "<b>run")
    shutil.copy(tiny / "model.safetensors", folder / "<b>run/g_1000")
    (folder / "<b>run/model.safetensors").rename(folder / "<b>run/g_3000")
    for name, gain in (("loud.wav", 1), ("quiet.wav", 0.01), (MARKUP, 0.1)):
        soundfile.write(folder / name, gain * np.tile(spoken, 2), 22050)
    command("evaluate", folder, "-m", "starter", "-m", folder / "<b>run", "--out", folder / "out")
    return (folder / "out").rename(folder / "moved #1")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["VOCODER_TEST_BROWSER"], args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a folder's page or an address. An error, a dialog or a request to elsewhere fails the test."""
    problems = []

    def open_page(place, width=1280):
        base = place if isinstance(place, str) else f"{place.as_uri()}/"
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda x: x.url.startswith((base, "blob:", "data:")) or problems.append(x.url))
        page.goto(f"{base}index.html")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not problems


def sounding(page):
    """The one sound that plays, and its position."""
    page.wait_for_function(f"{SOUNDING}.some((audio) => !audio.seeking)")
    [(url, position)] = page.evaluate(f"{SOUNDING}.map((audio) => [audio.src, audio.currentTime])")
    return url.rpartition("/")[2], position


def assert_continues(page, action):
    """After the action another sound plays, from where the first one had got to. Returns its name."""
    began = time.monotonic()
    first, before = sounding(page)
    action()
    second, after = sounding(page)
    assert second != first and before - 0.001 <= after <= before + time.monotonic() - began + 0.05
    return second


def play_from(page, fraction):
    plot = page.locator(".plot").first
    plot.click(position={"x": fraction * plot.bounding_box()["width"], "y": 20})


def test_the_table_the_chart_and_names_as_text(visit, report):
    page = visit(report)
    assert page.locator("td:first-child").all_inner_texts() == ["starter", "<b>run/g_1000", "<b>run/g_3000"]
    points = page.locator("#charts svg").first.locator("circle")
    assert [text.split(":")[0] for text in points.all_text_contents()] == ["<b>run/g_1000", "<b>run/g_3000"]
    assert points.first.bounding_box()["x"] < points.last.bounding_box()["x"]
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    assert page.locator("b, img[src=x]").count() == 0


def test_the_worst_clips_come_first_for_all_models_or_for_one(visit, report):
    page = visit(report)
    with (report / "scores.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for model in ("", "starter"):
        page.select_option("#order", model)
        totals = Counter()
        for row in (row for row in rows if model in ("", row["model"])):
            totals[Path(row["file"]).name] += float(row["log_mel"])
        worst_first = [name for name, _ in totals.most_common()]
        assert page.locator("#list button :first-child").all_inner_texts() == worst_first
    page.locator("#list button").first.click()
    for key, index in (("n", 1), ("n", 2), ("n", 2), ("p", 1)):
        page.keyboard.press(key)
        expect(page.locator("#name")).to_have_text(worst_first[index])
    page.locator("#filter").press_sequentially("quiet")
    assert page.locator("#list button").count() == 1


def test_keys_and_clicks_switch_versions_at_the_same_instant(visit, report):
    page = visit(report)
    play_from(page, 0.2)
    name, position = sounding(page)
    assert name.endswith("-0.wav") and 1.4 < position < 3
    assert assert_continues(page, partial(page.keyboard.press, "2")).endswith("-1.wav")
    assert assert_continues(page, partial(page.keyboard.press, "ArrowRight")).endswith("-2.wav")
    button = page.get_by_role("button", name="g_3000")
    assert assert_continues(page, button.click).endswith("-3.wav")
    expect(button).to_have_attribute("aria-pressed", "true")

    page.keyboard.press("Space")
    paused_at = page.inner_text("#time")
    page.keyboard.press("1")
    assert page.evaluate(f"{SOUNDING}.length") == 0 and page.inner_text("#time") == paused_at
    page.click("#play")
    assert sounding(page)[1] >= float(paused_at.split()[0]) - 0.01


def test_the_end_stops_or_loops(visit, report):
    page = visit(report)
    play_from(page, 0.98)
    expect(page.locator("#time")).to_contain_text("0.00 /")
    expect(page.locator("#play")).to_have_text("Play")
    page.check("#loop")
    play_from(page, 0.98)
    page.wait_for_function(f"{SOUNDING}.some((audio) => audio.currentTime > 0.1 && audio.currentTime < 3)")


def test_abx_is_blind_and_counts_the_answers(visit, report):
    page = visit(report)
    page.click("#hear-a")
    sounds = {sounding(page)[0]: "a", assert_continues(page, partial(page.keyboard.press, "b")): "b"}
    drawn, looks = [], set()
    while len(drawn) < 6 or len(set(drawn)) < 2:
        assert len(drawn) < 40
        expect(page.locator("#is-a")).to_be_disabled()
        page.keyboard.press("x")
        drawn.append(x := sounds[sounding(page)[0]])
        looks.add(page.inner_html("#pair") + str(page.locator("#clip [aria-pressed=true]").count()))
        page.click(f"#is-{x if len(drawn) != 2 else 'ab'.replace(x, '')}")
    assert len(looks) == 1
    correct = len(drawn) - 1
    expect(page.locator("#count")).to_contain_text(f"{correct} of {len(drawn)} correct")
    chance = float(re.search(r"([\d.]+)%", page.inner_text("#count"))[1])
    assert chance == pytest.approx(100 * stats.binom.sf(correct - 1, len(drawn), 0.5), abs=0.1)

    page.select_option("#b", "<b>run/g_1000")
    expect(page.locator("#count")).to_contain_text("No answers yet")
    page.select_option("#b", "original")
    expect(page.locator("#hear-x")).to_be_disabled()


@pytest.mark.parametrize("width", [1280, 360])
def test_the_pictures_show_with_their_axes_and_nothing_sticks_out(visit, report, width):
    page = visit(report, width)
    page.get_by_role("button", name=MARKUP).click()
    page.locator(".plot").last.scroll_into_view_if_needed()
    page.wait_for_function("[...document.images].filter((image) => image.naturalWidth > 500).length == 4")
    assert {"0 Hz", "10 kHz", "6 s"} <= set(page.locator(".plot").first.locator("span").all_inner_texts())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_seeks_behind_a_simple_web_server(visit, report):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=report)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/")
        play_from(page, 0.5)
        assert sounding(page)[1] > 3.5
        assert_continues(page, partial(page.keyboard.press, "2"))
        server.shutdown()


def test_a_page_without_its_sounds_says_so(visit, report, tmp_path):
    shutil.copy(report / "index.html", tmp_path)
    expect(visit(tmp_path).get_by_role("alert")).to_contain_text("Keep index_files beside the page")


def test_a_thousand_clips_load_only_the_open_one(visit, tmp_path, spoken):
    with drafting(tmp_path, overwrite=False) as draft:
        original = draft.add((1, 0), "original", spoken, 22050)
        clips = [
            Clip(f"{index}.wav", 3.6, [original, replace(original, name="model", distance=index)])
            for index in range(1000)
        ]
        draft.publish(Contents("Many", [["Model"]], [], clips))
    page = visit(tmp_path)
    expect(page.locator("#name")).to_have_text("999.wav")
    page.click("#more")
    page.get_by_role("button", name="800.wav").click()
    page.keyboard.press("n")
    expect(page.locator("#list [aria-pressed=true]")).to_contain_text("799.wav")
    assert page.locator("audio").count() == 5 and page.locator("img").count() == 2


def test_compare_has_the_same_page(visit, tmp_path, small_bigvgan):
    command("compare", "-m", small_bigvgan(), "--out", tmp_path)
    page = visit(tmp_path)
    assert page.locator("td:first-child").all_inner_texts() == ["naive CPU", "fused CPU"]
    assert re.fullmatch(r"-\d+\s+-1\d\d dBFS", page.locator(".scale").last.inner_text())
    page.check("#loop")
    page.get_by_role("button", name="3 difference").click()
    assert sounding(page)[0] == "clip1-2.wav"
