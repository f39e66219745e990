"""The errors and warnings that users can catch."""


class Error(Exception):
    """The base of every Tunewright error."""


class CompileError(Error):
    """A function or kernel cannot be compiled as written."""


class UnfitTensorError(CompileError):
    """A tensor is more than its memory, so running the function in NumPy is no way out."""


class BoundsError(Error, IndexError):
    """A kernel tried to reach outside an array."""


class DeviceError(Error):
    """A device is missing, or failed."""


class TuneError(Error):
    """Tuning found nothing that works."""


class KernelFault(TuneError):
    """A kernel fails on the arguments that it was to be tuned on. Users see only its `error`."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(str(error))
        self.error = error


class ArtifactError(Error):
    """An artifact cannot be written, cannot be read, or does not serve a call."""


class ConfigError(Error):
    """A setting is unknown or has a bad value."""


class ContractError(Error):
    """A declared op does not obey one of its laws."""


class InternalError(Error):
    """A fault in Tunewright itself, never in the user's program."""


class FallbackWarning(UserWarning):
    """A function runs in plain NumPy because it could not be compiled."""
