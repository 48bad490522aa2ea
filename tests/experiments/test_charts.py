from xml.etree import ElementTree

from offline_eval.analysis.schemas import Curve, Point
from offline_eval.report.charts import charts


def drawn(name, *means):
    points = [
        Point(tokens=8000 * at, tasks=9, trials=9, mean=mean, interval=None)
        for at, mean in enumerate(means)
    ]
    ((_, svg),) = charts([Curve(metric="refusal", by="model", name=name, points=points)])
    return ElementTree.fromstring(svg)


def test_points_stand_at_their_labels():
    svg = drawn("m", 0, 0.5, 1)
    labels = {text.text: text.attrib for text in svg.iter("text")}
    points = [pair.split(",") for pair in svg.find("g/polyline").get("points").split()]
    assert [x for x, _ in points] == [labels[each]["x"] for each in ("0", "8,000", "16,000")]
    heights = [float(labels[each]["y"]) - 4 for each in ("0%", "50%", "100%")]
    assert [float(y) for _, y in points] == heights


def test_a_name_stays_text():
    assert "</svg><b>&" in [text.text for text in drawn("</svg><b>&", 0.5).iter("text")]
