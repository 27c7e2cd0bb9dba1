"""Other languages, against a stand-in that speaks SandboxFusion's protocol. A program names its own fate."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rewardline import Sample
from rewardline_server.rewards.code.reward import Code
from tests.harness import serve


def step(status="Finished", return_code=0, stdout="", stderr=""):
    return {"status": status, "return_code": return_code, "stdout": stdout, "stderr": stderr}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        assert (self.path, "memory_limit_MB" in request) == ("/run_code", False)
        assert request["language"] == ("nodejs" if request["code"] == "three" else "cpp")
        reply = {
            "three": {"status": "Success", "run_result": step(stdout="3")},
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


def test_a_js_block_is_the_program_and_a_checker_judges_its_output(stand_in):
    checker = "import sys\nprint(int(6 % int(open(sys.argv[3]).read()) == 0))"
    answer = {"inputs": ["6"], "outputs": ["2"], "checker": checker}
    sample = Sample(completion="```js\nthree\n```\nIt prints:\n```\n3\n```", answer=answer)
    (score,) = asyncio.run(Code(language="javascript", sandbox_url=stand_in).call_remote([sample], 10))
    assert score.value == 1
