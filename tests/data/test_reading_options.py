import pytest

import drodsl
from drodsl.ir.tables import ReadingOptions

MEAN = "random x = t\nvar m[len(x)]\nminimize E[sum((x - m)^2)]\n"


def model(options, rest=MEAN):
    return drodsl.loads(f'data t = table("t.csv", {options})\n{rest}')


def test_every_option_is_recorded():
    written = 'sheet = 2024, skip = 0, rows = 7, header = none, separator = "\\t", decimal = ",",\n'
    found = model(written + 'missing = [-99.99, "?"], fill = -1').ir.tables["t"].options
    assert found == ReadingOptions("2024", 0, 7, False, "\t", ",", (-99.99, "?"), -1)


def test_table_is_still_a_name():
    assert "table" in drodsl.loads('data table = table("t.csv")\n' + MEAN.replace("= t", "= table")).ir.tables


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("seperator = ';'", "did you mean `separator`?"),
        ("na_values = 0", "did you mean `missing`?"),
        ("fill = medain", "did you mean `median`?"),
        ("4", "`name = value`"),
        ("skip = 1, skip = 2", "given twice"),
        ("skip = -1", "lines above the header"),
        ("rows = 0", "number of rows"),
        ("header = 2", "use `skip`"),
        ("separator = ';;'", "one character"),
        ("decimal = ';'", '"." or ","'),
        ("missing = [NA]", "in quotes"),
    ],
)
def test_a_bad_option(options, words):
    with pytest.raises(drodsl.DroError) as caught:
        model(options)
    assert [each.code for each in caught.value.diagnostics] == ["option"]
    assert words in str(caught.value)
