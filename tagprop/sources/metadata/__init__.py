"""A photo's metadata, from inside its file and from its sidecars: EXIF, IPTC and XMP together."""
