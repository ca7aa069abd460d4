"""The choices that a run makes before its work: settings, encoders, search and memory."""
