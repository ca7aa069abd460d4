"""The catalog's tables. Each is cut into partitions by ranges of the images' ids, and sorted by id."""

from typing import Literal

import pyarrow as pa

from tagprop.store.catalog.facts import FACTS_SCHEMA
from tagprop.store.catalog.files import FILE_SCHEMA

Table = Literal["files", "images", "facts", "labels"]

# A flag is a column of `images` that names a set of images. Tasks find their images by one.
Flag = Literal["all", "complete", "training", "tagged_test", "teaches"]

HASH_PREFIX = "('0x' || content[:16])::UBIGINT"  # SQL for the column `hash_prefix`.

SCHEMAS: dict[Table, pa.Schema] = {
    "files": FILE_SCHEMA,
    "images": pa.schema(
        {
            "id": pa.int32(),
            "content": pa.string(),  # The SHA-256 of the image's file.
            # The first 64 bits of that hash. Their order is a shuffle that other images do not disturb.
            "hash_prefix": pa.uint64(),
            "fold_hash": pa.int64(),  # The last 48 bits, which a sample by the first leaves random.
            "path": pa.string(),  # The first of its files, as printable text.
            "test": pa.bool_(),
            "complete": pa.bool_(),  # Whether a tag that the image lacks counts as absent.
            "training": pa.bool_(),  # Complete, and no test image.
            "tagged_test": pa.bool_(),  # Complete, and a test image.
            "tagged": pa.bool_(),  # Complete, with a tag from the owner's table or files.
            "done": pa.bool_(),  # Whether the owner has marked its review as done.
            "teaches": pa.bool_(),  # A training image, or another with some labels to learn from.
        }
    ),
    "facts": FACTS_SCHEMA,
    # A row for each image and tag of which any source says something.
    "labels": pa.schema(
        {
            "id": pa.int32(),
            "tag_id": pa.int32(),
            "given": pa.bool_(),  # By the owner's table or files, before any decision.
            "accepted": pa.bool_(),
            "accepted_in_bulk": pa.bool_(),  # Nobody has seen these, so nothing is learnt from them.
            "rejected": pa.bool_(),
            "truth": pa.bool_(),  # Whether a complete image has the tag, all sources taken together.
            # What is learnt from an image that is neither complete nor a test image: 1 for yes, −1 for no.
            "partial_label": pa.int8(),
            "example": pa.bool_(),  # The truth of a training image, or a partial label that says yes.
        }
    ),
}
