from fastml.mixture import GaussianMixture
from tests.contract.subject import Subject

SUBJECTS = [
    Subject(
        GaussianMixture(3, random_state=0),
        "mixture",
        shift_invariant=True,
        units={"X": {"reg_covar": 2}},
    )
]
