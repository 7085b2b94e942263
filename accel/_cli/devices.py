"""`accel devices`."""

from __future__ import annotations

import dataclasses
import json as json_module
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from .._base.errors import BackendUnavailableError
from .._base.layout import size_text
from .._runtime import selection


def _entries(name: str) -> Iterator[dict[str, Any]]:
    try:
        provider = selection.provider(name)
        specs = [f"{name}:{device}" for device in provider.devices()]
        advice = provider.advice() if hasattr(provider, "advice") else None
    except Exception:
        # Opening the backend by name gives the same failure, with its cure.
        specs, advice = [], None
    if name == "jax" and "jax:xla" in selection.available_backends():
        specs.append("jax:xla")
    for spec in specs or [name]:
        found = selection.attempt(spec)
        if isinstance(found, str):
            yield {"backend": spec, "works": False, "problem": found}
        else:
            facts = dataclasses.asdict(found.device) | {"capabilities": sorted(found.device.capabilities)}
            yield {"backend": found.name, "works": True, **facts}
    if advice:
        yield {"backend": name, "works": False, "problem": f"{advice}."}


def command(
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")] = False,
) -> None:
    """List each backend and device, and for each one that fails, the cause and the cure."""
    entries = [entry for name in selection.names() for entry in _entries(name)]
    try:
        default, problem = selection.get_backend().name, ""
    except BackendUnavailableError as error:
        default, problem = None, str(error)
    if json:
        print(json_module.dumps({"default": default, "devices": entries}))
        return
    for entry in entries:
        if not entry["works"]:
            print(f"{entry['backend']}: unavailable\n    {entry['problem']}")
            continue
        print(
            f"{entry['backend']}: {entry['name']}{' (default)' * (entry['backend'] == default)}\n"
            f"    platform      {entry['platform']}\n"
            f"    vendor        {entry['vendor']}\n"
            f"    memory        {size_text(entry['memory'])}, up to {size_text(entry['max_allocation'])} in one array\n"
            f"    groups        up to {entry['max_group_size']} threads, {size_text(entry['shared_memory'])} shared\n"
            f"    capabilities  {', '.join(entry['capabilities'])}"
        )
    if problem:
        print(problem)
