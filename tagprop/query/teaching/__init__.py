"""Choosing what to ask the owner: questions that teach a tag, and checks that measure the proposals."""
