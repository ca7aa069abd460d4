"""The entry points: Prefect flows and the `tagprop` command."""

from .environment import prepare_environment

prepare_environment()
