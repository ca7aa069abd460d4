"""The sources of an image's tags, with one module for each. `protocol` says what a source must do."""
