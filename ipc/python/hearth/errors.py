"""The exception that a failed request raises."""


class HearthError(Exception):
    """A request failed. `str(error)` is a message for a person.

    Attributes:
        code: The kind of failure. It is "timeout", or one of the protocol's codes: "internal",
            "invalid_argument", "not_found", "already_exists", "permission_denied", "bad_file",
            "unsupported", "context_overflow", "resource_exhausted", "numerical", "io", "protocol"
            or "unavailable" (the daemon is not running, or stopped during the request).
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])
