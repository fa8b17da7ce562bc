"""Textbook implementations, one module per algorithm, written to be read.

They share no code with the fast path, so agreement between the two is evidence for both.
"""
