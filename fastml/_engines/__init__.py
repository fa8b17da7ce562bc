"""Python drivers, arrays in and arrays out: outer loops, stopping and threads."""
