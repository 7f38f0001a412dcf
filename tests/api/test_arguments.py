import pandas as pd
import pytest

import drodsl

MODEL = "param floor = 1.3\nvar x >= floor\nminimize x"


@pytest.mark.parametrize("params", [3, [("floor", 2.7)], pd.Series({"floor": 2.7})])
def test_params_that_are_no_mapping_get_a_clear_error(params):
    with pytest.raises(drodsl.DroError, match="must map names to values"):
        drodsl.loads(MODEL).compile(params=params)
