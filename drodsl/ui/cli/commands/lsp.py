import click

from drodsl.base.entry_points import require_extra


@click.command("lsp")
@click.option("--stdio", is_flag=True, expose_value=False, help="The only transport; some editors name it.")
def command() -> None:
    """Run the language server, for an editor to start."""
    require_extra("pygls", "lsp", "the language server needs pygls")
    from drodsl.ui.editor.server import server

    server.start_io()
