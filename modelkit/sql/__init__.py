"""Models as sqlglot expressions. Nothing here imports a model, so the layers that hold them can score in a database."""

from modelkit.sql.cards import card_columns
from modelkit.sql.dialects import DIALECTS
from modelkit.sql.engines import scored_in
from modelkit.sql.fits import fit_columns
from modelkit.sql.writer import Writer

__all__ = ["DIALECTS", "Writer", "card_columns", "fit_columns", "scored_in"]
