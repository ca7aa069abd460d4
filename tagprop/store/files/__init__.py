"""Files at a path or a URL, and writing them so that a crash leaves the old file or the new one."""
