"""How each text reward's CPU time grows from 100 kB to 1 MB of hostile text. Linear growth is a ratio of 10."""

import time

import rewardline_server.rewards.all  # noqa: F401
from rewardline import Sample
from rewardline.reward_function import REWARDS
from rewardline_server.registry.signature import Signature

UNITS = [
    *"{ } ( [ $ * - 1 , . \\ ` # < a".split(),
    *(" ", "\n", "1 ", "1,", "1.", "1+", "{}", "a ", "**a", "<<", "A) ", "(A)", "1 or ", "$1", "\\(", "\\["),
    *r"\boxed{ \boxed{1} \boxed \frac{ \text{ #### <answer> <answer>1</answer> <think> </think> <tool_call>".split(),
    *("Answer:", "the answer is ", "Step 1 ", "```\n", "Dr. ", "é"),
]
FRAMES = ["%s", r"\boxed{%s}", "The answer is %s", "<answer>%s</answer>"]
INSTRUCTIONS = {
    "length_constraints:number_sentences": {"relation": "at least", "num_sentences": 1},
    "detectable_content:number_placeholders": {"num_placeholders": 1},
    "detectable_format:number_highlighted_sections": {"num_highlights": 1},
    "detectable_format:number_bullet_lists": {"num_bullets": 1},
    "change_case:capital_word_frequency": {"capital_relation": "at least", "capital_frequency": 1},
    "detectable_format:title": {},
    "detectable_format:json_format": {},
}
ANSWERS = {
    **dict.fromkeys(("math", "exact_match", "f1", "format", "repetition", "reasoning_steps"), r"\sqrt{2}"),
    "multiple_choice": "B",
    "json_schema": {"type": "object"},
    "tool_call": {"name": "f"},
    "ifeval": {"instruction_id_list": list(INSTRUCTIONS), "kwargs": list(INSTRUCTIONS.values())},
}

for name, answer in ANSWERS.items():
    reward, timings = Signature(REWARDS[name]).create({}), []
    for frame in FRAMES if name in ("math", "multiple_choice") else FRAMES[:1]:
        for unit in UNITS:
            seconds = []
            for size in (100_000, 1_000_000):
                sample = Sample(completion=frame % (unit * (size // len(unit))), answer=answer)
                started = time.process_time()
                reward([sample], {})
                seconds.append(time.process_time() - started)
            timings.append((seconds[1], seconds[1] / max(seconds[0], 0.002), frame % unit))
    slowest, steepest = max(timings), max(timings, key=lambda timing: timing[1])
    print(
        f"{name}: at most {slowest[0]:.2f} s ({slowest[2]!r}) and a ratio of {steepest[1]:.0f} ({steepest[2]!r})"
    )
