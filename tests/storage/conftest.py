import pytest

from storage.database import open_database
from tests.postgres import ENGINES, location, postgres  # noqa: F401


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def database(location):  # noqa: F811
    with open_database(location) as opened:
        yield opened
