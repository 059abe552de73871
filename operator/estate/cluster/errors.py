"""How a request to the API server fails."""

from dataclasses import dataclass
from typing import Self

import orjson

from estate.model.json import Json


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    field: str
    message: str


class ApiError(Exception):
    """The server's refusal, or with code 0 its silence. The message may quote a Secret: mask it before showing it."""

    def __init__(self, code: int, message: str, reason: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason
        self.details = details or {}

    @property
    def lacks_namespace(self) -> bool:
        return self.code == 404 and self.details.get("kind") == "namespaces"

    @classmethod
    def from_status(cls, status: Json, code: int = 0) -> Self:
        code = code or status.get("code", 500)
        return cls(code, status.get("message") or f"HTTP {code}", status.get("reason", ""), status.get("details"))

    @classmethod
    def from_response(cls, code: int, payload: bytes) -> Self:
        try:
            status = orjson.loads(payload)
        except orjson.JSONDecodeError:
            status = None  # a missing API group answers in plain text
        if isinstance(status, dict):
            return cls.from_status(status, code)
        return cls(code, payload[:300].decode(errors="replace").strip() or f"HTTP {code}")

    @property
    def is_too_large(self) -> bool:
        """etcd's refusal comes as 500, in its own words or in those of gRPC."""
        return self.code == 413 or any(words in self.message for words in ("request is too large", "larger than max"))

    @property
    def causes(self) -> list[Cause]:
        return [
            Cause(cause.get("reason", ""), cause.get("field", ""), cause.get("message", ""))
            for cause in self.details.get("causes") or ()
        ]

    @property
    def complaints(self) -> list[str]:
        """Without the names of the object and its fields, where the server gives them apart."""
        return [each.message for each in self.causes] or [self.message]


class UnlessForbidden:
    """Like `contextlib.suppress`, for a 403 alone."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        return isinstance(error, ApiError) and error.code == 403
