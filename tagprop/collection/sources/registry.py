"""The sources of tags. An image takes the tags of every source that the settings use."""

from tagprop.collection.sources.folder_names import FolderNames
from tagprop.collection.sources.json_files import JsonFiles
from tagprop.collection.sources.keywords import FileKeywords
from tagprop.collection.sources.picasa import Picasa
from tagprop.collection.sources.protocol import TagSource
from tagprop.collection.sources.table import Table
from tagprop.collection.sources.text_files import TextFiles
from tagprop.registry import Registry

SOURCES: Registry[TagSource] = Registry(
    "source of tags", Table(), FileKeywords(), TextFiles(), JsonFiles(), Picasa(), FolderNames()
)
