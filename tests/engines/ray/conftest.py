import pytest
from support.ray_cluster import two_nodes

import flowmr as fm


@pytest.fixture
def cluster():
    """Actions run on two Ray nodes."""
    nodes = two_nodes()
    with fm.options(engine="ray"):
        yield nodes
    nodes.restore()
