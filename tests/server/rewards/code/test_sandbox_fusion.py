"""Other languages, against a stand-in that speaks SandboxFusion's protocol. A program names its own fate."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import serve


def step(status="Finished", return_code=0, stdout="", stderr=""):
    return {"status": status, "return_code": return_code, "stdout": stdout, "stderr": stderr}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        assert (self.path, request["language"], "memory_limit_MB" in request) == ("/run_code", "cpp", False)
        reply = {
            "echo": {
                "status": "Success",
                "compile_result": step(),
                "run_result": step(stdout=request["stdin"]),
            },
            "typo": {"status": "Failed", "compile_result": step(return_code=1, stderr="expected ';'")},
            "slow": {"status": "Failed", "run_result": step("TimeLimitExceeded", None)},
            "fault": {"status": "SandboxError", "message": "disk full"},
            "garbage": [],
        }.get(request["code"])
        self.send_response(504 if reply is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_the_programs_faults_score_and_the_servers_do_not(tmp_path, stand_in):
    answer = [{"input": "1", "output": "1\n"}, {"input": "2", "output": "3"}]
    samples = [
        {"completion": f"```c++\n{program}\n```", "answer": answer}
        for program in ("echo", "typo", "slow", "fault", "garbage", "outage")
    ]
    config = f"rewards: {{cpp: {{type: code, language: cpp, fraction: true, sandbox_url: '{stand_in}'}}}}"
    with serve(tmp_path, config) as service:
        components = service.components("cpp", *samples)
        assert stand_in not in service.http.get("/rewards").text
        assert service.post(samples=[], rewards=[{"type": "code", "language": "go"}]).status_code == 422
    assert [each["score"] for each in components] == [0.5, 0, 0, None, None, None]
    assert [each["details"]["tests"][1]["verdict"] for each in components[:3]] == [
        "wrong",
        "exception",
        "time",
    ]
    assert [each["status"] for each in components[3:]] == ["error"] * 3
    assert "disk full" in components[3]["reason"]
