"""Reading a table from a file. Libraries parse; this package chooses the header row and the column types."""

from modelkit.io.reader import read

__all__ = ["read"]
