import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import tabwise as tw
from tests.study.tiny import QUICK_BOOST, Shifted, line, mixed_table

HOSTILE = '_<script>x</script>$^$"&日\x1b'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.charts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            image = attributes["src"].removeprefix("data:image/svg+xml;base64,")
            drawing = ElementTree.fromstring(base64.b64decode(image, validate=True))
            self.charts[attributes["alt"]] = list(drawing.itertext())

    def handle_data(self, text):
        self.texts.append((self.tags[-1] if self.tags else "", text))


def test_the_report_leads_with_the_answer_and_users_text_stays_text(tmp_path):
    X, targets = mixed_table()
    y = np.where(targets["binary"] == "yes", "z<b>", "no")
    models = {HOSTILE: QUICK_BOOST, "guess": DummyClassifier()}
    result = tw.compare(models, tables={"<i>sales</i>": (X, y)}, n_trials=3, n_jobs=1)
    html = result.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == html
    page = Page(html)
    assert page.tags.index("h1") < page.tags.index("table") < page.tags.index("img")
    assert ("h1", str(result).splitlines()[0]) in page.texts
    assert ("th", HOSTILE.replace("\x1b", r"\x1b") + " (default)") in page.texts
    assert not {"script", "i", "link"} & set(page.tags)
    assert "\x1b" not in html + str(result)
    titles = ["Score against time", "Learning curves", "Score against tuning time", "Calibration"]
    assert list(page.charts) == titles
    assert all(any("_<script>x</script>$^" in t for t in texts) for texts in page.charts.values())
    assert "Share that is z<b>" in page.charts["Calibration"]


def test_several_tables_with_a_failure_and_a_perfect_score():
    X, y = line()
    models = {"exact": Shifted(), "broken": Shifted(1, fails_above=0)}
    with pytest.warns(UserWarning, match="failed"):
        result = tw.compare(models, tables={"a": (X, y), "b": (X, y * 1e12)}, n_seeds=1)
    page = Page(result.to_html())
    assert list(page.charts) == ["Score against time", "Residuals"]
    assert page.tags.count("table") == 3
    assert {("td", "failed"), ("td", "1.00 ± 0.00")} <= set(page.texts)
