"""Learning which facts each tag follows, for a run's model and for a taught tag alike."""
