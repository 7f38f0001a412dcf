"""Does a finite label cost help when training labels are wrong? Every tuned method sees the same folds."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from drodsl.estimators import DROClassifier
from experiments.common import dots, labelled, markdown, paired, spread

TRAINING_ROWS, SEEDS, NOISES = 80, 8, (0.0, 0.1, 0.3)
ROBUST = "DR SVM"


def _learners(seed: int, quick: bool) -> dict[str, object]:
    """Each grid runs from the most cautious setting to the least, since a tie goes to the first."""

    def tuned(learner: object, settings: list[dict[str, float]]) -> GridSearchCV:
        grid = [{name: [value] for name, value in each.items()} for each in settings[:: 5 if quick else 1]]
        folds = StratifiedKFold(2 if quick else 3, shuffle=True, random_state=seed)
        return GridSearchCV(learner, grid, cv=folds, error_score="raise")

    # eps / kappa is the share of the labels that the adversary can afford to flip.
    both = [{"radius": e, "label_cost": e / share} for e in (0.3, 0.1, 0.03) for share in (0.3, 0.15, 0.05)]
    return {
        "plain SVM": DROClassifier("hinge", radius=0),
        "scikit-learn SVM": tuned(SVC(kernel="linear"), [{"C": c} for c in np.geomspace(0.003, 30, 9)]),
        "regularised SVM": tuned(
            DROClassifier("hinge"), [{"radius": e} for e in np.geomspace(0.75, 0.003, 9)]
        ),
        ROBUST: tuned(DROClassifier("hinge"), both),
    }


def measure(quick: bool) -> pd.DataFrame:
    sets = {"digits": labelled("digits_1_7.csv"), "breast cancer": load_breast_cancer(return_X_y=True)}
    cases = product(["breast cancer"], [0.3], range(2)) if quick else product(sets, NOISES, range(SEEDS))
    found = []
    for data, noise, seed in cases:
        x, y = sets[data]
        x_train, x_test, y_train, y_test = train_test_split(
            x, y, train_size=TRAINING_ROWS, stratify=y, random_state=seed
        )
        if data == "breast cancer":  # its columns have different units
            x_train, x_test = map(StandardScaler().fit(x_train).transform, (x_train, x_test))
        is_flipped = np.random.default_rng(seed).permutation(TRAINING_ROWS) < round(noise * TRAINING_ROWS)
        for method, learner in _learners(seed, quick).items():
            error = 100 * (1 - learner.fit(x_train, y_train ^ is_flipped).score(x_test, y_test))
            run = {"data": data, "noise": f"{noise:.0%}", "seed": seed, "method": method, "error": error}
            found.append(run | getattr(learner, "best_params_", {}))
    return pd.DataFrame(found)


def table(runs: pd.DataFrame) -> str:
    methods, rivals, rows = list(runs["method"].unique()), ["plain SVM", "regularised SVM"], []
    for case, part in runs.groupby(["data", "noise"], sort=False):
        errors = part.pivot(index="seed", columns="method", values="error")
        leads = [paired(errors[ROBUST] - errors[rival], 1) for rival in rivals]
        rows.append([*case, *(spread(errors[method], 1) for method in methods), *leads])
    return markdown(["data", "wrong labels", *methods, *(f"DR less {rival}" for rival in rivals)], rows)


def figure(runs: pd.DataFrame, quick: bool) -> Figure:
    return dots(runs, "data", "noise", "error", ("wrong training labels", "test error, %"))
