from fastml.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from tests.contract.subject import Subject

FRACTIONS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
        "check_classifiers_one_label_sample_weights",
    ),
    "The check passes fractions as category codes; they are refused, not truncated.",
)

SUBJECTS = [
    Subject(GaussianNB(), "naive_bayes", shift_invariant=True, incremental=True),
    *(
        Subject(cls(), "naive_bayes", incremental=True)
        for cls in (MultinomialNB, ComplementNB, BernoulliNB)
    ),
    Subject(CategoricalNB(), "naive_bayes", incremental=True, exempt=FRACTIONS),
]
