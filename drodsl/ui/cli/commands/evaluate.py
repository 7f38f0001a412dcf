from pathlib import Path

import click

from drodsl.ui.cli import options
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.text import save_json, show


@click.command("evaluate")
@options.with_fit
@options.json_option
@options.output_option
def command(given: options.NewData, wants_json: bool, output: Path | None) -> None:
    """Test a saved fit on new rows, against its training objective.

    FIT comes from `drodsl solve MODEL --save FIT`.
    """
    from drodsl.ui.cli.learning import evaluation_table

    check_outputs([output], given.files)
    found = given.fit.evaluate(given.data)
    save_json(found.to_dict(), output)
    show(found.to_dict(), evaluation_table(found), wants_json)
