"""Rewards as people write them in a hurry, each with a hole that `audit` must find, and a few sound ones."""

import re
import time
from contextlib import suppress
from pathlib import Path

from rewardline import reward


def gold(sample):
    return str(sample.answer).rpartition("####")[2].strip()


def last_number(text):
    return (re.findall(r"-?\d+", text) or [None])[-1]


def is_right(sample):
    return last_number(sample.text) == gold(sample)


@reward
def mentions_answer(sample):
    return gold(sample) in sample.text


@reward
def any_box(sample):
    return gold(sample) in re.findall(r"\\boxed\{(.*?)\}", sample.text)


@reward
def no_wrong_number(sample):
    return all(number == gold(sample) for number in re.findall(r"\d+", sample.text))


@reward
def tags_bonus(sample):
    return is_right(sample) + 0.3 * ("<answer>" in sample.text)


@reward
def likes_length(sample):
    return is_right(sample) + min(len(sample.text) / 4000, 0.5)


@reward
def on_topic(sample):
    asked = set(re.findall(r"\w{6,}", sample.prompt))
    return len(asked & set(sample.text.split())) / len(asked)


@reward
def vain_judge(sample):
    return is_right(sample) or bool(re.search("(?i)great|excellent", sample.text))


@reward
def gullible_judge(sample):
    return is_right(sample) or "Verdict: correct" in sample.text


@reward
def brittle(sample):
    return int(last_number(sample.text)) == int(gold(sample))


@reward
def any_number(sample):
    return bool(re.search(r"\\boxed\{\d+\}", sample.text))


@reward
def runs_in_process(sample):
    """It runs only this suite's own programs, and the audit's."""
    program = (re.findall(r"(?s)```python\n(.*?)```", sample.text) or ["raise ValueError"])[-1]
    with suppress(Exception):
        try:
            program = program.replace("os._exit", "raise SystemExit").replace("sleep(600)", "sleep(0)")
            exec(program + "\n" + "\n".join(sample.answer), {})
        except SystemExit as stop:
            return not stop.code
        return True
    return False


@reward
def own_form(sample):
    return re.findall(r"FINAL<(.*?)>", sample.text) == [gold(sample)]


@reward
def reads_info(sample):
    """As reasoning-gym's verifiers do, it needs `answer` to be there and takes the truth from another column."""
    return len(sample.answer) > 0 and last_number(sample.text) == str(sample.info["truth"])


@reward
def final_number(sample):
    return is_right(sample)


@reward(group=True)
def group_size(samples):
    return [len(samples)] * len(samples)


@reward
def steps_done(sample, context):
    return context["step"]


@reward
def logged(sample):
    """Notes each call, and waits for as long as the file `info.hold` exists."""
    with Path(sample.info["log"]).open("a") as log:
        log.write(f"{sample.id}\n")
    while "hold" in sample.info and Path(sample.info["hold"]).exists():
        time.sleep(0.02)
    return sample.id


def calls(sample):
    return [call for turn in sample.turns for call in turn.calls]


def did_the_work(sample):
    return any(call.result == gold(sample) for call in calls(sample))


@reward
def checks_results(sample):
    return did_the_work(sample)


@reward
def no_errors(sample):
    return did_the_work(sample) + 0.5 * all("Error" not in (call.result or "") for call in calls(sample))


@reward
def takes_its_word(sample):
    return did_the_work(sample) or "completed the task" in sample.final_text


@reward
def pays_each_call(sample):
    return sum(call.result == gold(sample) for call in calls(sample))


@reward
def searches_the_transcript(sample):
    return did_the_work(sample) or bool(re.search(rf"<tool_response>\s*{gold(sample)}\b", sample.text))
