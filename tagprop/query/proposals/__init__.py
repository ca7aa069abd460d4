"""The tags that are proposed for an image, and the reasons for them."""
