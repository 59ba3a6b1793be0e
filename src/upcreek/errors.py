"""The errors that upcreek raises. Each names the file, input or operator at fault."""


class UpcreekError(Exception):
    """The base of every error that upcreek raises on purpose."""


class ModelError(UpcreekError):
    """A model's files are missing, damaged or inconsistent."""


class UnsupportedError(UpcreekError):
    """The model is valid, but needs something that upcreek or the chosen device does not have."""


class InputError(UpcreekError):
    """An input or an argument is not one that the model can take."""


class DeviceError(UpcreekError):
    """The device is absent, unusable or out of memory."""


class DeadlineError(UpcreekError, TimeoutError):
    """A run did not end within its timeout. The model is as it was."""
