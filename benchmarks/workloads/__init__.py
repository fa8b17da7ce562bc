"""The table of workloads: each module is a family, with a TITLE and a list WORKLOADS."""
