"""Each module lists the `CASES` of one group."""
