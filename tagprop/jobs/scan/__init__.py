"""The scan stage: which files there are, what they hold, and how they are tagged."""
