import pytest

import tunewright as tw
from tunewright.integrations.dask import spreading


@pytest.mark.parametrize(
    ("address", "cause"),
    [("foo://head:1", "unknown address scheme"), ("head", "missing port"), ("head:99999", "65535")],
)
def test_a_malformed_address_is_refused_without_a_connection(address, cause, monkeypatch):
    monkeypatch.setattr(spreading.distributed, "Client", lambda *_, **__: pytest.fail("connected"))
    with pytest.raises(tw.TuneError, match=cause):
        spreading.connect(address)
