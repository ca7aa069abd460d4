"""From settings and files to descriptors: the paper's, encoders', functions' and users' vectors."""
