#!/usr/bin/env python3
"""Plot loss against bytes, from the tables that quality.py prints.

    plot_quality.py OUT.svg TITLE=TABLE.md...

Each table is one panel. A file is labelled with its name, less the extension. Needs matplotlib.
"""

import argparse
import re
from pathlib import Path

from matplotlib import pyplot, ticker

COLORS = {"hearth": "#c2410c", "gguf": "#475569"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="+")
    args = parser.parse_args()
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    count = len(args.tables)
    figure, (panels,) = pyplot.subplots(1, count, figsize=(3.4 * count, 3.2), squeeze=False)
    for panel, table in zip(panels, args.tables, strict=True):
        title, _, path = table.partition("=")
        rows = re.findall(r"\| (.+)\.(hearth|gguf) \| ([\d,]+) \| ([\d.]+)", Path(path).read_text())
        for name, kind, size, loss in rows:
            point = (int(size.replace(",", "")) / 1e6, float(loss))
            panel.plot(*point, "o", color=COLORS[kind])
            panel.annotate(name, point, (5, -3), textcoords="offset points", color=COLORS[kind])
        panel.set(title=title, xlabel="File, MB")
        panel.margins(0.3, 0.1)
        panel.set_ylim(bottom=0)
        panel.xaxis.set_major_locator(ticker.MaxNLocator(5))
    panels[0].set_ylabel("KL divergence from float32")
    figure.tight_layout()
    figure.savefig(args.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
