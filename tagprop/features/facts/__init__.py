"""From the facts of images to distances, and to the names that they match. Each kind of fact is a module."""
