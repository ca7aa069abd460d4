"""Learnt embeddings, with one module for each way of running a model."""
