"""Reads and checks the files of each suite, without running any of them."""
