"""The exception tree."""


class RewardlineError(Exception):
    """The base of every error that Rewardline raises on purpose."""


class InvalidTask(RewardlineError):
    """Raised by a reward when the task is broken, such as a missing or unreadable `answer`."""


class ConfigError(RewardlineError):
    """A mistake in a config, a plug-in or a reward's specification."""

    def __init__(self, message: str, field: str | None = None, file: str | None = None) -> None:
        super().__init__(message)
        self.message, self.field, self.file = message, field, file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.field, self.message) if part)


class DataError(RewardlineError):
    """A data file, or a row of one, cannot be read."""


class ServiceUnavailable(RewardlineError):
    """The service could not be started or reached, or went on failing after retries."""


class RequestError(RewardlineError):
    """The service refused a request; sending it again would not help."""

    def __init__(self, message: str, status: int, code: str, field: str | None = None) -> None:
        super().__init__(message, status, code, field)
        self.message, self.status, self.code, self.field = message, status, code, field

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class FingerprintMismatch(RequestError):
    """The service's rewards are no longer the ones that the caller pinned."""


class NoRewardWarning(UserWarning):
    """Every reward skipped a sample, so it has no score."""
