"""Finds `#### 72`, `Answer: 72` and "the answer is 72", in any of some thirty languages."""

import re
from collections.abc import Collection

from rewardline_server.rewards.answers.marks import MAX_MARKS, WINDOW, Form, Mark, is_only_mentioned
from rewardline_server.rewards.answers.sentences import first_sentence

_ANSWER_WORDS = [
    *"answer antwort antwoord réponse respuesta resposta risposta răspuns svar vastaus odpowiedź odpověď".split(),
    *"válasz cevap jawaban jawapan jibu ìdáhùn απάντηση ответ відповідь الإجابة الجواب پاسخ תשובה उत्तर উত্তর".split(),
    *"คำตอบ 答案 答え 正解 解答 回答 答 정답 답변 답".split(),
    "đáp án",
]
_CHOICES = ["option", "choice"]
_SO_CHOOSE = ["故选", "应选", "所以选", "因此选"]
_WORDS = _ANSWER_WORDS + _CHOICES + _SO_CHOOSE
_ASCII_WORDS = [word for word in _WORDS if word.isascii()]

_ANSWER = rf"""
    (?: (?<![a-z]) (?:{"|".join(map(re.escape, _ANSWER_WORDS))}) (?:et|ul)?
      | (?:(?<=correct\ )|(?<=right\ )|(?<=best\ )|(?<=final\ )) (?<!incorrect\ ) (?:{"|".join(_CHOICES)}) )
    (?: \ (?: correcte | correcta | correta | corretta | finale? | yang\ benar | akhir | đúng | الصحيحة
            | to\ (?:this|the|your)\ \w{{1,20}} ) )?
    [*\ ]{{0,3}}
"""
_IS = r"""
      (?<=[* ]) (?: is | (?:would|should|must|will)\ be | ist | lautet | est | es | é | è | är | er | adalah | ni | là
                  | هي | هو | है | হল | — ) (?!\w)
    | คือ | (?:应该|应当|应|就)? [是为為选] | は | 은 | 는
"""
_LABEL = re.compile(
    rf"""
      {_ANSWER} (?: (?P<line> ["']?[:：] | [】\]] | (?<=\ )-(?=\ [^\W\d]) | (?P<heading>(?=\n)) ) | {_IS} )
    | (?:{"|".join(_SO_CHOOSE)}) 择? (?=[\s:：*(（\[$]{{0,6}}[a-zａ-ｚ](?![a-z]))
    """,
    re.VERBOSE,
)
_ABOUT_THE_ANSWER = re.compile(
    r"""
    \b (?: (?:check|verify|confirm|test|explain|justify|find|get) (?:ing)? \ (?:the|my|our|this)
         | wrong | incorrect | tempting | naive | previous | earlier ) \ $
    """,
    re.VERBOSE,
)
_VERDICT = re.compile(
    r"(?i)(?:indeed |not )?(correct|right|valid|wrong|incorrect|reasonable|consistent|verified|confirmed)"
    r"(?:$|,| (?:because|since|as|with|and)\b)|不?(正确|对|错误?)的?(?:$|，)"
)
_WORKING = re.compile(
    r"(?:First|Let|To|We|Step|Since|Given|Zuerst|Primero|Primeiro|D['’]abord|Сначала)\b|首?先|设|根据"
    r"|1\. [A-Za-z].*\n+2\. "
)
_STARTS_A_HEADING = re.compile(r"(?:final |(?:^|\n)[#* ]*)$")
_OPENS_A_SENTENCE = re.compile(
    r"(?:\w[^\"'#/-]*[.!] )?(?:#{2,4} )?[*【]*(?:(?:Final|(?:The|My|So,? the)(?: final)?) \w|最终\w|[^\Wa-z_\d])"
)
_MEANS_SOLUTION = re.compile("解答|回答|답변")


def last_label(text: str, forms: Collection[str], question: str = "") -> Mark | None:
    """The last labelled statement, up to the end of its sentence."""
    label = _last_statement(text, forms, question)
    at = text.rfind("####") if "hashes" in forms else -1
    if at < 0 or (label and label.start > at) or _is_heading(text[at + 4 : at + WINDOW]):
        return label
    hashes = _statement("hashes", text, at + 4)
    return label if hashes.text and is_only_mentioned(hashes, text) else hashes


