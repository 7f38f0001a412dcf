from pathlib import Path

import click

from drodsl.cli import options
from drodsl.cli.exits import Exit
from drodsl.cli.outputs import check_outputs
from drodsl.cli.text import as_json, say
from drodsl.files import write_atomically


@click.command("evaluate")
@options.with_fit
@options.json_option
@options.output_option
def command(given: options.NewData, wants_json: bool, output: Path | None) -> int:
    """Test a saved fit on new rows, beside what it promised.

    FIT comes from `drodsl solve MODEL --save FIT`.
    """
    from drodsl.cli.learning import evaluation_table

    check_outputs([output], given.files)
    found = given.fit.evaluate(given.data)
    if output:
        write_atomically(output, as_json(found.to_dict()) + "\n")
    say(*[as_json(found.to_dict())] if wants_json else evaluation_table(found))
    return Exit.SOLVED
