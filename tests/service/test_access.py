import os

import pytest

from rewardline import Client, ConfigError, RequestError
from rewardline_server.serve import _bind
from tests.harness import serve


def test_a_key_guards_all_but_the_probes(tmp_path):
    with serve(tmp_path, env=os.environ | {"REWARDLINE_API_KEY": "sesame"}) as service:
        statuses = [
            service.http.get(path).status_code for path in ("/health", "/ready", "/rewards", "/metrics")
        ]
        assert statuses == [200, 200, 401, 401]
        with Client(service.url, api_key="sesame!") as client, pytest.raises(RequestError, match="API key"):
            client.rewards()
        for client in (
            Client(service.url, api_key="sesame"),
            Client(service.url.replace("//", "//me:sesame@")),
        ):
            with client:
                assert client.score([{"completion": "1", "answer": 1}], ["math"]).scores == [1]
    assert "sesame" not in service.log.read_text()


def test_other_sites_pages_are_turned_away(service):
    def status(**headers):
        return service.http.post("/score", json={"samples": []}, headers=headers).status_code

    assert status(origin=service.url) == 200
    assert status(origin="https://other.example") == 403
    assert status(origin="null") == 403
    assert status(origin="http://rebound.example", host="rebound.example") == 403


def test_listening_beyond_loopback_needs_a_key_or_the_flag():
    with pytest.raises(ConfigError, match="--allow-keyless"):
        _bind("0.0.0.0", 0, anywhere=False)
