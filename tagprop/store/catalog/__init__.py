"""The catalog: the tables of a version's files, images, facts and labels, keyed by the images' ids."""
