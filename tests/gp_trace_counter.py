"""Detect when TensorFlow traces a graph that holds a Matérn kernel."""


def record_traces(set_attribute=setattr):
    """Return a list that grows on each trace. A graph's later calls do not run Python code."""
    from aml.gp.runtime import gpflow, tf

    traces, evaluate = [], gpflow.kernels.Matern32.K_r

    def evaluate_and_record(self, distances):
        if not tf.executing_eagerly():
            traces.append(distances.shape)
        return evaluate(self, distances)

    set_attribute(gpflow.kernels.Matern32, "K_r", evaluate_and_record)
    return traces
