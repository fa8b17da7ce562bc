"""Every estimator and function beside its peers, over sizes, containers and options."""
