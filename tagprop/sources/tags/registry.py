"""The sources of tags. An image takes the tags of every source that the settings use."""

from tagprop.registry import Registry
from tagprop.sources.tags import json_files, keywords, picasa, text_files
from tagprop.sources.tags.folder_names import FolderNames
from tagprop.sources.tags.protocol import TagSource
from tagprop.sources.tags.sidecar_tags import MetadataSource

SOURCES: Registry[TagSource] = Registry(
    "source of tags",
    MetadataSource("keywords", keywords.read_tags),
    MetadataSource("text files", text_files.read_tags),
    MetadataSource("JSON files", json_files.read_tags),
    MetadataSource("picasa", picasa.read_tags),
    FolderNames(),
)
