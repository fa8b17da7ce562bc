"""How code runs: compilation and its cache, vectors, threads, progress."""
