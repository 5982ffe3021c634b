import pytest

from tests.light_serving import light_serving
from tests.oracle.cast import DeclaringModel

pytest.register_assert_rewrite("tests.oracle.comparison")


@pytest.fixture(scope="module")
def model():
    with light_serving(DeclaringModel()) as served:
        yield served
