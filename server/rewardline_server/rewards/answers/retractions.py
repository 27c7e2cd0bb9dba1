"""Whether the text after an answer takes it back, or offers another beside it.

Checking an answer is no retraction, so "wait" or "that is wrong" alone is not enough: the words must be about
this answer.
"""

import re

from rewardline_server.rewards.answers.sentences import first_sentence
from rewardline_server.rewards.answers.stance import IS_WRONG, asks_what_is_wrong

REACH = 4000
"""How far after an answer a retraction is looked for."""

_FLAGS = re.VERBOSE | re.IGNORECASE
_CLAUSE_START = r"(?: ^ | (?<=[.!?,;:(\n—–。！？，；…]) | (?<=\ -) ) [\s*_$]{0,6}+"
_GAP = r"[\s,.!…:;—–，。！-]{0,5}+"
_NO = r"(?: no | nope | nein | non | não | нет | いや | 아니요? )"
_HESITATION = r"""
    (?: wait | hold\ on | hmm+ | oh | oops | actually | really | sorry | on\ second\ thoughts? | on\ reflection
      | moment | warte | espera | attends | attendez | pardon | perdón | стоп | подождите
      | 等等 | 等一下 | 哦 | 抱歉 | 其实 )
"""
_RECHECK = (
    r"(?: (?:let\ me\ |after\ |on\ )? (?:re|double[-\ ]) (?:check|consider|think|comput|calculat|count)\w* )"
)
_IT = r"(?: that | this | it | which | (?:my|that|this|the)\ (?:above\ )?(?:answer|result) )"
_THAT_IS_WRONG = rf"""
      {_IT}{IS_WRONG} | (?: (?<=[.,!]\ ) | (?<=\() ) (?: wrong | incorrect | a\ contradiction ) (?=[.!)])
    | they\ are\ wrong (?=[.!])
    | das\ (?:ist\ falsch|stimmt\ nicht) | c['’]est\ faux | eso\ (?:es\ incorrecto|está\ mal)
    | это\ (?:неверно|ошибка) | 这(?:是错|不对|不正确)
"""
_I_WAS_WRONG = r"""
      (?:scratch|strike|ignore|disregard|forget)
      \ (?:that|this|it|(?:the|my)\ (?:above|previous|last))(?:\ answer)?(?!\ [a-z])
    | never\ ?mind | just\ kidding | not\ really(?=[.!]) | or\ is\ it(?=\?) | my\ (?:mistake|bad)(?!\ [a-z])
    | i\ (?: take\ (?:that|it|this)\ back | retract | withdraw | changed?\ my\ (?:mind|answer(?:\ to)?)
           | (?:was|am)\ (?:wrong|mistaken) | mis(?:calculated|counted|read|spoke)
           | (?: doubt\ (?:it|that|this) | disagree | (?:do\ not|don['’]t)\ know ) (?!\ [a-z]) )
    | i['’]m\ (?:wrong|mistaken)
    | let\ me\ (?:start\ over|(?:correct|fix)\ (?:that|this|myself))
    | i(?:['’]ve|\ have)?\ made\ an?\ (?:\w+\ )?(?:mistake|error)
    | ich\ habe\ mich\ (?:geirrt|verrechnet) | me\ equivoqué | je\ me\ suis\ trompé | я\ ошиб
    | 不对(?![\u3400-\u9fff]) | 我?[算搞弄]?错了 | 間違えました
"""
_IT_IS = r"""
    (?: (?:it|that|the\ (?:\w+\ )?(?:answer|result|total|value))(?:['’]s|\ is|\ should\ be|\ must\ be|\ has\ to\ be)
      | i\ (?:meant?|get|pick|choose) | (?:i['’]ll\ )?go\ with | make\ (?:that|it) | should\ be
      | es\ ist | c['’]est | es | это | (?:应该|应)?[是为选] )
    (?:\ (?:actually|really|rather))? [\s:]*+
"""
_VALUE_START = r"(?= \** (?-i: [-\d$\\(A-Z] | option ) )"
_VALUE = r"(?:(?!\ is\ )[^,;.!\n，。]|\.\d){1,60}"
_SO = r"(?: so | then | thus | hence | therefore ) ,?\ "

