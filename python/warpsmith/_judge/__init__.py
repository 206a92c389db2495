"""The judge's Python side: problems in Python, and the workers for Python solutions and peers."""


class ProblemError(ValueError):
    """A fault of the problem or of the request. A solution's fault is a verdict instead."""


ProblemError.__module__ = "warpsmith.judge"
