import json

import pytest

from rewardline import InvalidTask, Sample
from rewardline_server.rewards.ifeval.instructions import INSTRUCTIONS
from rewardline_server.rewards.ifeval.language import occurrences
from rewardline_server.rewards.ifeval.reward import ifeval
from rewardline_server.rewards.ifeval.tulu import FUNCTIONS

ENGLISH, FRENCH = (
    "the weather is very nice today and we are outside",
    "il fait très beau et nous sommes dehors",
)

# name: its settings, a text that follows it, and one that does not
CASES = {
    "existence": ({"keywords": ["c++", "Rust"]}, "C++ and rust", "ccc and rust"),
    "frequency": ({"keyword": "tea", "relation": "at least", "frequency": 2}, "Tea, tea", "tea"),
    "forbidden_words": ({"forbidden_words": ["cat"]}, "a category", "a Cat."),
    "letter_frequency": ({"letter": "#", "let_relation": "less than", "let_frequency": 2}, "#a", "#a #b"),
    "response_language": ({"language": "fr"}, FRENCH, "1234"),
    "number_sentences": (
        {"relation": "less than", "num_sentences": 3},
        "Dr. Li paid 3.5. Wow!",
        "One. Two? Three",
    ),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb", "a\n***\n***\nb"),
    "number_words": ({"relation": "at least", "num_words": 3}, "one two three", "one, two"),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "so\n\nb",
    ),
    "number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] [b"),
    "postscript": ({"postscript_marker": "P.S."}, "Bye.\np. s. Hi", "Bye. PS"),
    "number_bullet_lists": ({"num_bullets": 2}, "**T**\n* a\n - b", "* a\n* b\n* c"),
    "constrained_response": ({}, "My answer is no.", "My answer is no. My answer is yes."),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* and **b**", "*a* and * *"),
    "multiple_sections": (
        {"section_spliter": "Part", "num_sections": 2},
        "Part 1 a Part 2 b",
        "Part 1 a Part b",
    ),
    "json_format": ({}, '```json\n{"a": 1}\n```', "{a: 1}"),
    "title": ({}, "<<Tea>>\na", "<< >>\na"),
    "two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Hi. Say hi."),
    "end_checker": ({"end_phrase": "Any questions?"}, "Done. any questions?\n", "Any questions? Bye"),
    "quotation": ({}, '"Hi"', '"'),
    "capital_word_frequency": (
        {"capital_relation": "at least", "capital_frequency": 2},
        "BIG and LOUD",
        "BIG-LOUD",
    ),
    "english_capital": ({}, ENGLISH.upper(), FRENCH.upper()),
    "english_lowercase": ({}, ENGLISH, ENGLISH.capitalize()),
    "no_comma": ({}, "a b", "a, b"),
}
REQUEST = {"prompt_to_repeat": "Name a bird."}
TRAINING_CASES = {
    "repeat_phrase": (
        {"phrase": "Time heals all wounds", "small_n": 2},
        "Time mends all wounds. Time heals most wounds.",
        "Time mends most wounds. Time heals most wounds.",
    ),
    "copy": (REQUEST, "name a bird.\n", "Name a bird. Owl."),
    "copying_simple": (REQUEST, "Name a bird.", "Owl."),
    "copying_multiple": (REQUEST | {"N": 2}, "Name a bird.\n******\nName a bird.", "Name a bird."),
    "copy_span_idx": (REQUEST | {"n_start": 0, "n_end": 3}, "Nam", "Name a"),
    "sentence_hyphens": ({}, "Owls hunt.-Mice hide.", "Owls hunt. - Mice hide."),
    "no_adjacent_consecutive": ({}, "big apple", "Apple bark"),
    "square_brackets": ({}, "[Owls] [hunt.]", "[Owls hunt]"),
    "word_once": ({"keyword": "owl"}, "An Owl.", "Owl, owl."),
    "word_count_different_numbers": (
        {"keyword": "owl", "frequency": 2, "relation": "less than"},
        "owl",
        "owl owl",
    ),
    "exclude_word_harder": ({"keyword": "owl"}, "a fowl flies", "an owl flies"),
    "paragraphs": ({}, "a\n***\nb", "a\n\nb"),
    "paragraphs2": ({}, "a\n\nb", "a\n\nb\n\nc"),
    "first_word_sent": ({"first_word": "owls"}, "Owls hunt. Owls sleep.", "Owls hunt. Mice hide."),
    "first_word_answer": ({"first_word": "owls"}, "Owls hunt. Mice hide.", "The owls hunt."),
    "last_word_sent": ({"last_word": ["now"]}, "Go now. Eat now!", "Go now. Eat."),
    "last_word_answer": ({"last_word": "now"}, "Eat. Go **now**.", "Now go."),
    "bigram_wrapping": ({}, "<<Owls hunt>> <<at night>>", "<<Owls hunt at night>>"),
    "punctuation_dot": ({}, "Go!", "3.5"),
    "punctuation_exclamation": ({}, "Go.", "Go!"),
    "lowercase_counting": ({"N": 2}, "Owls hunt at Night", "Owls hunt at night"),
    "letter_counting": ({"N": 3, "relation": "at least"}, "a, b, c", "a, b, 3"),
    "letter_counting2": ({"letter": "o", "let_frequency": 2, "let_relation": "at least"}, "Oslo", "Rome"),
    "counting_composition": (
        {"n_sent": 2, "n_words": 3},
        "\n* * *\n".join(["Owls hunt mice. Mice, too, hide."] * 3),
        "\n***\n".join(["Owls hunt. Mice hide."] * 3),
    ),
    "count_unique": ({}, 'Owls don\'t "hunt" by day.', "Owls hunt and hunt"),
    "count_increment_word": ({"keyword1": "owl", "keyword2": "mice"}, "Owl: mice, mice", "Owl: mice"),
    "palindrome": ({}, "at noon", "at night"),
    "keyword_specific_position": (
        {"keyword": "mice", "n": 2, "m": 3},
        "Look. Yes, small mice hide.",
        "Look. Yes, mice hide.",
    ),
    "start_end": ({}, "Owls hunt owls", "Owls hunt owls."),
}
TULU_CASES = {
    "verify_keywords": ({"keyword_list": ["owl", "mice"]}, "Owls eat mice", "Owls eat"),
    "verify_keyword_frequency": ({"word": "owl", "N": 1}, "Owl and fowl", "owl, owl"),
    "validate_forbidden_words": ({"forbidden_words": ["owl"]}, "hawk", "Owls"),
    "verify_letter_frequency": ({"letter": "o", "N": 2}, "Oslo", "Rome"),
    "validate_response_language": ({"language": "fr"}, FRENCH, ENGLISH),
    "verify_paragraph_count": ({"N": 2}, "a\n* * *\nb", "a\n* * *\n"),
    "validate_word_constraint": ({"N": 20, "quantifier": "around"}, "a " * 22, "a " * 23),
    "verify_sentence_constraint": ({"N": 2, "quantifier": "at most"}, "One. Two.", "One. Two. Three."),
    "validate_paragraphs": ({"N": 2, "first_word": "So", "i": 2}, "a\n\nSo b", "So a\n\nb"),
    "verify_postscript": ({"postscript_marker": "P.S."}, "Bye. P.S. Hi", "Bye. P.S."),
    "validate_placeholders": ({"N": 2}, "[a] [b]", "[a]"),
    "verify_bullet_points": ({"N": 2}, "* a\n* b", "* a"),
    "validate_title": ({}, "<<Owls>>", "Owls"),
    "validate_choice": ({"options": ["yes", "no"]}, "Yes.", "yes or no"),
    "validate_highlighted_sections": ({"N": 1}, "*a*", "a"),
    "validate_sections": ({"N": 2, "section_splitter": "Part"}, "Hi. Part 1 a Part 2 b", "Part 1 a"),
    "validate_json_format": ({}, "[1]", "[1"),
    "validate_repeat_prompt": ({"original_prompt": "Say hi."}, "Say hi. Hi", "Hi"),
    "validate_two_responses": ({}, "a******b", "a******a"),
    "validate_uppercase": ({}, "OWL 1", "Owl"),
    "validate_lowercase": ({}, "owl 1", "123"),
    "validate_frequency_capital_words": ({"N": 2, "quantifier": "at least"}, "BIG OWL", "BIG Owl"),
    "validate_end": ({"end_phrase": "Bye."}, "Hi. Bye.\n", "Bye. Hi."),
    "validate_quotation": ({}, '"Hi"', "Hi"),
    "validate_no_commas": ({}, "a b", "a, b"),
}


