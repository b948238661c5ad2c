"""Plots, tables and the HTML report. Call it as `tm.report(result, path)`: see `trajmix.report.document.report`.

`tm.report` names both this package and the function that writes a report. Python binds a package to its parent when
it is imported, which would replace a function of the same name, so the package itself is made callable.
"""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    @property
    def __wrapped__(self) -> Any:
        """The function itself, from which `inspect.signature` reads the arguments."""
        from trajmix.report.document import report

        return report

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage
