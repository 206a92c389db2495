"""What runs in a station: the problems in its checker, and the solutions in its workers."""
