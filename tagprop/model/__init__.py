"""From neighbourhoods and tags to scores.

A tag's *vote* on an image is the summed weight of the image's K neighbours that have the tag. `labels` is a
sparse 0/1 matrix of tagged images × tags. θ, α and β are the paper's parameters: see `parameters.Model`.
"""
