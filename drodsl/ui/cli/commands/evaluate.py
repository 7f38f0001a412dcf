from pathlib import Path

import click

from drodsl.base.files import write_atomically
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.text import as_json, say


@click.command("evaluate")
@options.with_fit
@options.json_option
@options.output_option
def command(given: options.NewData, wants_json: bool, output: Path | None) -> int:
    """Test a saved fit on new rows, against its training objective.

    FIT comes from `drodsl solve MODEL --save FIT`.
    """
    from drodsl.ui.cli.learning import evaluation_table

    check_outputs([output], given.files)
    found = given.fit.evaluate(given.data)
    if output:
        write_atomically(output, as_json(found.to_dict()) + "\n")
    say(*[as_json(found.to_dict())] if wants_json else evaluation_table(found))
    return Exit.SOLVED
