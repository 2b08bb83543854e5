from . import datasets as datasets
from .core.errors import DataError as DataError
from .core.errors import FitError as FitError
from .core.errors import FormulaError as FormulaError
from .core.errors import ModelkitError as ModelkitError
from .core.errors import ModelkitWarning as ModelkitWarning
from .data.reading import read as read
from .data.splitting import split as split
from .diagnostics.diagnose import diagnose as diagnose
from .diagnostics.profile import profile as profile
from .diagnostics.suggest import suggest as suggest
from .evaluation.comparison import compare as compare
from .evaluation.resampling.bootstrap import bootstrap as bootstrap
from .evaluation.resampling.cross_validation import cross_validate as cross_validate
from .evaluation.validation import validate as validate
from .models.families import fit as fit
from .models.fit import Fit as Fit
from .models.linear import LinearFit as LinearFit
from .models.linear import ols as ols
from .models.logistic import LogisticFit as LogisticFit
from .models.logistic import logit as logit
from .plots import plot as plot
from .reporting.report import Report as Report
from .reporting.report import report as report
from .selection.result import Selection as Selection
from .selection.search import select as select

__version__: str
