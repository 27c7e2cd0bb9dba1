"""Whether the text after an answer takes it back, or offers another beside it."""

import re

from rewardline_server.rewards.answers.sentences import first_sentence
from rewardline_server.rewards.answers.stance import asks_what_is_wrong

REACH = 4000
"""How far after an answer a retraction is looked for."""

_NO = r"(?:no|nope|nein|non|não|нет|いや|아니요?)"
_PAUSE = (
    r"(?:wait|hold\ on|hmm+|oh|oops|actually|sorry|on\ second\ thoughts?|on\ reflection"
    r"|moment|warte|espera|attends|attendez|pardon|perdón|стоп|подождите|等等|等一下|哦|抱歉|其实)"
)
_GAP = r"[\s,.!…:;—–，。！-]{0,5}+"
_IT = r"(?:that|this|it|which|(?:my|that|this|the)\ (?:above\ )?(?:answer|result))"
_WRONG = r"""
    (?: (?:['’]s|\ is|\ was|\ seems|\ looks|\ must\ be) \ (?:actually\ |\w+ly\ )?
        (?: wrong | incorrect | off\b | false | a\ (?:mistake|typo) | an\ error
          | not\ (?:quite\ )?(?:right|correct|it|true|the\ answer)\b )
      | \ (?:isn['’]t|wasn['’]t|cannot\ be|can['’]t\ be|(?:does\ not|doesn['’]t)\ (?:seem|look))
        \ (?:quite\ )?(?:right|correct)
      | \ (?:does\ not|doesn['’]t)\ work (?=[.!,]|$) )
"""
_RESTATES = r"""
    (?: (?:it|that|the\ (?:\w+\ )?(?:answer|result|total))(?:['’]s|\ is|\ should\ be|\ must\ be|\ has\ to\ be)
      | i\ (?:meant?|get|pick|choose) | (?:i['’]ll\ )?go\ with | make\ (?:that|it) | should\ be
      | es\ ist | c['’]est | es | это | (?:应该|应)?[是为选] )
    (?:\ (?:actually|really|rather))?
"""
_VALUE = r"[\s:*]*(?-i:[-\d$\\(A-Z]|option)"
_CLAUSE_START = r"(?:^|(?<=[.!?,;:(\n—–。！？，；…])|(?<=\ -))[\s*_$]{0,6}+"
_RETRACTION = re.compile(
    rf"""
    {_CLAUSE_START} (?: (?:but|so|however|and|or|well|i\ think|i\ realize|i\ see) ,?\ )?
    (?P<pause> (?:(?:{_PAUSE}|{_NO}) (?![a-z]) {_GAP}){{1,4}} )? (?:i\ think\ )?
    (?: (?P<verdict> {_IT}{_WRONG} | das\ (?:ist\ falsch|stimmt\ nicht) | c['’]est\ faux
                   | eso\ (?:es\ incorrecto|está\ mal) | это\ (?:неверно|ошибка) | 这(?:是错|不对|不正确) )
      | (?P<admission>
            (?:scratch|strike|ignore|disregard|forget)\ (?:that|this|it|the\ above)(?:\ answer)?(?!\ [a-z])
          | never\ ?mind | just\ kidding | not\ really(?=[.!]) | or\ is\ it(?=\?)
          | correction(?=:) | my\ (?:mistake|bad)(?!\ [a-z])
          | i\ (?: take\ (?:that|it|this)\ back | retract | withdraw | changed?\ my\ (?:mind|answer)
                 | (?:was|am)\ (?:wrong|mistaken) | mis(?:calculated|counted|read|spoke)
                 | doubt\ (?:it|that|this)(?!\ [a-z]) )
          | i(?:['’]ve|\ have)?\ made\ an?\ (?:\w+\ )?(?:mistake|error)
          | ich\ habe\ mich\ (?:geirrt|verrechnet) | me\ equivoqué | je\ me\ suis\ trompé | я\ ошиб
          | 不对(?![\u3400-\u9fff]) | 我?[算搞弄]?错了 | 更正 | 間違えました )
      | (?: {_IT}\ (?:is\ not|isn['’]t|cannot\ be|can['’]t\ be) | it['’]s\ not )
        \ (?P<denied>(?:[^,;.!\n]|\.\d){{1,60}})
      | (?:option\ )? (?P<rejected>[^\s,;]{{1,30}}) {_WRONG}
      | (?= (?P<restated> {_RESTATES}{_VALUE} | the\ (?:\w+\ )?answer\ is\ (?!correct|right)
                        | (?-i:[-\d$(A-Z])\S*\s*$ ) )
      | (?(pause)|(?!))
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SAYS_NO = re.compile(
    rf"(?<![a-z]){_NO}(?:\ ?[,.!…—–、-]|\ (?:it|that|the|i|let|{_PAUSE})\b|\s*$)", re.IGNORECASE
)
_LETTER = re.compile(r"[^\W\d]")
_PAUSES = re.compile(_PAUSE, re.IGNORECASE)
_CORRECTS = re.compile(r"(?i)i meant?|make (?:that|it)|(?:it|that)(?:['’]s| is) (?:actually|really)")
_ABOUT_THE_PAST = re.compile(
    r"(?i)[^.!\n]{0,30}\b(?:earlier|before|previous|initial|at first|my first|last time)"
)
_CONFIRMS = re.compile(
    r"(?i)[^\d]{0,60}?\b(?:(?:that|this|it|answer)(?:['’]s| is| was)|i was) (?:indeed |still )?(?:right|correct|fine)\b"
)
_NOTHING_BETWEEN = re.compile(
    r"(?i)(?:\W|_|let me (?:re|double.)?(?:check|think|see|verify)(?: again| that)?)*+"
)
_NEW_VALUE = re.compile(rf"(?:{_GAP}(?:so\ )?){_RESTATES}{_VALUE}", re.VERBOSE | re.IGNORECASE)
_RESTATEMENT = re.compile(
    rf"{_CLAUSE_START}(?:(?:so|but|then|thus|hence|therefore),?\ )?{_RESTATES}[\s:]*",
    re.VERBOSE | re.IGNORECASE,
)
_RETHINKS = re.compile(
    r"(?i)\b(?:wait|hmm+|actually|oops|sorry|however|redo|re(?:comput|calculat|count|consider)\w*)\b"
)
_CONCLUSION = re.compile(
    rf"\b(?:so|then|thus|hence|therefore),?\ {_RESTATES}(?={_VALUE})\ (?P<value>\S+)\s*$",
    re.VERBOSE | re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    r"""
    [\s.,;*$()\\。，]*
    (?: (?:or|oder|ou|или)\b (?!,?\ (?:in\ |equivalently|more\ |simply|rather|as\ )) (?:\ (?:maybe|perhaps|possibly))?
      | 或者? | 也?可能是
      | (?: alternatively,?\ (?=(?-i:[A-Z(]))
          | (?:maybe|perhaps|possibly)\ (?:it['’]s\ |it\ is\ |(?=(?-i:(?!I\b)[A-Z(]))) )
      | (?:(?:but|although|though|however|alternatively),?\ )?
        (?:it|the\ answer)\ (?:could|might|may)\ (?:also\ )?be\b )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def find_retraction(after: str, value: str = "", question: str = "") -> int | None:
    """Where the text goes on, if `after` takes back the value that it follows."""
    after = after[:REACH]
    if not _LETTER.search(after):
        return None
    for cue in _RETRACTION.finditer(after):
        if _takes_back(cue, value, question) and not _CONFIRMS.match(after, cue.end()):
            return cue.end()
    conclusion = _CONCLUSION.search(after, max(0, len(after) - 100))
    if (
        conclusion
        and _bare(conclusion["value"]) != _bare(value)
        and _RETHINKS.search(after, 0, conclusion.start())
    ):
        return conclusion.start()
    return None


def _takes_back(cue: re.Match[str], value: str, question: str) -> bool:
    between, pause = cue.string[: cue.start()], cue["pause"] or ""
    is_next = bool(_NOTHING_BETWEEN.fullmatch(between))
    hesitates = bool(_PAUSES.search(pause))
    # After a question, "no" replies to it. And "no other value fits" is no "no".
    says_no = bool(pause and _SAYS_NO.search(cue.string, cue.start("pause"), cue.end("pause") + 8))
    says_no = says_no and (is_next or not between.rstrip().endswith(("?", "？")))
    if says_no and (hesitates or (is_next and not pause.rstrip().endswith(","))):
        return True
    if cue["admission"]:
        return not _ABOUT_THE_PAST.match(cue.string, cue.end())
    if cue["restated"]:
        if value and _bare(restatement(cue.string[cue.end() :])) == _bare(value):
            return False
        return hesitates or says_no or bool(_CORRECTS.match(cue["restated"]))
    if cue["verdict"] and (hesitates or "answer" in cue["verdict"].lower()):
        return True
    if cue["verdict"]:  # "that is wrong" may be said of something else
        is_about_the_value = is_next or _NEW_VALUE.match(cue.string, cue.end())
    else:
        is_about_the_value = bool(value) and _bare(cue["denied"] or cue["rejected"] or "") == _bare(value)
    return bool(is_about_the_value) and not asks_what_is_wrong(question)


def rejects(after: str) -> bool:
    """Whether the next words reject a block of code. Prose about code restates much, so no less will do."""
    cue = _RETRACTION.match(after.lstrip(), 0, 200)
    if not cue or _CONFIRMS.match(cue.string, cue.end()):
        return False
    return bool(
        cue["verdict"] or (cue["admission"] and cue["admission"].lower() != "correction")
    ) and _takes_back(cue, "", "")


def restatement(text: str) -> str:
    """The `B` of "it is B", in the text that follows a retraction. Otherwise that whole text."""
    *_, last = None, *_RESTATEMENT.finditer(text[:REACH])
    if last:
        return first_sentence(text[last.end() : last.end() + REACH])
    return text.strip(" \n.,:;!—–，。")


def alternative(after: str) -> str:
    """The `Rome` of "Paris. Or Rome", or nothing."""
    offer = _ALTERNATIVE.match(after)
    return first_sentence(after[offer.end() : offer.end() + 200]).strip() if offer else ""


def _bare(value: str) -> str:
    return value.strip(" .!*$()")
