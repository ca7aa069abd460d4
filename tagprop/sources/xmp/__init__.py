"""XMP packets: the owner's keywords in them, and the records of what an export has added."""
