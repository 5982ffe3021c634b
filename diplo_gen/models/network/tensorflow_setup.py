"""What must be settled before TensorFlow is imported."""

import os

from diplo_gen.base.errors import require_extra


def prepare_tensorflow(purpose: str, nb_threads: int = 1) -> None:
    require_extra("serving", "tensorflow_serving", purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # The model server shares it.
    import tensorflow as tf

    # Not through the environment, which the model server would inherit.
    if not tf.config.threading.get_intra_op_parallelism_threads():
        tf.config.threading.set_intra_op_parallelism_threads(nb_threads)
        # A second op at a time takes up what the games leave of their cores.
        tf.config.threading.set_inter_op_parallelism_threads(2)
