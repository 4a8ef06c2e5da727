"""Draw the README's figure from the COGS records."""

from pathlib import Path

from matplotlib.figure import Figure

from compgen.book.records import depth_figure, load_records
from compgen.plots.figures import use_style

if __name__ == "__main__":
    use_style()
    compared = load_records("cogs", ["transformer-abs", "dangle", "dangle-masked"])
    figure = Figure(figsize=(7.5, 2.7))
    depth_figure(compared, figure)
    figure.savefig(Path(__file__).resolve().parents[2] / "docs" / "cogs-depth.png")
