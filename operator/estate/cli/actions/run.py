"""`estate run`: hands the handlers of `estate.handlers` to Kopf, as `kopf run` does."""

import asyncio
from contextlib import suppress
from typing import Any

import click
import kopf
import uvloop

import estate.handlers  # noqa: F401  (importing registers them)
from estate.manager.settings import Settings


def run(flags: dict[str, Any]) -> None:
    settings = Settings.from_flags(flags)
    memo = kopf.Memo(settings=settings)
    try:
        with suppress(asyncio.CancelledError):
            uvloop.run(kopf.operator(memo=memo, clusterwide=not settings.namespaces, namespaces=settings.namespaces))
    except Exception as error:
        if not isinstance(error.__cause__, kopf.PermanentError):
            raise
        raise click.ClickException(str(error.__cause__)) from error
