from fastml.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from tests.contract.subject import ANY_UNITS, Subject

FRACTIONS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
        "check_classifiers_one_label_sample_weights",
    ),
    "The check passes fractions as category codes; they are refused, not truncated.",
)
COUNTS = {"sample_weight": {"alpha": 1}}

SUBJECTS = [
    Subject(GaussianNB(), "naive_bayes", shift_invariant=True, units=ANY_UNITS, incremental=True),
    *(
        Subject(cls(), "naive_bayes", units=COUNTS, incremental=True)
        for cls in (MultinomialNB, ComplementNB, BernoulliNB)
    ),
    Subject(CategoricalNB(), "naive_bayes", units=COUNTS, incremental=True, exempt=FRACTIONS),
]
