"""Classical machine learning with scikit-learn's interface, on SIMD kernels and all cores."""

from fastml._runtime.config import config_context, get_config, set_config

__version__ = "0.1.0"
__all__ = ["__version__", "config_context", "get_config", "set_config"]
