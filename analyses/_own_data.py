"""Finding data that cannot be shipped, of which users have their own copy."""

import argparse
import os
import sys
from pathlib import Path

import pandas as pd

import modelkit as mk

parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
"""A study may add options of its own before it calls `own_files`."""


def own_files(study: str, *names: str, within: str = "credit") -> list[pd.DataFrame]:
    """The files, from the folder on the command line or else `within` the reference data. Without one, it exits."""
    usual = os.environ.get("MODELKIT_REFERENCE_DATA")
    parser.add_argument("folder", nargs="?", default=usual and Path(usual, within), help=f"holds {', '.join(names)}")
    if not (folder := parser.parse_args().folder):
        print(
            f"The {study} report is left as it is. To rebuild it, give the folder of {' and '.join(names)} as an "
            f"argument, or keep it as {Path('$MODELKIT_REFERENCE_DATA', within)}."
        )
        sys.exit()
    try:
        return [mk.read(Path(folder, name)) for name in names]
    except mk.ModelkitError as error:
        sys.exit(str(error))


def meanings(variables: dict[str, str]) -> tuple[str, pd.DataFrame]:
    return "The variables", pd.Series(variables, name="Meaning").rename_axis("Variable").to_frame()
