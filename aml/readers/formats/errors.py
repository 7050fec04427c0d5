"""Exceptions that format readers raise for a malformed file."""


class FormatError(Exception):
    """The file violates its format. The message is a clause that follows the file name."""


class TruncatedFileError(FormatError):
    def __init__(self) -> None:
        super().__init__("it is cut short")
