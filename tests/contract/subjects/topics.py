from fastml.decomposition import LatentDirichletAllocation
from tests.contract.subject import Subject

SUBJECTS = [
    Subject(
        LatentDirichletAllocation(3, max_iter=3, random_state=0),
        "topics",
        tolerance=1e-5,
        slow=True,
    )
]
