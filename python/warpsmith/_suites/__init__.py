"""Judges the problems of public suites as they are. docs/suites.md is the manual.

This folder plans runs and writes results, and `files` reads the suites. Neither imports PyTorch or
runs a suite's code. That is left to `running`, in the processes of a station.
"""
