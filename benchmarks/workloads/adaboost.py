from functools import partial

from benchmarks import datasets
from benchmarks.workload import ACCURACY, PREDICTED_ACCURACY, RMSE, Workload, drop_ins, fit, predict

TITLE = "AdaBoost"
SAMME = "ensemble.AdaBoostClassifier"
STUMPS = drop_ins(fit, SAMME, "sklearn", random_state=0)
R2 = drop_ins(fit, "ensemble.AdaBoostRegressor", "sklearn", random_state=0)

WORKLOADS = [
    *(
        Workload(f"50 stumps, {name}", data, STUMPS, ACCURACY, 50)
        for name, data in (
            ("50k x 36, 2 classes", partial(datasets.classification, 50_000, 36)),
            ("30k x 36, 10 classes", partial(datasets.classification, 30_000, 36, 10)),
            ("Adult", datasets.adult),
            ("Fashion-MNIST 5k", lambda: datasets.fashion_mnist().head(5000)),
        )
    ),
    Workload("50 stumps, 500 x 10", partial(datasets.classification, 500, 10), STUMPS, ACCURACY),
    Workload(
        "R2, 50 trees of depth 3, 20k x 20", partial(datasets.regression, 20_000, 20), R2, RMSE
    ),
    Workload("R2, 50 trees of depth 3, Diamonds", datasets.diamonds, R2, RMSE),
    *(
        Workload(
            f"predict, 50 stumps, {label} x 36",
            lambda: datasets.classification(100_000, 36).head(1000),
            drop_ins(predict, SAMME, "sklearn", rows=rows, random_state=0),
            PREDICTED_ACCURACY,
        )
        for label, rows in (("25k", None), ("1", 1))
    ),
]
