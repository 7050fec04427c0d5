"""Import GPflow and TensorFlow without their start-up messages."""

import os

from aml.gp.native_log_filter import suppress_native_logs

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with suppress_native_logs():
    import gpflow
    import tensorflow as tf

    tf.config.list_physical_devices()  # the search for a GPU has messages too

__all__ = ["gpflow", "tf"]
