# SPDX-License-Identifier: MIT
"""The README's chart: one small panel of bars for each headline row."""

from html import escape
from typing import Any

from suite import CONTENDERS

Json = dict[str, Any]

HITS = ("key-hot", "key-random-65536", "key-two-threads")
PANELS = [
    *(("time", workload) for workload in HITS),
    *(("instructions", workload) for workload in ("key-random-512", "resident-4k", "resident-scattered")),
    *(("adapter", workload) for workload in (*HITS, "key-random-512", "resident-4k", "resident-scattered")),
]
UNITS = {"ns": "nanoseconds", "instructions": "instructions, in an emulated guest"}

COLUMNS = 3
MARGIN = 20
PANEL_WIDTH = 280
HEADING = 42
PITCH = 22
NAME_WIDTH = 64
BAR_WIDTH = 130
STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#1f2328}"
    ".title{font-weight:600;font-size:13px}.note{fill:#59636e}"
    ".bar{fill:#afb8c1}.mrwatch,.handle{fill:#0969da}"
)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 50 else f"{value:.1f}"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def bars(row: Json) -> dict[str, float]:
    return {name: row["figures"][name]["median"] for name in CONTENDERS if name in row["figures"]}


def panel(x: int, y: int, row: Json, unit: str) -> list[str]:
    """Each panel has its own scale, from zero."""
    shapes = [text(x, y + 14, row["title"], "title"), text(x, y + 31, UNITS[unit], "note")]
    values = bars(row)
    for i, (name, value) in enumerate(values.items()):
        top = y + HEADING + i * PITCH
        width = BAR_WIDTH * value / max(values.values())
        shapes += [
            text(x, top + 12, CONTENDERS[name]),
            f'<rect x="{x + NAME_WIDTH}" y="{top}" width="{width:.1f}" height="16" '
            f'class="bar {name}"/>',
            text(x + NAME_WIDTH + width + 6, top + 12, number(value)),
        ]
    return shapes


def draw(results: Json) -> str:
    parts = results["parts"]
    chosen = [
        (row, parts[name]["unit"])
        for name, workload in PANELS
        if name in parts
        for row in parts[name]["rows"]
        if row["workload"] == workload
    ]
    shapes = []
    y = MARGIN
    for first in range(0, len(chosen), COLUMNS):
        line = chosen[first : first + COLUMNS]
        for i, (row, unit) in enumerate(line):
            shapes += panel(MARGIN + i * PANEL_WIDTH, y, row, unit)
        y += HEADING + PITCH * max(len(bars(row)) for row, _ in line) + MARGIN
    versions = ", ".join(f"{CONTENDERS[name]} {each}" for name, each in results["versions"].items())
    shapes.append(text(MARGIN, y, f"Shorter is better. A hit is a get, reading the key, and a put. {versions}.", "note"))

    size = f'width="{MARGIN + COLUMNS * PANEL_WIDTH}" height="{y + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" '
            f'viewBox="0 0 {MARGIN + COLUMNS * PANEL_WIDTH} {y + MARGIN}">',
            "<title>The cost of hits and misses in mrwatch, UCX and libfabric</title>",
            f"<style>{STYLE}</style>",
            f'<rect {size} rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
