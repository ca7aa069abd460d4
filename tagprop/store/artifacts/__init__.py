"""The kinds of piece that a store holds, each a class with its arrays and its summary."""
