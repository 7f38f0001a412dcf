"""The gallery's themes. Each has its models, with a picture and the words that say what it shows."""

from experiments.gallery import charts as c

_PETALS = c.predictions("iris.csv", "petal_length", "petal_width")
_PREDICTED = "Each flower's prediction."

THEMES: dict[str, dict[str, tuple[c.Chart, str]]] = {
    "Classifiers": {
        "svm_iris": (c.worst(), "The line, and the labels that the worst case flips."),
        "svm_regularised": (c.by_radius("0.002:0.3:12", "w"), "The weights shrink as the radius grows."),
        "svm_cone": (c.worst(), "The worst case moves flowers to the edge of the disc."),
        "svm_digits": (c.pixels("w"), "Each pixel's weight. Blue speaks for a 7, and red for a 1."),
        "svm_box": (c.worst(), "How the worst case moves the images against the score."),
        "svm_multiclass": (c.worst(), "The flowers that the worst case relabels."),
        "logistic_iris": (c.boundaries(), "The line at several costs of changing a label."),
        "logistic_digits": (c.pixels("w"), "Each pixel's weight. Blue speaks for a 7, and red for a 1."),
        "logistic_kl": (c.worst(), "The worst case gives weight to the flowers near the line."),
        "logistic_rounding": (
            c.worst(),
            "The worst case moves every flower a little towards the wrong side.",
        ),
        "softmax_iris": (_PETALS, _PREDICTED),
    },
    "Classifiers for a cost or a metric": {
        "adversarial_zero_one": (_PETALS, _PREDICTED),
        "adversarial_abstain": (_PETALS, "The referrals lie where two species meet."),
        "adversarial_ordinal": (c.predictions("iris.csv", "petal_length", "sepal_width"), _PREDICTED),
        "adversarial_taxonomy": (_PETALS, "Only relatives are confused."),
        "metric_f2": (c.predictions("iris_few.csv", "petal_length", "petal_width"), _PREDICTED),
        "metric_shortlist": (
            c.predictions("iris_few.csv", "sepal_length", "sepal_width"),
            "The five squares are picked.",
        ),
    },
    "Regression": {
        "least_squares": (c.by_radius("0.01:1:12", "w"), "The weights against the radius."),
        "huber_regression": (c.losses(), "The losses on the samples and in the worst case."),
        "quantile_regression": (c.worst(), "Most outcomes lie under their prediction."),
        "regression_tv": (c.worst(), "Weight goes to the patients who are fitted worst."),
        "regression_subpopulation": (c.worst(), "The fifth of the patients that is served worst."),
        "regression_groups": (c.errors_by_sex, "Both sexes end with the same mean error."),
    },
    "Portfolios": {
        "portfolio": (c.by_radius("0.00002:0.002:9", "w"), "The weights even out as the radius grows."),
        "portfolio_mean_variance": (c.by_radius("0.0001:0.02:9", "w"), "The weights against the radius."),
        "portfolio_variance": (
            c.stacked("w", "aversion", 0.5, 1, 2, 4, 8, 16),
            "More aversion spreads the money.",
        ),
        "portfolio_budget": (
            c.stacked("w", "budget", 0, 0.5, 1, 1.5, 2.5, 4),
            "The weights as more shares may disappoint.",
        ),
        "portfolio_sectors": (
            c.stacked("w", "eps", 0, 0.001, 0.002, 0.005, 0.01, 0.02),
            "The weights against the radius.",
        ),
        "portfolio_few_holdings": (
            c.stacked("w", "most", 1, 2, 3, 4),
            "The weights for each number of holdings.",
        ),
        "portfolio_risk_limit": (
            c.stacked("w", "limit", 0.026, 0.0265, 0.027, 0.028, 0.03),
            "The weights as the limit is loosened.",
        ),
        "portfolio_reweighted": (c.losses(), "The worst case gives weight to the bad months."),
        "portfolio_probability_box": (
            c.stacked("w", "doubt", 0, 0.05, 0.1, 0.15, 0.2),
            "The weights as the intervals widen.",
        ),
        "portfolio_moments": (c.bars("w"), "The weights."),
        "portfolio_uncertain_moments": (c.bars("w"), "The weights."),
        "portfolio_utility": (
            c.worst(columns=["r[Grocers]", "r[Chips]"]),
            "The worst returns that have those moments. All the money goes to Grocers.",
        ),
        "portfolio_satisficing": (
            c.stacked("w", "least_mean", 0.08, 0.1, 0.115, 0.125),
            "The weights as the target rises.",
        ),
    },
    "Newsvendors": {
        "newsvendor": (c.by_radius("1:100:12", "bake"), "What to bake, against the radius."),
        "newsvendor_budget": (
            c.stacked("bake", "budget", 70, 110, 150, 190, 230, 270),
            "What to bake as the budget grows.",
        ),
        "newsvendor_weighted": (c.worst(), "The days that the worst case gives weight to."),
        "newsvendor_scarf": (c.worst(), "The worst demand has two values."),
        "newsvendor_deviation": (c.worst(), "One of the worst distributions of demand."),
        "newsvendor_composed": (c.worst(), "The worst case both moves and reweights the days."),
        "newsvendor_recourse": (c.losses(), "The profit on the samples and in the worst case."),
    },
    "Constraints that must hold": {
        "chance_individual": (c.by_radius("0.05:1.5:7", "accept"), "Only orders for cakes are turned down."),
        "chance_joint": (c.by_radius("0.02:2:7", "bake"), "What to bake, against the radius."),
        "robust_production": (
            c.stacked("make", "surprises", 0, 0.5, 1, 1.5, 2, 3),
            "The plan as more may go wrong.",
        ),
        "knapsack_budget": (
            c.choices("take", "budget", 0, 1, 2.5, 4, 6),
            "The items taken, as more weights may be wrong.",
        ),
        "knapsack_satisficing": (
            c.choices("take", "target", 440, 460, 480, 500, 520),
            "The items taken, as the target rises.",
        ),
    },
    "Plans in two stages": {
        "farmer": (
            c.stacked("acres", "land", 300, 400, 500, 600, 700),
            "What to plant on farms of several sizes.",
        ),
        "supply_network": (c.losses(), "The weekly cost on the samples and in the worst case."),
        "lot_sizing": (c.losses(), "The weekly cost on the samples and in the worst case."),
        "lot_sizing_budget": (
            c.stacked("stock", "total", 50, 90, 130, 170, 210),
            "The stock as the total demand grows.",
        ),
        "lot_sizing_nearby": (c.worst(), "Each week's demand, and the worst one near it."),
        "taxis": (c.worst(), "Each evening's rides, and the worst ones near them."),
        "taxis_weather": (c.cells("send"), "The taxis sent from each garage to each rank."),
        "appointments": (c.bars("slot"), "The minutes booked for each patient."),
        "unit_commitment": (c.cells("on", with_numbers=False), "The hours in which each unit runs."),
    },
    "Decisions over time": {
        "inventory": (c.over_time("order"), "The orders along each path of demand."),
        "inventory_moments": (
            c.rule("order", "shock"),
            "How much each week's order answers each earlier shock.",
        ),
        "production_inventory": (c.over_time("make"), "Each factory's output along some paths of demand."),
        "financial_planning": (c.over_time("hold"), "The holdings along each path of the market."),
    },
    "Projects and networks": {
        "project_planning": (
            c.criticality("together"),
            "How likely each activity is to be critical at worst.",
        ),
        "project_crashing": (
            c.stacked("crash", "budget", 5, 10, 20, 30, 40),
            "The days bought off each activity.",
        ),
        "reliability": (
            c.reports("probability of being served", "reliability", "guaranteed"),
            "The chance of power if lines fail independently, and at worst.",
        ),
    },
    "Without uncertainty": {
        "unit_schedule": (c.by_hour("power"), "Each unit's output in each hour."),
        "power_flow": (c.duals("balance"), "The price of power at each bus."),
        "enclosing_ellipse": (c.ellipse, "The wells and the ellipse."),
        "largest_box": (c.shed, "The shed's three lengths."),
        "sudoku": (c.sudoku, "The solution, with the clues in black."),
    },
}
