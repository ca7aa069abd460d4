"""What a version holds, how well it measures, and whether the runs go well."""
