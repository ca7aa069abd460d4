"""XMP, the XML in which photo tools keep keywords, either inside an image or in a sidecar file.

A *packet* is one XMP document. It has three keyword *fields*: a flat list, and the hierarchies of Lightroom
and digiKam. An export puts proposals under the *branch* `TagProp`, and notes what it added in *records*.
"""
