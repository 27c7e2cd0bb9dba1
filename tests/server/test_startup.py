import os

import pytest

from tests.harness import run, serve

pytestmark = pytest.mark.slow


def plugin(name, body="return 1"):
    return f"from rewardline import reward\n@reward\ndef {name}(sample):\n    {body}\n"


def test_plugins_come_from_files_modules_folders_and_entry_points(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "site/acme-1.0.dist-info").mkdir(parents=True)
    for path, text in {
        "random.py": plugin("from_file"),
        "a_module.py": plugin("from_module"),
        "folder/one.py": plugin("one"),
        "folder/two_reward.py": plugin("two"),
        "folder/unnamed.py": "raise SystemExit('never loaded')",
        "site/acme.py": plugin("from_entry_point"),
        "site/acme-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n",
        "site/acme-1.0.dist-info/entry_points.txt": "[rewardline.rewards]\nacme = acme\n",
    }.items():
        (tmp_path / path).write_text(text)
    config = "plugins: [random.py, a_module, folder]\ndefault: [one]\nrewards: {second: two}"
    with serve(tmp_path, config, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}) as service:
        assert service.scores(["from_file", "from_module", "one", "second", "from_entry_point"], "x") == [5]


@pytest.mark.parametrize(
    ("config", "source", "expected"),
    [
        ("defualt: [math]", "", "defualt: unknown key 'defualt'; did you mean 'default'?"),
        ("default: [mat]", "", "default[0].type: unknown reward 'mat'; did you mean 'math'?"),
        (
            "rewards: {f: {type: format, tag: [a]}}",
            "",
            "rewards.f.tag: unknown parameter 'tag'; did you mean 'tags'?",
        ),
        ("rewards: {a: b, b: a}", "", "circle"),
        ("default: [math]\ndefault: [format]", "", "line 2: not valid YAML: 'default' is given twice"),
        ("plugins: [missing.py]", "", "missing.py does not exist"),
        ("plugins: [p.py]", "x = 1\n1 / 0", "ZeroDivisionError: division by zero (p.py, line 2)"),
        ("plugins: [p.py]", plugin("math"), "'math' is already registered"),
        (
            "plugins: [p.py]\nrewards: {mine: broken}",
            "from rewardline import reward\n@reward\nclass Broken:\n"
            "    def __init__(self): raise OSError('no weights')\n    def __call__(self, sample): ...",
            "rewards.mine: 'broken' cannot be created: OSError: no weights",
        ),
    ],
)
def test_a_mistake_stops_start_up_with_the_file_and_the_field(tmp_path, config, source, expected):
    (tmp_path / "p.py").write_text(source)
    (tmp_path / "bad.yaml").write_text(config)
    done = run("serve", tmp_path / "bad.yaml", "--port=0", timeout=60)
    assert done.returncode == 1
    assert f"error: {tmp_path / 'bad.yaml'}: " in done.stderr
    assert expected in done.stderr
    assert "Traceback" not in done.stderr


DIES_AS_IT_STARTS = """
import os, pathlib, signal
from rewardline import reward

@reward
class Fragile:
    def __init__(self, deaths: int):
        with pathlib.Path(__file__).with_name("starts").open("a") as starts:
            starts.write("x")
            if starts.tell() <= deaths:
                os.kill(os.getpid(), signal.SIGKILL)

    def __call__(self, sample):
        return 1
"""


def test_a_worker_that_is_killed_during_start_up_is_started_again(tmp_path):
    (tmp_path / "p.py").write_text(DIES_AS_IT_STARTS)
    with serve(tmp_path, "plugins: [p.py]\nrewards: {mine: {type: fragile, deaths: 2}}") as service:
        assert service.scores("mine", "a") == [1]


def test_a_reward_that_kills_every_worker_stops_start_up(tmp_path):
    (tmp_path / "p.py").write_text(DIES_AS_IT_STARTS)
    (tmp_path / "bad.yaml").write_text("plugins: [p.py]\nrewards: {mine: {type: fragile, deaths: 99}}")
    done = run("serve", tmp_path / "bad.yaml", "--port=0", timeout=120)
    assert done.returncode == 1
    assert "'fragile' cannot be created: the worker process died (signal 9" in done.stderr


def test_a_port_in_use_is_named(service):
    done = run("serve", "--port", service.url.rpartition(":")[2], timeout=60)
    assert (done.returncode, "Address already in use" in done.stderr) == (1, True)
