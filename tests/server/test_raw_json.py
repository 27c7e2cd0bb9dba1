import json
import random

from rewardline.internal.json_text import TOO_DEEP
from rewardline_server.samples import raw_json


def random_value(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return "".join(rng.choices('\\"[]{},: a', k=rng.randint(0, 9)))
    items = [random_value(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return items if rng.random() < 0.5 else {f'"{index}[': item for index, item in enumerate(items)}


def children(value):
    return [] if isinstance(value, str) else list(value.values() if isinstance(value, dict) else value)


def depth_of(value):
    return max((1 + depth_of(child) for child in children(value)), default=0)


def count_of(value):
    return sum(1 + count_of(child) for child in children(value))


def test_measures_agree_with_the_parsed_value_wherever_the_slices_fall(monkeypatch):
    rng = random.Random(0)
    for _ in range(200):
        monkeypatch.setattr(raw_json, "SLICE_BYTES", rng.randint(1, 40))
        value = [random_value(rng, 4)]
        data, depth, count = json.dumps(value).encode(), depth_of(value), count_of(value)
        assert (raw_json.is_deeper(data, depth - 1), raw_json.is_deeper(data, depth)) == (True, False)
        assert (raw_json.has_more_values(data, count - 1), raw_json.has_more_values(data, count)) == (
            True,
            False,
        )
        cut = raw_json.cut_nesting(data, 2)
        assert (depth_of(json.loads(cut)), TOO_DEEP.encode() in cut) == (min(depth, 2), depth > 2)
