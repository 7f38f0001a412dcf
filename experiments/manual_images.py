"""python -m experiments.manual_images: draws the pictures of the README and of docs/how-to/pictures.md."""

from matplotlib.figure import Figure

import drodsl
from drodsl import pictures
from experiments.common import CHECKOUT, MODELS, save_small


def iris() -> Figure:
    """With the params of the README's example, then with dearer labels, so that flowers move too."""
    problem = drodsl.load(MODELS / "svm_iris.dro").compile()
    figure = Figure(figsize=(9.6, 4.1), layout="constrained")
    for axes, cost in zip(figure.subplots(1, 2), (0.5, 5), strict=True):
        result = problem.with_params({"kappa": cost}).solve()
        pictures.worst_case(result, axes=axes)
        found = result.worst_cases["objective"]
        deed = "flips labels" if found.flipped_mass > found.moved_mass else "moves flowers"
        axes.set_title(f"label_cost = {cost:g}: the worst case {deed}", fontsize=11)
    return figure


def gallery() -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    (first, second), (third, fourth) = figure.subplots(2, 2)
    flowers, fund = (drodsl.load(MODELS / name) for name in ("svm_iris.dro", "portfolio.dro"))
    tuning = flowers.tune(
        {"eps": "0.003:0.3:5", "kappa": [0.5, 2]}, MODELS / "data" / "iris_overlap.csv", jobs=1
    )
    pictures.scores(tuning, axes=first).set_title("scores")
    pictures.boundaries(flowers.compile(), [0.2, 0.4, 0.75], axes=second).set_title("boundaries")
    pictures.worst_case(drodsl.load(MODELS / "logistic_kl.dro").compile().solve(), axes=third)
    third.set_title("worst_case, in a KL ball")
    pictures.decisions(fund.compile(), "0.00002:0.002:9", axes=fourth).set_title("decisions")
    return figure


if __name__ == "__main__":
    for draw in (iris, gallery):
        save_small(draw(), CHECKOUT / "docs" / "images" / f"{draw.__name__}.png")
