"""The exceptions that reach users."""


class VocoderError(Exception):
    """A failure that the user can act on. The message names the file, the cause and the fix."""


class VocoderWarning(UserWarning):
    """Something doubtful that did not stop the run, such as a fallback or an unusual mel."""


class DeviceError(VocoderError):
    """The GPU or its driver failed. The CPU, or another device, may still do the job."""


class OutOfDeviceMemory(DeviceError):
    pass
