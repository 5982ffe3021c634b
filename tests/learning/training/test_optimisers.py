import numpy as np
import pytest

from diplo_gen.learning.training.optimisers import NUMPY, Adam, Natural, Soap


def spread_of_steps(kind):
    """The largest over the smallest, by axis, on noise that is 30 times as large along one."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(4, 4)))[0]
    gradients = np.float32(axes * [30, 1, 1, 1] @ random.normal(size=(1500, 4, 3)))
    optimiser = kind({"matrix": (4, 3)})
    steps = [axes.T @ optimiser.steps({"matrix": each}, 0.01)["matrix"] for each in gradients]
    sizes = np.std(steps[1000:], axis=(0, 2))
    return sizes.max() / sizes.min()


def test_soap_steps_alike_along_every_axis_where_adam_follows_the_noisiest():
    assert spread_of_steps(Soap) < 1.3
    assert spread_of_steps(Adam) > 3


def test_the_natural_optimisers_steps_shrink_as_an_axis_steepens_and_vanish_on_an_idle_one():
    roots = np.float32([1e-6, 2e-3, 2e-2, 2e-1])
    gradients = roots * np.float32(np.random.default_rng(0).normal(size=(3000, 4)))
    sizes = []
    for kind in (Natural, Soap):
        optimiser = kind({"own": (4,)})
        steps = [optimiser.steps({"own": each}, 0.01)["own"] for each in gradients]
        sizes.append(np.std(steps[300:], axis=0))
    idle, *others = sizes[0] / sizes[1]
    assert idle < 0.03
    assert others == pytest.approx([1, 0.1, 0.01], rel=0.1)


def path_of(kind, shape, library=NUMPY, convert=np.asarray):
    gradients = np.float32(np.random.default_rng(0).normal(size=(45, *shape)))
    optimiser = kind({"own": shape}, library)
    return gradients, [optimiser.steps({"own": convert(each)}, 0.1)["own"] for each in gradients]


@pytest.mark.parametrize("shape", [(5,), (2, 3, 4), (600, 2)])
def test_weights_that_are_no_modest_matrix_get_adams_steps(shape):
    np.testing.assert_array_equal(path_of(Adam, shape)[1], path_of(Soap, shape)[1])


def test_adams_steps_are_those_of_its_paper():
    gradients, steps = path_of(Adam, (5,))
    for count, step in enumerate(steps, 1):
        ages = np.arange(count)[::-1]
        mean = np.average(gradients[:count], axis=0, weights=0.9**ages)
        square = np.average(gradients[:count] ** 2, axis=0, weights=0.99**ages)
        np.testing.assert_allclose(step, 0.1 * mean / np.sqrt(square), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Adam, Soap, Natural])
@pytest.mark.parametrize("shape", [(), (4, 3)])
def test_tensorflows_tensors_get_the_same_steps_and_stay_tensorflows(kind, shape):
    import tensorflow as tf

    from diplo_gen.learning.training.trainables import InTensorFlow

    steps = path_of(kind, shape, InTensorFlow.library, tf.constant)[1]
    assert all(tf.is_tensor(step) for step in steps)
    np.testing.assert_allclose(steps, path_of(kind, shape)[1], atol=1e-4)
