"""The pages, by what the owner does on them."""
