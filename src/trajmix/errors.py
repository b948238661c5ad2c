"""The one exception that trajmix raises on purpose."""


class TrajmixError(ValueError):
    """Input or a request that trajmix refuses. The message names the cause and the remedy."""
