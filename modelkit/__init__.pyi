from .core.errors import DataError as DataError
from .core.errors import FitError as FitError
from .core.errors import FormulaError as FormulaError
from .core.errors import ModelkitError as ModelkitError
from .core.errors import ModelkitWarning as ModelkitWarning

__version__: str