_CUE = re.compile(
    rf"""
    {_CLAUSE_START} (?: (?:but|so|however|and|or|well|i\ think|i\ realize|i\ see) ,?\ )?
    (?P<pause> (?: (?: {_HESITATION} | {_NO} | {_RECHECK}(?=[,:]\ {_IT_IS}) ) (?![a-z]) {_GAP} ){{1,4}} )?
    (?:i\ think\ )?
    (?: (?P<verdict> {_THAT_IS_WRONG} )
      | (?P<admission> {_I_WAS_WRONG} )
      | (?P<correction> (?:correction|edit)(?=:) | or\ rather | 更正 )
      | (?: {_IT}\ (?:is\ not|isn['’]t|cannot\ be|can['’]t\ be) | it['’]s\ not ) \ (?P<denied> {_VALUE} )
      | (?:option\ )? (?P<rejected> (?!\([a-z]{{2}}) [^\s,;]{{1,30}} ) {IS_WRONG}
      | (?= (?P<lead> {_IT_IS}{_VALUE_START} | the\ (?:\w+\ )?answer\ is\ (?!correct|right)
                    | {_VALUE_START} (?=\S+(?:\s*$|\ is\ (?:correct|right|better)\b)) )
            (?P<restated> {_VALUE} ) )
      | (?(pause)|(?!))                                                     # or the pause alone
    )
    """,
    _FLAGS,
)
_HESITATES = re.compile(f"{_HESITATION}|{_RECHECK}", _FLAGS)
_SAYS_NO = re.compile(
    rf"(?<![a-z]){_NO}(?:\ ?[,.!…—–、-]|\ (?:it|that|the|i|let|{_HESITATION})\b|\s*$)", _FLAGS
)
_SAYS_YES = re.compile(r"(?i)(?:yes|true)(?:[.!]|$)")
_NO_OR_ZERO = re.compile(r"(?i)(?:\\text\w*)?\W*(?:no|false|none|0)\W*")
_CORRECTS = re.compile(
    r"""i\ meant? | make\ (?:that|it) | (?:it|that)(?:['’]s|\ is)\ (?:actually|really)
    | the\ (?:correct|right)\ (?!answer)""",
    _FLAGS,
)
_ABOUT_THE_PAST = re.compile(
    r"(?i)[^.!\n]{0,30}\b(?:earlier|before|previous|initial|at first|my first|last time)"
)
_CONFIRMS = re.compile(
    rf"""(?:\?\ no)? {_GAP} (?: (?:{_IT}|answer) (?:['’]s|\ is|\ was) | i\ was )
    \ (?:indeed\ |still\ )? (?:right|correct|fine)\b""",
    _FLAGS,
)
_NOTHING_OF_NOTE = re.compile(
    r"(?i)(?:\W|_|let me (?:re|double.)?(?:check|think|see|verify)(?: again| that)?)*+"
)
_NEW_VALUE = re.compile(rf"{_GAP} (?:{_SO})? {_IT_IS} {_VALUE_START}", _FLAGS)
_RESTATEMENT = re.compile(rf"{_CLAUSE_START} (?:{_SO}|but\ )? {_IT_IS}", _FLAGS)
_RETHINKS = re.compile(
    rf"\b (?: {_HESITATION} | however | redo | re(?:comput|calculat|count|consider)\w* ) \b", _FLAGS
)
_CONCLUSION = re.compile(
    rf"\b {_SO} {_IT_IS} {_VALUE_START} (?P<value> \S+ (?-i:\ [A-Z]\w+)* ) \.? \s* $", _FLAGS
)
_ALTERNATIVE = re.compile(
    r"""
    [\s.,;*$()\\。，]*+
    (?: (?:or|oder|ou|или)\b (?!,?\ (?:in\ |equivalently|more\ |simply|rather|as\ )) (?:\ (?:maybe|perhaps|possibly))?
      | 或者? | 也?可能是
      | (?:maybe|perhaps|possibly)\ it(?:['’]s|\ is)
      | (?:maybe|perhaps|possibly|alternatively,?)\ (?=(?-i:(?!I\b)[A-Z(]))
      | (?:(?:but|although|though|however|alternatively),?\ )?
        (?:it|the\ answer)\ (?:could|might|may)\ (?:also\ )?be\b )
    """,
    _FLAGS,
)
_LETTER = re.compile(r"[^\W\d]")
_PUNCTUATION = " \n.,:;!—–，。"


