"""The owner's decisions: the queues that ask for them, and recording them."""
