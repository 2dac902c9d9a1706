import base64
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import fastfair as ff
from fastfair.report.page import worst_treated

HOSTILE = '<script>alert("$\\frac$")</script>\x1b'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_the_page_is_self_contained_and_keeps_text_as_text(data, tmp_path):
    data.group_names, data.class_names = [HOSTILE, "日本"], ["no", HOSTILE]
    data.node_names = [f"{HOSTILE}{node}" for node in range(600)]
    before, after = ff.audit(torch.randn(600), data), ff.audit(data.x[:, 1], data)
    after.history = {"stage": torch.rand(30, 2)}
    after.to_html(tmp_path / "report.html", before, title=HOSTILE)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert all(ff.metrics.METRICS[key].meaning in page.text for key in after.metrics)
    assert f"The positive label is {HOSTILE}" in page.text
    assert all(report.describe("auc") in page.text for report in (before, after))
    assert len(page.links) == 3
    for link in page.links:
        assert ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))).tag.endswith(
            "svg"
        )
    assert Page(after._repr_html_()).tags == {"iframe"}


def test_the_worst_treated_node_is_found_with_its_neighbours(data):
    scores = 0.01 * torch.randn(600)
    scores[77] = 9
    data.node_names = [f"node {node}" for node in range(600)]
    report = ff.audit(scores, data)
    worst = worst_treated(report)
    assert worst[0]["name"] == "node 77"
    assert [treated["neighbours"][0]["name"] for treated in worst[1:]] == ["node 77"] * 9
    assert "node 77" in report.to_html()
    assert "node 77" not in report.to_html(individuals=False)


def test_intervals_have_the_binomial_width():
    right = np.repeat([1, 0, 1, 0], [300, 100, 80, 20])
    intervals = ff.audit(right, kind="decision", y=np.ones(500), group=np.arange(500) >= 400).group_intervals
    np.testing.assert_allclose(
        intervals["accuracy"], [[0.75 - 0.042, 0.75 + 0.042], [0.8 - 0.078, 0.8 + 0.078]], atol=0.012
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_fits_a_phone_a_desktop_and_paper(tmp_path):
    from playwright.sync_api import sync_playwright

    data = ff.datasets.synthetic(2000, num_groups=4, bias=2)
    data.group_names, data.notes = [HOSTILE, "a" * 120, "日本", "d"], [f"Note {number}" for number in range(20)]
    ff.audit(data.x[:, 0], data, require="impact_ratio>=0.8").to_html(
        tmp_path / "page.html", ff.audit(data.x[:, 1], data)
    )
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        for width, media in ((390, "screen"), (1280, "screen"), (720, "print")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert max(page.locator("table").evaluate_all("tables => tables.map(table => table.offsetWidth)")) <= width
            assert page.locator(".verdict").bounding_box()["y"] < 300
            assert page.locator("li:visible", has_text="Note 19").count() == (media == "print")
        assert "fails its requirements" in page.locator("h2").first.inner_text()
        assert page.locator("script").count() == 0


def test_recidivisms_leak_is_flagged(data_root):
    data = ff.datasets.load("recidivism")
    assert "'TIME' all but equals" in ff.audit(data.y - 0.5, data).notes[0]


@pytest.mark.parametrize(("classes", "structure"), [(2, True), (4, False)])
def test_a_condensed_graph_is_drawn_beside_the_whole(classes, structure):
    data = ff.datasets.synthetic(300, num_classes=classes)
    whole, small = (
        ff.evaluate(x, data, seeds=2, steps=3) for x in (None, ff.condense(data, 9, epochs=2, structure=structure))
    )
    page = Page(small.to_html(before={"Whole graph": whole}))
    assert len(page.links) == 3
    assert all(words in page.text for words in ("Whole graph", "The condensed graph", "9 nodes", "±"))
