"""The publish stage: the last check, the new version and its report."""