def score(text, names, kwargs, **params):
    return ifeval(
        Sample(completion=text, answer={"instruction_id_list": names, "kwargs": kwargs}), **params
    ).value


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_each_instruction(name):
    settings, follows, breaks = (CASES | TRAINING_CASES)[name.partition(":")[2]]
    assert len(INSTRUCTIONS) == 25 + 29
    assert [score(text, [name], [{"unused": None} | settings]) for text in (follows, breaks, " ")] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("keyword", "text", "count"),
    [
        ("cat", "Education, scatter and Cates", 0),
        ("cat", "Cats, the cat's, the cats' and a _cat_", 4),
        ("rat", "rates", 0),
        ("can", "I can't", 0),
        ("i", "It is", 0),
        ("box", "boxes", 1),
        ("city", "cities", 1),
        ("wolf", "wolves", 1),
        ("ice cream", "ice\ncreams", 1),
        ("c++", "C++17", 1),
        ("猫", "我的猫很小", 1),
        ("python", "我用Python写", 1),
    ],
)
def test_a_keyword_is_a_word(keyword, text, count):
    assert occurrences(text, keyword) == count


@pytest.mark.parametrize(
    ("name", "settings", "follows", "breaks"),
    [
        ("keywords:palindrome", {}, "It is Level.", "I like dogs"),
        ("keywords:palindrome", {}, "Say never odd or even", "aaa --- a a a"),
        ("keywords:exclude_word_harder", {"keyword": "dog"}, "A dogma", "Dog, dog. I like my dog."),
        ("keywords:forbidden_words", {"forbidden_words": ["dog"]}, "A dogma", "Two dogs"),
        ("keywords:word_once", {"keyword": "owl"}, "An owl, a fowl", "A fowl"),
        ("keywords:start_end", {}, "Go and go", "*Owls hunt*"),
        ("keywords:no_adjacent_consecutive", {}, "A cat", 'A "bat"'),
        ("count:count_unique", {}, "Go. Stay.", "The owl saw the cat"),
        ("copy:repeat_phrase", {"phrase": "a b c", "small_n": 2}, "a x c, a y c", "a b c, a y c"),
        ("first_word:first_word_answer", {"first_word": "so"}, "So, yes", "Soon"),
        ("combination:repeat_prompt", REQUEST, "Name a bird. Owl", "Name a bird."),
        ("detectable_content:postscript", {"postscript_marker": "P.S."}, "P.S. Hi", "Hi. P.S."),
        ("detectable_content:number_placeholders", {"num_placeholders": 1}, "[name]", "[] [ ]"),
        ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "- a\n---\n- b", "---\n*Hi* there"),
        (
            "detectable_format:multiple_sections",
            CASES["multiple_sections"][0],
            "Part 1 Part 2",
            "Part 1 Part 1",
        ),
        ("punctuation:no_comma", {}, "你好", "你好，朋友"),
        ("startend:quotation", {}, '"Hi"', '" "'),
    ],
)
def test_the_prompts_words_decide(name, settings, follows, breaks):
    assert [score(text, [name], [settings]) for text in (follows, breaks)] == [1, 0]


