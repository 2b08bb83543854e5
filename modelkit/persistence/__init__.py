"""Models as versioned JSON, with no training rows and nothing that runs."""

from modelkit.persistence.files import load, save

__all__ = ["load", "save"]
