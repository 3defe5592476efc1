"""The exceptions that the native module raises."""


class Error(RuntimeError):
    """A job has failed, as for a missing or damaged file. The command would exit with 1."""


class UsageError(Error, ValueError):
    """An argument or a setting is wrong, so trying again cannot help. The command would exit with 2."""
