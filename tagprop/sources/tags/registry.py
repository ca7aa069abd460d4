"""The sources of tags. An image takes the tags of every source that the settings use."""

from tagprop.registry import Registry
from tagprop.sources.tags.folder_names import FolderNames
from tagprop.sources.tags.json_files import JsonFiles
from tagprop.sources.tags.keywords import FileKeywords
from tagprop.sources.tags.picasa import Picasa
from tagprop.sources.tags.protocol import TagSource
from tagprop.sources.tags.text_files import TextFiles

SOURCES: Registry[TagSource] = Registry(
    "source of tags", FileKeywords(), TextFiles(), JsonFiles(), Picasa(), FolderNames()
)
