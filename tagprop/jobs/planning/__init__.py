"""The choices that a run makes before its work: settings, encoders, words, search and memory."""
