"""The command line: it parses arguments and prints, and holds no statistics."""

from trajmix.cli.app import main

__all__ = ["main"]
