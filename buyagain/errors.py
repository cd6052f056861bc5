"""Every failure that buyagain can explain. The message is written for the user."""


class BuyagainError(Exception):
    """The base class of all the errors below."""


class InputError(BuyagainError):
    """A file, setting or parameter is wrong."""


class NotFoundError(BuyagainError):
    """The thing that was asked for, such as a product, does not exist."""


class TooLittleDataError(BuyagainError):
    """The database holds too few orders for the job."""


class BundleError(BuyagainError):
    """A model bundle is missing, damaged or made for another release."""


class UnavailableError(BuyagainError):
    """The database or the service cannot answer now. Trying again may work."""


class BusyError(UnavailableError):
    """Another writer holds the lock, or too much work is waiting. Trying again soon should work."""


class DeletedError(BuyagainError):
    """The order was deleted, or its customer erased, so it cannot be stored again."""


class AccessError(BuyagainError):
    """The API key is missing or wrong, or does not allow this."""
