"""An ensemble as the sequence of its fitted members."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import MetaEstimatorMixin


class Members(MetaEstimatorMixin):
    estimators_: list[Any]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
