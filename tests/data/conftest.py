import pytest

from drodsl.base.diagnostics import DroError, Source, Span
from drodsl.data.load import load_samples
from drodsl.ir.tables import Column, ReadingOptions, Selection, TableSpec


def _column(name):
    return Column(name, Span(Source("model.dro", name), 0, len(name)))


def _selection(name, written):
    """`written` is "a, b", "except a" or "except"."""
    listed = written.removeprefix("except").split(",")
    columns = tuple(_column(entry.strip()) for entry in listed if entry.strip())
    return Selection(name, columns, written.startswith("except"), _column(name).span)


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Load a source for `random x`, `label y`, `given g` and `weight p`. Text or bytes become a file."""
    path = tmp_path_factory.mktemp("data") / "table.csv"

    def run(source, x="except", y=None, g=None, p=None, by=None, **options):
        if isinstance(source, str | bytes):
            path.write_bytes(source.encode() if isinstance(source, str) else source)
            source = path
        spec = TableSpec(
            "t",
            "table.csv",
            _column("t").span,
            random=(_selection("x", x),) if x else (),
            given=(_selection("g", g),) if g else (),
            label=y and _selection("y", y),
            weight=p and _selection("p", p),
            categories=(_column(by),) if by else (),
            options=ReadingOptions(**options),
        )
        return load_samples(spec, source)

    return run


@pytest.fixture(scope="session")
def refusal(load):
    def run(*arguments, **selections):
        with pytest.raises(DroError) as caught:
            load(*arguments, **selections)
        return caught.value

    return run
