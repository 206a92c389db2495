#!/usr/bin/env python3
"""Rewrites the tables of docs/performance.md from result files: `performance.py RUN.json...`.

A table stands between `<!-- NAME DTYPE -->` and the next blank line. NAME is `families`, or the
families whose ops it lists, with commas between. Those of other dtypes are left as they are.

Then it draws docs/speed.svg from the page's table of families in FP32, also when given no file.
"""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import Any

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
CHART = PAGE.with_name("speed.svg")
PEERS = {"pytorch": "PyTorch", "cub": "CUB", "cublas": "cuBLAS"}
Record = dict[str, Any]


def table(titles: list[str], rows: list[list[str]]) -> str:
    used = [i for i in range(len(titles)) if any(row[i] for row in rows)]
    lines = [titles, ["---", *["---:"] * (len(titles) - 1)], *rows]
    return "".join("| " + " | ".join(line[i] for i in used) + " |\n" for line in lines)


def span(values: Iterable[float], digits: int) -> str:
    low, high = min(values := list(values)), max(values)
    return f"{low:,.{digits}f}" if low == high else f"{low:,.{digits}f} to {high:,.{digits}f}"


def op_row(op: Record) -> list[str]:
    rows = op["rows"]
    shares = [row["share"] for row in rows]
    cells = [op["name"], span((row["time_us"] for row in rows), 1)]
    cells.append(span((row["tflop_per_s"] for row in rows), 0) if rows[0]["flops"] else "")
    cells += [f"{geometric_mean(shares):.0%}", f"{min(shares):.0%}"]
    for peer in PEERS:
        ratios = [row["peers"][peer]["ratio"] for row in rows if peer in row["peers"]]
        cells.append(f"{geometric_mean(ratios):.2f}x" if ratios else "")
    return cells


def family_row(family: Record) -> list[str]:
    ratios = [f"{family['ratios'][p]:.2f}x" if p in family["ratios"] else "" for p in PEERS]
    return [family["family"], str(family["ops"]), f"{family['share']:.0%}", *ratios]


def table_named(name: str, run: Record) -> str:
    peers = [f"vs {title}" for title in PEERS.values()]
    if name == "families":
        rows = [*map(family_row, run["families"])]
        return table(["Family", "Ops", "Share of floor", *peers], rows)
    ops = [op for op in run["ops"] if op["family"] in name.split(",") and op["rows"]]
    return table(["Op", "Time, us", "TFLOP/s", "Share", "Lowest", *peers], [*map(op_row, ops)])


# The chart brings its own background, since a page's theme need not be the system's.
STYLE = """
text { font: 13px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } .rule { stroke: #e4e8ed } .par { stroke: #59636e }
.strong { font-weight: 600 } .quiet { fill: #59636e; font-size: 12px }
.speed { fill: #2569d8 } .share { fill: #0f9473 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .quiet { fill: #9198a1 } .speed { fill: #5e9bff } .share { fill: #36c79f }
  .card { fill: #0d1117; stroke: #3d444d } .rule { stroke: #262c36 } .par { stroke: #9198a1 }
}
"""
WIDTH, TOP, PITCH = 830, 62, 22


def families_in(page: str) -> list[dict[str, str]]:
    lines = page.split("<!-- families f32 -->\n")[1].split("\n\n")[0].splitlines()
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def number(cell: str) -> float:
    return float(cell.rstrip("x%") or 0)


def label(x: float, y: float, text: str, style: str = "", anchor: str = "start") -> str:
    attributes = f'x="{x:.1f}" y="{y}" class="{style}" text-anchor="{anchor}"'
    return f"<text {attributes}>{escape(text)}</text>"


def panel(
    style: str, cells: list[str], place: Callable[[float], float], ticks: dict[float, str], par: int
) -> list[str]:
    """A bar for each cell, from the first tick, with the cell's own text on the left."""
    start = place(next(iter(ticks)))
    left = min(place(number(cell)) for cell in [*filter(None, cells), str(next(iter(ticks)))])
    parts = []
    for tick, text in ticks.items():
        line = f"M{place(tick):.1f} {TOP - 4}v{PITCH * len(cells) + 4}"
        parts.append(f'<path class="{"par" if tick == par else "rule"}" d="{line}"/>')
        parts.append(label(place(tick), TOP - 10, text, "quiet", "middle"))
    for row, cell in enumerate(cells):
        y = TOP + PITCH * row
        if not cell:
            parts.append(label(start + 8, y + 15, "no fair PyTorch reference", "quiet"))
            continue
        low, high = sorted([start, place(number(cell))])
        box = f'x="{low:.1f}" y="{y + 4}" width="{high - low:.1f}" height="14" rx="2"'
        parts.append(f'<rect class="{style}" {box}/>')
        parts.append(label(left - 10, y + 15, cell, "strong", "end"))
    return parts


def chart(page: str) -> str:
    rows = sorted(families_in(page), key=lambda row: -number(row["vs PyTorch"]))
    speeds, shares = ([row[title] for row in rows] for title in ("vs PyTorch", "Share of floor"))
    powers = [0, 1, *(math.log2(number(cell)) for cell in speeds if cell)]
    low, high = min(powers), math.ceil(max(powers))
    widest = max(100, *map(number, shares))

    parts = [label(200, 28, "Speed-up over eager PyTorch (log scale)", "strong")]
    parts += panel(
        "speed",
        speeds,
        lambda ratio: 200 + 300 * (math.log2(ratio) - low) / (high - low),
        {2**power: f"{2**power}x" for power in range(high + 1)},
        par=1,
    )
    parts.append(label(590, 28, "Share of the hardware floor", "strong"))
    parts += panel(
        "share",
        shares,
        lambda share: 590 + 210 * share / widest,
        {0: "0", 50: "50%", 100: "100%"},
        par=100,
    )
    for position, row in enumerate(rows):
        y = TOP + PITCH * position + 15
        parts += [label(20, y, row["Family"]), label(124, y, row["Ops"], "quiet", "end")]
    parts.append(label(124, TOP - 10, "ops", "quiet", "end"))

    gpu = re.split(r"[Mm]easured on an? ", page)[1].split(" (")[0]
    height = TOP + PITCH * len(rows) + 40
    caption = (
        f"{gpu}, FP32, cold L2. Geometric means over each family's ops and their public cases."
    )
    parts.append(label(20, height - 15, caption, "quiet"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
            f'width="{WIDTH}" height="{height}" role="img">',
            "<title>Speed-up over PyTorch and share of the floor, by family</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="card" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="8"/>',
            *parts,
            "</svg>\n",
        ]
    )


def main(paths: list[str]) -> None:
    runs = {run["dtype"]: run for run in (json.loads(Path(path).read_text()) for path in paths)}

    def rewrite(found: re.Match[str]) -> str:
        marker, name, dtype = found.groups()
        return marker + table_named(name, runs[dtype]) if dtype in runs else found[0]

    PAGE.write_text(re.sub(r"(<!-- (\S+) (\S+) -->\n)(?:\|.*\n)*", rewrite, PAGE.read_text()))
    CHART.write_text(chart(PAGE.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
