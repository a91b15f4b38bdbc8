"""The tables. A change here needs a migration. Times are whole seconds since 1970, UTC; origins are step numbers."""

import pkgutil
from importlib import import_module

from storage.schema.columns import metadata

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["metadata"]
