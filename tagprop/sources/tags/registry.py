"""The sources of tags. An image takes the tags of every source that the settings use."""

from operator import attrgetter

from tagprop.registry import Registry
from tagprop.sources.tags import folder_names, json_files, keywords, picasa, text_files
from tagprop.sources.tags.protocol import TagSource

SOURCES: Registry[TagSource] = Registry(
    "source of tags",
    TagSource("keywords", keywords.read_tags),
    TagSource("text files", text_files.read_tags),
    TagSource("JSON files", json_files.read_tags),
    TagSource("picasa", picasa.read_tags),
    TagSource("folders", folder_names.read_tags, is_used=attrgetter("folder_tags")),
)
