"""Upper limits on the size of inputs."""

from aml.core.errors import TooLargeError

MAX_SITES = 100_000
MAX_PATTERN_POINTS = 100_000
MAX_LIBRARY_VALUES = 250_000_000  # sites times points: 2 GB of patterns
MAX_MEASURED_SITES = 5_000  # a run holds every scan and its derived arrays in memory
MAX_RUN_BYTES = 8 * 2**30  # a run's peak memory
MAX_CANDIDATES = 5_000
MAX_PHASES = 30
MAX_STUDY_ROWS = 400  # a larger library or table is subsampled, not rejected
MAX_TRAINING_ROWS = 100
MAX_SUBSETS = 200  # for each training size
MAX_QUBITS = 1_000
MAX_LAYERS = 100
MAX_STATE_BYTES = 4 * 2**30  # all the quantum states of one call
MAX_PATTERN_FILE_BYTES = 100 * 2**20  # one scan, on disk or unpacked
MAX_TABLE_FILE_BYTES = 2 * 2**30  # a matrix, a stack, or a zip once unpacked
MAX_FILES = 300_000  # in a directory or a zip, or arrays in one HDF5 file
MAX_STACKS = 1_000  # numeric arrays in one file, any of which may hold the patterns


def check_limit(count: float, limit: int, item_name: str) -> None:
    if count > limit:
        raise TooLargeError(f"{count:,.0f} {item_name} is more than the limit of {limit:,}.")
