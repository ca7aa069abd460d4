"""The kinds of artifact that a store holds, each a class with its arrays and its summary."""