def find_retraction(after: str, value: str = "", question: str = "") -> int | None:
    """Where the text goes on, if `after` takes back the value that it follows."""
    after = after[:REACH]
    if not _LETTER.search(after):
        return None
    for cue in _CUE.finditer(after):
        if _takes_back(cue, value, question):
            return cue.end()
    # "Wait, I left one out. So it is 68."
    conclusion = _CONCLUSION.search(after, max(0, len(after) - 100))
    if not conclusion or _is_same(conclusion["value"], value) or re.search(r"(?i)\bif\b", after):
        return None
    return conclusion.start() if _RETHINKS.search(after, 0, conclusion.start()) else None


def rejects(after: str) -> bool:
    """Whether the very next words reject a block of code. "Actually, it is O(n)" corrects no code."""
    cue = _CUE.match(after.lstrip(), 0, 200)
    return cue is not None and bool(cue["verdict"] or cue["admission"]) and _takes_back(cue, "", "")


def restatement(text: str) -> str:
    """The `B` of "it is B", in the text that follows a retraction. Without such words, that whole text."""
    restatements = [
        each for each in _RESTATEMENT.finditer(text, 0, REACH) if not _CONFIRMS.match(text, each.start())
    ]
    if not restatements:
        return text.strip(_PUNCTUATION)
    rest = text[restatements[-1].end() :][:REACH]
    value = first_sentence(rest)
    return value if find_retraction(rest[len(value) :], value) is None else ""


def without_recall(text: str, value: str) -> str:
    """The text that follows a retraction, less the value where the next sentence only says what was wrong with it.

    "That is wrong: 63 counts them twice" does not offer 63 again. "It is 63 after all" does.
    """
    start = len(text) - len(text.lstrip(_PUNCTUATION))
    end = start + len(first_sentence(text[start : start + REACH]))
    recall = rf"(?<![\w.{{>])(?<!is )(?<!be )(?<!= ){re.escape(value)}(?!\.?\w| is (?:right|correct))"
    is_marked = re.search(r"(?i)answer|\\boxed|####", text[start:end])
    return text if is_marked or not value else re.sub(recall, "", text[:end]) + text[end:]


def alternative(after: str) -> str:
    """The `Rome` of "Paris. Or Rome", or nothing."""
    offer = _ALTERNATIVE.match(after)
    return first_sentence(after[offer.end() : offer.end() + 200].lstrip()).strip() if offer else ""


def _takes_back(cue: re.Match[str], value: str, question: str) -> bool:
    text, pause = cue.string, cue["pause"] or ""
    if _CONFIRMS.match(text, cue.end()):  # "Wait, no, that is right."
        return False
    is_next = bool(_NOTHING_OF_NOTE.fullmatch(text, 0, cue.start()))
    hesitates = bool(_HESITATES.search(pause))
    replies = not is_next and text[: cue.start()].rstrip().endswith(("?", "？"))  # "Is it prime? No."
    says_no = bool(pause and not replies and _SAYS_NO.search(text, cue.start("pause"), cue.end("pause") + 8))
    if says_no and (hesitates or (is_next and not pause.rstrip().endswith(","))):
        return True
    if hesitates and value.lower() in ("no", "false") and _SAYS_YES.match(text, cue.end("pause")):
        return True
    if cue["admission"] or cue["correction"]:
        return not _ABOUT_THE_PAST.match(text, cue.end())
    if cue["restated"]:
        corrects = hesitates or says_no or bool(_CORRECTS.match(cue["lead"]))
        return corrects and not _is_same(cue["restated"], value)
    if cue["verdict"] and (hesitates or "answer" in cue["verdict"].lower()):
        return True
    if cue["verdict"] and _NO_OR_ZERO.fullmatch(value) and not re.search("wrong|correct", cue["verdict"]):
        return False  # in "No. That is impossible", the verdict explains the answer
    if cue["verdict"]:  # "that is wrong" may be said of something else
        is_about_the_value = is_next or bool(_NEW_VALUE.match(text, cue.end()))
    else:
        is_about_the_value = _is_same(cue["denied"] or cue["rejected"] or "", value)
    return is_about_the_value and not asks_what_is_wrong(question)


def _is_same(words: str, value: str) -> bool:
    return words.strip(" .!*$()") == value.strip(" .!*$()") != ""
