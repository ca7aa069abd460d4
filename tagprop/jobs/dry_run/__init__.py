"""`--dry-run`: an estimate of a run's cost, from a sample of the collection."""
