from pathlib import Path
from typing import Any

import click

from drodsl.base import files
from drodsl.base.records import plain_cells, with_named_index
from drodsl.display.lines import notes
from drodsl.ui.cli import options
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.text import as_json, say, say_csv


@click.command("predict")
@options.new_data_options
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column of the data, such as an id.")
@options.threshold_options
@options.cluster_option
@options.json_option
@click.option("-o", "--output", type=options.FILE, metavar="FILE.csv", help="Write to this file instead.")
def command(
    path: Path,
    file: Path | None,
    data: dict[str, str],
    cluster: str | None,
    wants_json: bool,
    output: Path | None,
    **how: Any,
) -> None:
    """Predict for each row of new data, as CSV.

    FIT comes from `drodsl solve MODEL --save FIT`. Columns are matched by name. With --cluster, an output
    whose name ends in .parquet, or has no ending, is a folder of Parquet files.
    """
    given = options.new_data_of(path, file, data)
    if cluster is not None:
        from drodsl.ui.cli.streaming import predict_in_parts

        if wants_json:
            raise click.UsageError("--json would hold all the rows at once, so it does not go with --cluster")
        predict_in_parts(given, options.cluster_of(cluster), output, how)
        return
    check_outputs([output], given.files)
    rows = given.fit.predict(given.data, **how)
    messages, rows = rows.attrs["messages"], with_named_index(rows)
    if output:
        files.write_csv(rows, output)
    if wants_json:
        say(
            as_json(
                {"columns": {name: plain_cells(cells) for name, cells in rows.items()}, "messages": messages}
            )
        )
        return
    for note in notes(messages):
        click.echo(note, err=True)
    if not output:
        say_csv(files.as_csv(rows))
