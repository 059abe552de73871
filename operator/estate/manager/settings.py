"""What `estate run` is told."""

from dataclasses import dataclass
from pathlib import Path

from estate.sources.addresses import AllowRule

OPERATOR_NAMESPACE = "estate-system"


@dataclass(frozen=True)
class Settings:
    cache_dir: Path
    host: str = "127.0.0.1"
    port: int = 8080
    operator_namespace: str = OPERATOR_NAMESPACE
    namespaces: tuple[str, ...] = ()  # empty for all
    allowed_sources: tuple[AllowRule, ...] = ()
    leader_elect: bool = False
    lease_seconds: float = 15.0
    watch_seconds: int = 120
    webhook_secret_file: Path | None = None
