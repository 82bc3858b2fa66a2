"""The interactive map by itself, in a browser."""

import numpy as np
import pytest
from matplotlib.path import Path

from anchormap.pages.rendering import _asset

SIZE = 400
START = """([x, y]) => {
    [window.picked, window.views] = [[], []];
    const hooks = { nameOf: (at) => `Point ${at}`, onPick: (at) => picked.push(at), onView: (at) => views.push(at) };
    window.map = new PointMap(document.querySelector("canvas"), { x, y, ...hooks });
}"""
POINTS = np.random.default_rng(0).normal(size=(200, 2))


@pytest.fixture
def page(visit, tmp_path):
    canvas = f'<canvas style="width: {SIZE}px; height: {SIZE}px"></canvas>'
    (path := tmp_path / "map.html").write_text(f'<body style="margin: 0">{canvas}<script>{_asset("map.js")}</script>')
    page = visit(path)
    page.evaluate(START, [[*axis, None] for axis in POINTS.T.tolist()])
    return page


def pixels(page):
    left, right, bottom, top = page.evaluate("map.view")
    return SIZE * (POINTS - [left, top]) / [right - left, bottom - top]


def test_mouse_and_keys_zoom_pan_and_pick(page):
    whole = pixels(page)
    page.mouse.click(*(at := whole[7].round()))
    page.mouse.wheel(0, -100)
    page.wait_for_function("views.length")
    assert pixels(page) == pytest.approx(at + 2**0.5 * (whole - at))
    before = pixels(page)
    page.mouse.down()
    page.mouse.move(*(at + np.array([20, -12])), steps=5)
    page.mouse.up()
    assert pixels(page) - before == pytest.approx(np.tile([20, -12], (len(POINTS), 1)), abs=1)
    for key in ("0", "+", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert pixels(page) == pytest.approx(200 + 1.5 * (whole - 200) - [40, 0])
    assert page.evaluate("picked") == [7, np.hypot(*(pixels(page) - 200).T).argmin()]


def test_two_fingers_zoom_and_pick_nothing(page):
    whole, session = pixels(page), page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    for kind, half in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", 0)):
        fingers = [{"x": 200 + side * half, "y": 200, "id": side + 1} for side in (-1, 1) if half]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("views.length")
    assert pixels(page) == pytest.approx(200 + 2 * (whole - 200), abs=5)
    assert page.evaluate("picked") == []


def test_points_are_drawn_named_and_enclosed_where_they_lie(page):
    polygon = [[50, 60], [350, 100], [200, 200], [300, 380], [80, 300]]
    inside = page.evaluate("(path) => [...map.within(path)]", polygon)
    assert inside == np.flatnonzero(Path(polygon).contains_points(pixels(page))).tolist()
    page.evaluate("map.update({ colours: [[1, 2, 3]] }), map.draw()")
    read = "([x, y]) => [...map.canvas.getContext('2d').getImageData(2 * x, 2 * y, 1, 1).data]"
    assert page.evaluate(read, pixels(page)[0].tolist()) == [1, 2, 3, 255]
    named = page.evaluate("map.update({ labels: [...map.points] }), map.draw(), map.named")
    assert named[0] == 0
    assert 20 < len(named) < len(POINTS)
