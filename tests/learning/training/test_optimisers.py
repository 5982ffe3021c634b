import numpy as np
import pytest
import tensorflow as tf

from diplo_gen.learning.training.optimisers import Adam, Soap


def spread_of_steps(kind):
    """The largest over the smallest, by axis, on noise that is 30 times as large along one."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(4, 4)))[0]
    gradients = np.float32(axes * [30, 1, 1, 1] @ random.normal(size=(1500, 4, 3)))
    weights = tf.Variable(tf.zeros([4, 3]))
    apply = tf.function(kind({"matrix": weights}).apply, autograph=False)
    path = []
    for gradient in gradients:
        apply([gradient], 0.01)
        path.append(axes.T @ weights.numpy())
    sizes = np.diff(path[1000:], axis=0).std(axis=(0, 2))
    return sizes.max() / sizes.min()


@pytest.mark.slow
def test_soap_steps_alike_along_every_axis_where_adam_follows_the_noisiest():
    assert spread_of_steps(Soap) < 1.3
    assert spread_of_steps(Adam) > 3


@pytest.mark.parametrize("shape", [(5,), (2, 3, 4), (600, 2)])
def test_weights_that_are_no_modest_matrix_get_adams_steps(shape):
    gradients = np.float32(np.random.default_rng(0).normal(size=(25, *shape)))
    results = []
    for kind in (Adam, Soap):
        weights = tf.Variable(tf.zeros(shape))
        optimiser = kind({"own": weights})
        for gradient in gradients:
            optimiser.apply([gradient], 0.1)
        results.append(weights.numpy())
    assert results[0].all()
    np.testing.assert_array_equal(*results)
