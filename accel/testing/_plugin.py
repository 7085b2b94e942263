"""The part of the pytest plugin that needs accel. The hooks are in `_accel_pytest`, beside the package."""

from __future__ import annotations

import os

import pytest

from .._base import checking
from .._base.errors import BackendUnavailableError
from .._runtime.selection import available_backends, get_backend
from ..protocol import Backend
from . import _compare


class Run:
    """A test run's backends and checks, which hold from now until it ends."""

    def __init__(self, config: pytest.Config) -> None:
        text = config.getoption("accel_backend") or os.environ.get("ACCEL_BACKEND", "")
        self._asked_for = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
        self._names: list[str] = []
        before, _compare.narrowed = _compare.narrowed, self._asked_for or None
        config.add_cleanup(lambda: setattr(_compare, "narrowed", before))
        if config.getoption("accel_check"):
            checks, checking.default = checking.default, max(checking.default, checking.Checks.ON)
            config.add_cleanup(lambda: setattr(checking, "default", checks))

    def backend_names(self) -> list[str]:
        if not self._names:
            try:
                for name in self._asked_for:
                    get_backend(name)
            except BackendUnavailableError as error:
                raise pytest.UsageError(str(error)) from None
            self._names = self._asked_for or available_backends()
        return self._names

    def backend_for(self, item: pytest.Item, backend: Backend | None = None) -> Backend:
        """This one, or else the run's first. The test is skipped if that lacks a capability which it requires."""
        backend = backend or get_backend(self.backend_names()[0] if self._asked_for else None)
        for marker in item.iter_markers("accel_requires"):
            if missing := [capability for capability in marker.args if not backend.device.supports(capability)]:
                pytest.skip(f"the {backend.name} backend lacks {', '.join(missing)}")
        return backend
