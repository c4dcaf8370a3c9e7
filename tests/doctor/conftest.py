import pytest
from doctor.clinic import KINDS, permissive_crd


@pytest.fixture(scope="module")
def controllers(lab):
    crds = [lab.api.create(permissive_crd(kind)) for kind in KINDS]
    yield
    for crd in crds:
        lab.api.delete(crd["apiVersion"], crd["kind"], crd["metadata"]["name"])
