"""Print benchmark results as Markdown, and plot them."""

import os
import platform
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path


def hardware() -> str:
    """Describe the processor, the cores in reach and the system."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{processor}, {os.cpu_count()} logical cores, {platform.system()} {platform.machine()}"


def figure(value: float, digits: int = 3) -> str:
    """Write a value to about so many digits, with no exponent for a large one."""
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")


def plot_bars(path: Path, groups: Mapping[str, Sequence[float]], names: Sequence[str], unit: str) -> None:
    """Write an SVG file with a group of bars for each key: a grey one, then a blue one."""
    left, span, bar, colours = 220, 420, 13, ("#9aa0a6", "#1a62c5")
    scale = span / max(max(values) for values in groups.values())
    parts = [f'<text x="{left + 220}" y="22">{escape(unit)}</text>']
    for index, (name, colour) in enumerate(zip(names, colours, strict=True)):
        parts.append(f'<rect x="{left + 120 * index}" y="11" width="{bar}" height="{bar}" fill="{colour}"/>')
        parts.append(f'<text x="{left + 120 * index + 18}" y="22">{escape(name)}</text>')
    y = 40
    for label, values in groups.items():
        parts.append(f'<text x="{left - 8}" y="{y + bar + 4}" text-anchor="end">{escape(label)}</text>')
        for value, colour in zip(values, colours, strict=True):
            width = round(value * scale)
            parts.append(f'<rect x="{left}" y="{y}" width="{width}" height="{bar}" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 5}" y="{y + bar - 2}">{figure(value)}</text>')
            y += bar
        y += 8
    size = f'width="{left + span + 60}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    path.write_text("\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]), encoding="utf-8")
