"""From a head's votes to the probability that a tag is right."""
