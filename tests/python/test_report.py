import csv
import json
import math
import re
import runpy
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from running import ROOT, refusal, run

STORED = ROOT / "tests/results/version-1.json"
QUICK = ("--backend", "cpu", "--peers", "none", "--cases", "public", "--size", "n=8,m=8")


class Page(HTMLParser):
    """Its elements in order, each as its attributes, its tag and the text up to the next."""

    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.source = path.read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append(dict(attributes, tag=tag, text=""))

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data

    def of_class(self, name):
        return [it for it in self.elements if name in it.get("class", "").split()]


def page_of(results, folder, *arguments):
    (folder / "run.json").write_text(json.dumps(results))
    done = run("report", "run.json", *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Page(folder / "run.html")


def test_the_page_shows_the_stored_figures_and_loads_nothing(tmp_path):
    results = json.loads(STORED.read_text())
    page = page_of(results, tmp_path)
    values = {float(it["data-value"]) for it in page.elements if "data-value" in it}
    for op in results["ops"]:
        (row,) = op["rows"]
        assert {row["time_us"], row["share"], row["peers"]["pytorch"]["ratio"]} <= values
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", page.source)

    # The axis runs from 0.5x to 2x, and the faster family comes first.
    faster = page.of_class("bar")[0]["style"]
    assert faster == f"left:50.00%;width:{50 * math.log2(1.4478260704515142):.2f}%"


def test_a_stored_part_keeps_opening(tmp_path):
    part = json.loads(STORED.with_name("version-1-part.json").read_text())
    page = page_of(part, tmp_path)
    assert len(page.of_class("point")) == 3
    assert "part 1 of 2 is missing, with relu, sum-dim, avg-pool-2d" in page.source


def test_a_case_at_its_floor_lies_on_the_roof(tmp_path):
    results = json.loads(STORED.read_text())
    results["ceilings"]["gpu"]["flops_per_us"] = 6e8
    (memory,), (product,) = (op["rows"] for op in results["ops"])
    memory["time_us"] = memory["floor_us"]
    product.update(flops=2e11, time_us=2e11 / 2e8)  # FP32 gets a third of the rate.
    page = page_of(results, tmp_path)
    roofs = [it["points"] for it in page.elements if it["tag"] == "polyline"]
    for point, roof in zip(page.of_class("point"), (roofs[0], roofs[2]), strict=True):
        x, y = map(float, re.match(r"M(\S+) ([\d.]+)", point["d"]).groups())
        line = [tuple(map(float, pair.split(","))) for pair in roof.split()]
        assert min(line, key=lambda at: abs(at[0] - x))[1] == pytest.approx(y, abs=0.5)


def test_every_name_stays_text(tmp_path):
    text = "=1+1,\"'></title></pre><script evil='1'>&lt;{}"
    results = json.loads(STORED.read_text())
    results |= {"about": {"gpu": text, text: text}, "notes": [text]}
    results |= dict.fromkeys(["dtype", "timer", "seed"], text)
    for op, verdict in zip(results["ops"], ["pass", "wrong"], strict=True):
        op |= dict.fromkeys(
            ["name", "family", "backend", "solution", "detail", "failed_case"], text
        )
        op["verdict"] = verdict
        (row,) = op["rows"]
        row |= {"case": text, "flags": [text], "peers": {text: row["peers"]["pytorch"]}}
    results["ops"].append(results["ops"][0] | {"backend": "cuda", "family": "other"})
    page = page_of(results, tmp_path, "--csv", "run.csv")
    assert [it["tag"] for it in page.elements].count("script") == 1
    assert not any("evil" in element for element in page.elements)
    assert page.source.count("<script") == 1
    assert page.of_class("op")[0]["text"] == text
    assert page.of_class("dot")[0]["title"].startswith(text)

    lines = list(csv.reader((tmp_path / "run.csv").read_text().splitlines()))
    assert len({len(line) for line in lines}) == 1
    assert not any(cell.startswith("=") for line in lines for cell in line)


def test_parts_merge_into_the_whole_run(tmp_path):
    ops = ["relu", "elu", "gelu"]

    def part(index, count, *more, name=None):
        path = tmp_path / (name or f"{index}.json")
        done = run("bench", *ops, *QUICK, *more, "--shard", f"{index}/{count}", "--json", path)
        assert done.returncode == 0, done.stderr
        return path

    def merged(*parts):
        done = run("report", *parts, "--json", "all.json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stderr, json.loads((tmp_path / "all.json").read_text())

    first, second = part(1, 2), part(2, 2)
    assert [op["name"] for op in json.loads(second.read_text())["ops"]] == ["elu"]
    said, whole = merged(second, first)
    assert "Warning" not in said
    assert whole["complete"]
    assert [(op["name"], len(op["rows"])) for op in whole["ops"]] == [(op, 1) for op in ops]
    assert len(Page(tmp_path / "report.html").of_class("point")) == 3

    said, partial = merged(second)
    assert "part 1 of 2 is missing, with relu, gelu" in said
    assert "part 1 of 2 is missing, with relu, gelu" in (tmp_path / "2.html").read_text()
    assert (partial["complete"], partial["totals"]["skipped"]) == (False, 2)

    resized = part(2, 2, "--size", "n=9", name="other.json")
    assert "different cases" in refusal("report", first, resized, cwd=tmp_path)
    assert json.loads(part(4, 4).read_text())["ops"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "relu", "--shard", "3/2"], "I must be from 1 to 2"),
        (["bench", "relu", "--shard", "/4"], "must be I/N"),
        (["report"], "files is required"),
        (["report", "absent.json"], "cannot read absent.json"),
        (["report", ROOT / "README.md"], "not a whole result file"),
        (["report", "run.json", "run.json"], "both judge relu"),
        (["report", "run.json", "--json", "./run.json"], "would lose results"),
        (["report", "-o", "part.json", "run.json"], "the page is HTML"),
        (["report", "run.json", "-o", "absent/run.html"], "cannot write"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(tmp_path, arguments, message):
    (tmp_path / "run.json").write_text(STORED.read_text())
    assert message in refusal(*arguments, cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [STORED.read_text()]


def test_the_chart_agrees_with_the_table_of_families():
    page = (ROOT / "docs/performance.md").read_text()
    chart = (ROOT / "docs/speed.svg").read_text()
    assert chart == runpy.run_path(ROOT / "scripts/performance.py")["chart"](page), (
        "run scripts/performance.py"
    )

    lines, widths = {}, {}
    for element in ElementTree.fromstring(chart):
        if element.tag.endswith("text"):
            lines.setdefault(int(element.get("y")), []).append(element.text)
        elif element.get("class") in ("speed", "share"):
            widths[int(element.get("y")) + 11, element.get("class")] = float(element.get("width"))
    table = page.split("<!-- families f32 -->")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (\w+) \| (\d+) \| (\d+)% \| (?:([\d.]+)x)? ", table, re.MULTILINE)
    assert len(rows) == table.count("%") > 0
    scales = {"speed": [], "share": []}
    for family, ops, share, speed in rows:
        ((y, texts),) = (line for line in lines.items() if family in line[1])
        assert texts == [
            f"{speed}x" if speed else "no fair PyTorch reference",
            f"{share}%",
            family,
            ops,
        ]
        scales["share"].append((widths[y, "share"], int(share)))
        scales["speed"] += [(widths[y, "speed"], abs(math.log(float(speed))))] if speed else []
    for bars in scales.values():
        longest, most = max(bars)
        assert all(width == pytest.approx(longest * it / most, abs=0.2) for width, it in bars)
