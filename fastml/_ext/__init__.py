"""Compiled Cython modules and their stubs. The sources are in src_ext/."""
