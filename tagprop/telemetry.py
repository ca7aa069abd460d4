"""Turning off the telemetry of our libraries. They read these variables when they are imported."""

import os

_OFF = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime, which would also store an id of the device.
    "HF_HUB_DISABLE_TELEMETRY": "1",  # Hugging Face's client, and its downloader Xet.
    "DO_NOT_TRACK": "1",  # Prefect's client, and any other library that follows this convention.
}


def turn_off_telemetry() -> None:
    """Set each variable that is unset or empty. A value that the user has set stays."""
    for name, value in _OFF.items():
        os.environ[name] = os.environ.get(name) or value
