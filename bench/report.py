# SPDX-License-Identifier: MIT
"""Turn the samples of measure.py into tables, results.json and chart.svg.

Usage: report.py OUTPUT_FOLDER SAMPLES...
"""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

import chart
from suite import (
    CONTENDERS,
    HANDLE_TARGET,
    HIT_RATE,
    MOST_BEHIND_BEST,
    MOST_BEHIND_PEERS,
    PARTS,
    Row,
)

Json = dict[str, Any]


def summarise(samples: list[dict[str, float]]) -> Json:
    net = sorted(sample["total"] - sample["loop"] for sample in samples)
    return {
        "median": round(statistics.median(net), 2),
        "quartiles": [round(net[len(net) * n // 4], 2) for n in (1, 3)],
        "loop": round(statistics.median(sample["loop"] for sample in samples), 2),
        "rounds": len(net),
    }


def judge(value: float, target: float | None) -> Json:
    met = None if target is None else value <= target
    return {"value": round(value, 3), "target": target, "met": met}


def make_row(row: Row, samples: Json) -> Json:
    figures = {name: summarise(each) for name, each in samples.items() if each}
    baseline = CONTENDERS[row.baseline]
    wanted = [
        (row.baseline, "mrwatch", row.baseline, baseline, row.target),
        ("handle", "handle", row.baseline, f"{baseline}, by handle", HANDLE_TARGET),
    ]
    wanted.append(("ucp", "mrwatch", "ucp", CONTENDERS["ucp"], None))
    if row.beside:
        wanted.append(("beside", "mrwatch", "beside", row.beside.title, row.beside.target))
    ratios = {
        name: {**judge(figures[ours]["median"] / figures[other]["median"], target), "against": against}
        for name, ours, other, against, target in wanted
        if ours in figures and other in figures
    }
    return {"workload": row.workload, "title": row.title, "figures": figures, "ratios": ratios}


def make_rate_row(row: Row, samples: Json) -> Json:
    figures = {name: summarise(each) for name, each in samples.items()}
    rates = {name: figure["median"] for name, figure in figures.items()}
    ours = rates.pop("mrwatch")
    if row.best_rate:
        against, behind = "the best possible", judge(row.best_rate - ours, MOST_BEHIND_BEST)
    else:
        against, behind = "the better peer", judge(max(rates.values()) - ours, MOST_BEHIND_PEERS)
    result = {"workload": row.workload, "title": row.title, "figures": figures, "ratios": {}}
    return {**result, "behind": {**behind, "against": against}}


def make_part(measured: Json) -> Json:
    part = PARTS[measured["part"]]
    samples = measured["samples"]
    make = make_rate_row if part.unit == HIT_RATE else make_row
    return {
        "title": part.title,
        "unit": part.unit,
        "machine": measured["machine"],
        "rows": [make(row, samples[row.workload]) for row in part.rows if row.workload in samples],
    }


def verdict(judged: Json) -> str:
    if judged["target"] is None:
        return ""
    return f"{judged['target']:g}: {'met' if judged['met'] else 'MISSED'}"


def median_and_spread(figure: Json) -> str:
    """The spread is half the distance between the quartiles. One round has none."""
    median = chart.number(figure["median"])
    if figure["rounds"] < 2 or figure["median"] <= 0:
        return median
    low, high = figure["quartiles"]
    return f"{median} ±{(high - low) / 2 / figure['median']:.1%}"


def table_lines(row: Json, columns: list[str]) -> list[list[str]]:
    figures = row["figures"]
    if "behind" in row:
        behind = row["behind"]
        rates = [f"{figures[name]['median']:.1f}" for name in columns]
        return [[row["title"], *rates, f"{behind['value']:.1f}: {behind['against']}", verdict(behind)]]
    cells = [median_and_spread(figures[name]) if name in figures else "" for name in columns]
    lines = []
    for ratio in row["ratios"].values():
        against = f"{ratio['value']:.3f} x {ratio['against']}"
        head = [""] * (len(cells) + 1) if lines else [row["title"], *cells]
        lines.append([*head, against, verdict(ratio)])
    return lines or [[row["title"], *cells, "the threads never ran together", ""]]


def print_part(part: Json) -> None:
    """As Markdown, which reads well enough in a terminal."""
    columns = [name for name in CONTENDERS if any(name in row["figures"] for row in part["rows"])]
    measure = "Points behind" if part["unit"] == HIT_RATE else "Ratio"
    lines = [[f"Work ({part['unit']})", *(CONTENDERS[name] for name in columns), measure, "Target"]]
    for row in part["rows"]:
        lines += table_lines(row, columns)
    widths = [max(map(len, column)) for column in zip(*lines)]
    numeric = range(1, len(columns) + 1)
    lines.insert(1, ["-" * (width - 1) + "-:"[i in numeric] for i, width in enumerate(widths)])

    print(f"\n{part['title']}")
    print("{cpu}, CPUs: {cpus}, Linux {kernel}, load {load}\n".format(**part["machine"]))
    for line in lines:
        cells = [
            cell.rjust(width) if i in numeric else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(line, widths))
        ]
        print("| " + " | ".join(cells) + " |")


def main(folder: str, *paths: str) -> None:
    measured = [json.loads(Path(path).read_text(encoding="utf-8")) for path in paths]
    results = {
        "versions": measured[0]["versions"],
        "parts": {each["part"]: make_part(each) for each in measured if each["samples"]},
    }
    print(", ".join(f"{CONTENDERS[name]} {text}" for name, text in results["versions"].items()))
    print("A figure is the median of its rounds, ± half the distance between their quartiles.")
    for part in results["parts"].values():
        print_part(part)
    Path(folder, "results.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    Path(folder, "chart.svg").write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
