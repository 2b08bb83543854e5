"""Tables that printing, findings and charts all ask for are made once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import pandas as pd

Method = TypeVar("Method", bound=Callable[..., pd.DataFrame])


def remembered(method: Method) -> Method:
    """Keep the table with its frozen result, and give each caller a copy."""

    @wraps(method)
    def recall(self: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        tables, key = vars(self).setdefault("_tables", {}), repr((method.__name__, arguments, options))
        if key not in tables:
            tables[key] = method(self, *arguments, **options)
        return tables[key].copy()

    return cast(Method, recall)
