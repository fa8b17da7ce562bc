"""Support vector machines."""

from fastml.svm._linear import LinearSVC, LinearSVR
from fastml.svm._one_class import OneClassSVM
from fastml.svm._svc import SVC
from fastml.svm._svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "OneClassSVM"]