def after_labelled_line(text: str) -> str | None:
    """All that follows the last label that opens a sentence. One in code, such as a key or a comment, does not."""
    for label in _labels_from_the_end(text.replace("İ", "i").lower()):
        line = text[text.rfind("\n", 0, label.start()) + 1 : label.start() + 1]
        if _OPENS_A_SENTENCE.fullmatch(line[-200:]) and text.count('"""', 0, label.start()) % 2 == 0:
            return text[label.end() :].lstrip(" \t*:：").lstrip("\r\n")
    return None


def _last_statement(text: str, forms: Collection[str], question: str) -> Mark | None:
    lowered = text.replace("İ", "i").lower()  # only that letter's lower case would move the offsets
    verdict = None
    for label in _labels_from_the_end(lowered):
        form: Form = "answer_line" if label["line"] is not None else "answer_is"
        mark = _statement(form, text, label.end())
        if form not in forms or _is_passed_over(mark, label, text):
            continue
        if form == "answer_line" or not (word := _VERDICT.match(mark.text)):
            return mark
        # "The answer is valid" judges an earlier answer, unless the question offers that word.
        if not verdict and (word[1] or word[2]).lower() in question.lower():
            verdict = mark
    return verdict


def _labels_from_the_end(lowered: str) -> list[re.Match[str]]:
    """Looking for each word by itself is far quicker than one pattern over a long text."""
    labels: list[re.Match[str]] = []
    for word in filter(lowered.__contains__, _ASCII_WORDS if lowered.isascii() else _WORDS):
        at, enough = len(lowered), len(labels) + MAX_MARKS
        while len(labels) < enough and (at := lowered.rfind(word, 0, at)) >= 0:
            if label := _LABEL.match(lowered, at):
                labels.append(label)
    return sorted(labels, key=re.Match.end, reverse=True)


def _statement(form: Form, text: str, at: int) -> Mark:
    window = text[at : at + WINDOW]
    rest = window.lstrip(" \t\r\n*:：")
    start, sentence = at + len(window) - len(rest), first_sentence(rest)
    return Mark(form, start, start + len(sentence), sentence.strip())


def _is_passed_over(mark: Mark, label: re.Match[str], text: str) -> bool:
    """Whether the label is only mentioned, or heads the whole solution."""
    before = label.string[max(0, label.start() - 20) : label.start()]
    if _ABOUT_THE_ANSWER.search(before) or (mark.text not in ("", "and") and is_only_mentioned(mark, text)):
        return True
    if before.endswith(('"', "'", "`")) and text.startswith(before[-1], label.end()):
        return True  # as in: end with "Answer:"
    if label["heading"] is not None and not _STARTS_A_HEADING.search(before):
        return True
    return mark.form == "answer_line" and _heads_the_solution(mark, label, text)


def _heads_the_solution(mark: Mark, label: re.Match[str], text: str) -> bool:
    rest = text[mark.end : mark.end + WINDOW]
    if _MEANS_SOLUTION.search(label.string, max(0, label.start() - 1), label.end()):
        return bool(rest.strip(" \n。."))
    if _WORKING.match(text, mark.start):
        return bool(re.search(r"\d", rest))
    is_prose_below = "\n" in text[label.end() : mark.start] and re.search(r"[a-z] [a-z]+ ", mark.text)
    working = re.split(r"(?i)explanation|reason|check|because", rest)[0]
    return bool(is_prose_below) and len(re.findall(r"\d.*", working)) > 1


def _is_heading(after_hashes: str) -> bool:
    """`#### Step 1: add`, with more below it, is Markdown."""
    line, _, rest = after_hashes.strip().partition("\n")
    has_words = re.search(r"(?<!\\)\b[a-zA-Z]{3}|[\u3400-\u9fff]{2}", line)
    is_a_value = re.fullmatch(r"-?\$?[\d,]+(?:\.\d+)? \w+|[a-z]+|\\text\{.*\}", line)
    return bool(rest and has_words) and not is_a_value
