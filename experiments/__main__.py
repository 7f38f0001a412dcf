"""python -m experiments: runs the experiments, and writes their tables, figures and raw results."""

import re
import time
import warnings
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from drodsl.base.files import write_atomically, write_csv
from experiments import noisy_labels, portfolio, published, shift
from experiments.common import CHECKOUT, save_small

EXPERIMENTS = {"shift": shift, "portfolio": portfolio, "published": published, "noisy_labels": noisy_labels}
PAGE = CHECKOUT / "docs" / "background" / "experiments.md"
IMAGES = CHECKOUT / "docs" / "images"


def with_table(page: str, name: str, table: str) -> str:
    between = re.compile(rf"(?<=<!-- {name}: start -->).*?(?=<!-- {name}: end -->)", re.DOTALL)
    return between.sub(lambda _: f"\n\n{table}\n\n", page)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--quick", is_flag=True, help="A few settings and seeds, to see that it runs.")
@click.option("--docs", is_flag=True, help="Also replace the manual's tables and figures.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=CHECKOUT / "build" / "experiments",
    help="The folder for the results; build/experiments by default.",
)
def main(names: tuple[str, ...], quick: bool, docs: bool, output: Path) -> None:
    """Run the named experiments, or all."""
    if quick and docs:
        raise click.UsageError("the figures of a quick run do not belong in the manual")
    output.mkdir(parents=True, exist_ok=True)
    for name in names or EXPERIMENTS:
        experiment, started = EXPERIMENTS[name], time.process_time()
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the fit predicts the same")  # the grids reach the zero model
            runs = experiment.measure(quick)
            table, figure = experiment.table(runs), experiment.figure(runs, quick)
        write_csv(runs, output / f"{name}.csv")
        write_atomically(output / f"{name}.md", table + "\n")
        save_small(figure, output / f"{name}.png")
        if docs:
            write_atomically(PAGE, with_table(PAGE.read_text(encoding="utf-8"), name, table))
            write_atomically(IMAGES / f"{name}.png", (output / f"{name}.png").read_bytes())
        click.echo(f"{name}, in {time.process_time() - started:.0f} s of CPU\n\n{table}\n")
    click.echo(f"tables, figures and raw results are in {output}")


if __name__ == "__main__":
    main()
