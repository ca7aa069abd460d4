"""The arithmetic of `sigma-kernel`: scores from names, the regression, and their blend with the vote."""