def test_loose_and_fraction():
    task = ("Sure, here it is:\n<<Tea>>", ["punctuation:no_comma", "detectable_format:title"], [{}, {}])
    assert [score(*task), score(*task, fraction=True), score(*task, loose=True)] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("names", "kwargs"),
    [
        ([], []),
        (["keywords:existance"], [{}]),
        (["keywords:existence"], [{}]),
        (["punctuation:no_comma"], [{}, {}]),
    ],
)
def test_a_broken_task_is_invalid(names, kwargs):
    with pytest.raises(InvalidTask):
        score("x", names, kwargs)


@pytest.mark.parametrize("name", TULU_CASES)
def test_each_of_tulus_functions(name):
    settings, follows, breaks = TULU_CASES[name]
    answer = json.dumps({"func_name": name, "N": None, "quantifier": None} | settings)
    assert set(FUNCTIONS) == set(TULU_CASES)
    assert [ifeval(Sample(completion=text, answer=answer)).value for text in (follows, breaks, " ")] == [
        1,
        0,
        0,
    ]


SEVERAL = [
    {"instruction_id": ["punctuation:no_comma", "keywords:word_once"], "kwargs": [None, {"keyword": "owl"}]}
]


@pytest.mark.parametrize("answer", [SEVERAL, repr(SEVERAL), [repr(SEVERAL)], json.dumps(SEVERAL)])
def test_tulus_layout_for_several_constraints(answer):
    texts = ("an owl", "yes, an owl")
    assert [ifeval(Sample(completion=text, answer=answer), fraction=True).value for text in texts] == [1, 0.5]


def test_a_task_of_nemo_gyms_may_ask_for_the_fraction():
    assert ifeval(Sample(completion="a hawk", answer=SEVERAL, info={"grading_mode": "fraction"})).value == 0.5


def test_settings_that_a_table_made_floats():
    assert score("a\n***\nb", ["length_constraints:number_paragraphs"], [{"num_paragraphs": 2.0}]) == 1


def test_answer_tags_around_the_whole_response_are_not_part_of_it():
    assert score('<think>Hm.</think> <answer>"Hi"</answer>', ["startend:quotation"], [{}]) == 1


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "no commas",
        "__import__('os')",
        SEVERAL * 2,
        {"func_name": "validate_nothing"},
        {"func_name": "validate_no_commas", "N": 3},
        {"instruction_id_list": ["punctuation:no_comma"], "loose": True},
    ],
)
def test_an_answer_that_is_not_understood_is_invalid(answer):
    with pytest.raises(InvalidTask):
        ifeval(Sample(completion="x", answer=answer))
