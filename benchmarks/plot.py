"""Draws the ratios that have a target, from a file of `./dev bench --json`."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

IMAGES = Path(__file__).parents[1] / "docs" / "images"
MET, MISSED = "#0072b2", "#d55e00"


class Bar(NamedTuple):
    part: str
    label: str
    ratio: float
    target: float


def bars_of(rows: list[dict[str, Any]]) -> Iterator[Bar]:
    for row in rows:
        for peer in row["peers"]:
            if target := row["targets"].get(peer["name"]):
                ratio = row["ours"]["p50_us"] / peer["p50_us"]
                yield Bar(row["part"], f"{row['case']} / {peer['name']}", ratio, target)


def draw(bars: list[Bar], machine: str) -> Figure:
    parts = {bar.part: [other for other in bars if other.part == bar.part] for bar in bars}
    figure = Figure(figsize=(8, 0.6 + 0.22 * len(bars) + 0.35 * len(parts)), layout="constrained")
    heights = [len(group) for group in parts.values()]
    panels = figure.subplots(len(parts), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (part, group) in zip(panels, parts.items(), strict=True):
        _, labels, ratios, targets = zip(*group, strict=True)
        places = range(len(group))
        colours = [MET if bar.ratio <= bar.target else MISSED for bar in group]
        panel.barh(places, ratios, 0.7, color=colours, tick_label=labels)
        panel.plot(targets, places, "k|", markersize=12)
        panel.axvline(1, color="0.7", linewidth=0.8, zorder=0)
        panel.set_ylim(len(group) - 0.5, -0.5)
        panel.set_title(part, loc="right")
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(f"Our median time over the peer's; | is the target. {machine}", size="medium")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev plot", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("folder", type=Path, nargs="?", default=IMAGES, metavar="FOLDER")
    arguments = parser.parse_args()
    os.chdir(os.environ.get("TENSORBUS_CALLER_DIR", "."))
    try:
        results = json.loads(arguments.file.read_text(encoding="utf-8-sig"))
        machine = ", ".join(results.pop("machine").values())
        plots = {name: list(bars_of(rows)) for name, rows in results.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as cause:
        parser.error(f"{arguments.file} is no file of `./dev bench --json`: {cause!r}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    # Text stays text, and the same figures give the same file.
    style = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
    with rc_context(style | {"font.size": 8, "axes.titlesize": 9}):
        for name, bars in plots.items():
            if bars:
                path = arguments.folder / f"{Path(name).name}.svg"
                draw(bars, machine).savefig(path, metadata={"Date": None, "Creator": None})
                print(path)


if __name__ == "__main__":
    main()
