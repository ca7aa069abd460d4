"""The neighbours stage: search, select and measure, each building on an earlier version."""
