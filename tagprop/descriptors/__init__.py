"""The paper's descriptors: from an image, `rgb` as height × width × 3 bytes, to vectors of a fixed length."""
