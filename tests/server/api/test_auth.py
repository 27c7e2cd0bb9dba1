import os

import pytest

from rewardline import Client, ConfigError, RequestError
from rewardline_server.api.server import listen
from tests.harness import serve


@pytest.mark.slow
def test_a_key_guards_all_but_the_probes(tmp_path):
    with serve(tmp_path, env=os.environ | {"REWARDLINE_API_KEY": "sesame\n"}) as service:
        for path in ("/", "/docs", "/openapi.json", "/score", "/slime/math", "/openrlhf/math", "/health/x"):
            assert service.http.post(path, auth=("me", "sesame!")).status_code == 401, path
        in_url = service.url.replace("//", "//me:sesame@")
        assert service.http.post(f"{in_url}/slime/math", json={"response": "1", "label": "1"}).json() == 1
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


def test_a_page_whose_name_now_points_here_can_read_nothing(service):
    def status(host, agent):
        return service.http.get("/rewards", headers={"host": host, "user-agent": agent}).status_code

    assert status("rebound.example:8400", "Mozilla/5.0") == 403
    assert [status(host, "Mozilla/5.0") for host in ("localhost:8400", "[::1]:8400")] == [200, 200]
    assert status("rewards:8400", "python-httpx") == 200  # programs may use any name


def test_listening_beyond_loopback_needs_a_key_or_the_flag():
    with pytest.raises(ConfigError, match="--allow-keyless"):
        listen("0.0.0.0", 0, count=1, anywhere=False)
