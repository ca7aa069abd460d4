"""Opening the stores of formats 1 and 2. No other part of `store` knows those formats.

`manifests` turns an old manifest into today's, without reading any table. Where the layout of an artifact has
changed, that manifest names a new one, which `artifacts` writes when it is first opened. Descriptors, and all
else whose layout is the same, are used where they lie. No old file is ever changed.

The quoted names of old fields, columns and arrays are those on disk, and must not follow a rename.
"""
