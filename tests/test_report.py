import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import fastfair as ff
from fastfair.report.evidence import rate_intervals
from fastfair.report.report import METRICS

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
    assert all(sentence in page.text for _, sentence in METRICS.values())
    assert f"The favourable label is {HOSTILE}" in page.text
    assert all(report.describe("auc") in page.text for report in (before, after))
    assert len(page.links) == 2
    for link in page.links:
        assert ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))).tag.endswith(
            "svg"
        )
    assert Page(after._repr_html_()).tags == {"iframe"}


def test_the_worst_treated_node_is_found_with_its_neighbours(data):
    scores = 0.01 * torch.randn(600)
    scores[77] = 9
    worst = ff.audit(scores, data).individuals.worst()
    assert worst[0].node == 77
    assert [treated.neighbours[0][0] for treated in worst[1:]] == [77] * 9


def test_intervals_have_the_binomial_width(data):
    counts = np.array([[[0, 0], [0, 0]], [[150, 50], [50, 150]], [[40, 10], [10, 40]]])
    _, by_group = rate_intervals(counts)
    expected = [[0.75 - 0.042, 0.75 + 0.042], [0.8 - 0.078, 0.8 + 0.078]]
    np.testing.assert_allclose(by_group["accuracy"], expected, atol=0.012)
    report = ff.audit(torch.randn(600), data)
    low, high = report.individuals.unfairness_intervals(2).T
    assert ((low < report.by_group["unfairness"]) & (report.by_group["unfairness"] < high)).all()


def test_flags(data):
    assert ff.audit(data.x[:, 1], data).notes == []
    data.group[:8], data.x[:, 3] = 2, data.y * torch.rand(600).exp() ** 5
    notes = " ".join(ff.audit(5 + torch.rand(600), data).notes)
    assert re.search(r"single class.*Group 2 is too small to judge.*Feature 3 all but equals the label", notes)


def test_recidivisms_leak_is_flagged(data_root):
    data = ff.datasets.load("recidivism")
    (note,) = ff.audit(torch.randn(data.num_nodes), data).notes
    assert "'TIME' all but equals" in note


@pytest.mark.parametrize(("classes", "structure"), [(2, True), (4, False)])
def test_a_condensed_graph_is_drawn_beside_the_whole(classes, structure):
    data = ff.datasets.synthetic(300, num_classes=classes)
    whole, small = (
        ff.evaluate(x, data, seeds=2, steps=3) for x in (None, ff.condense(data, 9, epochs=2, structure=structure))
    )
    page = Page(small.to_html(before={"Whole graph": whole}))
    assert len(page.links) == 2
    assert all(words in page.text for words in ("Whole graph", "The condensed graph", "9 nodes", "±"))
