"""A value that its support leaves unbounded is named exactly when that forces a decision."""

import pytest

from support import compiled

ASSETS = "random bonds\nrandom stocks\nrandom gold\nvar w[3]{}\nsupport U {{ {} }}\n"
ASSETS += "maximize worst(U) ([bonds, stocks, gold] @ w)\nsubject to {{ sum(w) == 1; {} }}"
BOX = "0.021 <= bonds <= 0.04; 0.013 <= stocks <= 0.09"
ORDER = "random d\nvar x >= 0\nsupport U {{ {} }}\n"
LATER = ORDER + "recourse sell >= 0\nmaximize worst(U) (3.1 * sell) - x\nsubject to {{ sell <= x; {} }}"


def notes(text, status="optimal", data=None):
    result = compiled(text, data).solve()
    assert result.status == status
    return [message for message in result.messages if "unbounded" in message and "the support" in message]


@pytest.mark.parametrize(
    ("bounds", "support", "more", "said"),
    [
        (" >= 0", BOX, "", "`gold` unbounded below, which forces `w[2]` to 0"),
        ("", BOX, "w >= 0", "`gold` unbounded below, which forces `w[2]` to 0"),
        (" >= 0", BOX + "; gold <= 0.3", "", "`gold` unbounded below, which forces `w[2]` to 0"),
        (" >= -1", BOX, "", "`gold` unbounded, which forces `w[2]` to 0"),
        (
            " >= -1",
            BOX + "; gold >= -0.2",
            "",
            "`gold` unbounded above, which forces `w[2]` to be at least 0",
        ),
        (" >= 0", "l2([bonds - 0.03, stocks - 0.05]) <= 0.017", "", "`gold` unbounded below"),
        (" >= 0", BOX + "; gold <= 1.3 * stocks", "", "`gold` unbounded below, which forces `w[2]` to 0"),
        (
            " >= 0",
            "bonds == 0.02; gold == 1.7 * stocks",
            "",
            "`stocks`, `gold` unbounded, which forces `w[1]`, `w[2]` to 0",
        ),
    ],
)
def test_a_forced_decision_is_named(bounds, support, more, said):
    (note,) = notes(ASSETS.format(bounds, support, more))
    assert said in note


@pytest.mark.parametrize(
    "text",
    [
        ASSETS.format(" >= 0", BOX + "; gold >= -0.2", ""),  # it is not held, but for its floor
        ASSETS.format("", BOX + "; gold >= -0.2", "w >= 0"),
        ASSETS.format(" >= -1", BOX + "; gold >= 0.2", ""),  # it is held, so the sign does not bind
        ASSETS.format(" >= 0", BOX, "w[2] == 0"),
        ASSETS.format(" >= 0", BOX + "; gold >= stocks - 0.3", ""),
        ASSETS.format(" >= 0", "l1([bonds, stocks, gold] - 0.05) <= 0.03", ""),
        ASSETS.format(" >= 0", "[bonds, stocks, gold] >= 0; bonds + stocks + gold <= 0.3", ""),
        ORDER.format("d <= 7.3") + "minimize x\nsubject to { worst(U) d <= x }",
        ORDER.format("d >= 2.9") + "maximize worst(U) (3.1 * min(x, d)) - x",
        "random spare\n" + ORDER.format("1.1 <= d <= 7.3") + "minimize worst(U) abs(x - d)",
        LATER.format("d >= 2.9", "sell <= d"),
    ],
)
def test_a_harmless_opening_is_not_mentioned(text):
    assert notes(text) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ASSETS.format(" >= 0.1", BOX, ""), "`gold` unbounded below, which makes a worst case infinite"),
        (ASSETS.format(" >= 0", BOX, "worst(U) (stocks * w[2]) >= 0.001"), "forces `w[2]` to 0"),
        (ORDER.format("d >= 2.9") + "minimize worst(U) abs(x - d)", "`d` unbounded above"),
        (LATER.format("d >= 2.9", "sell >= d"), "`d` unbounded above"),
    ],
)
def test_it_is_named_when_the_model_is_infeasible(text, said):
    (note,) = notes(text, "infeasible")
    assert said in note


def test_it_is_not_blamed_for_another_conflict():
    assert notes(ASSETS.format(" >= 0", BOX, "w[0] + w[1] >= 1.5"), "infeasible") == []


def test_columns_and_decisions_go_by_their_names():
    text = 'data t = "t.csv"\nrandom r = t\nvar w[2] >= 0\nsupport U { r[0] >= 0.01 }\n'
    text += "maximize worst(U) (r @ w)\n"
    found = notes(text + "subject to { sum(w) == 1 }", data={"t": {"oil": [0.1], "tin": [0.2]}})
    assert found == ["the support `U` leaves `tin` unbounded below, which forces `w[tin]` to 0"]
