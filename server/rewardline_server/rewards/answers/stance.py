"""Whether the sentence around a value asserts it.

Only words that bear on the value itself count: "it cannot be 63" denies 63, and "those who cannot swim number
63" does not.
"""

import re
import string
from typing import Literal

Stance = Literal["asserted", "negated", "doubted", "supposed"]

_MARKUP = re.compile(r"\\(?:boxed|text\w*|math\w*|displaystyle|[ ,;()\[\]])|[$*{}\"“”`()（）\[\]]")
_WORD_OR_QUESTION = re.compile(r"[^\W\d]|[?？]")
_EARLIER_SENTENCES = re.compile(r"(?s).*(?:[.!?]\s|[。！？\n])")
_IS = r"(?:\ (?:is|are|was|were|be|equals|would\ be|should\ be|must\ be)|'s|\ ?=):?"
_IT = r"(?:it|that|this|the\ (?:final\ |correct\ |right\ )?(?:answer|result))"
_CLAIM = rf"(?:\ that)?(?:(?:\ [\w'-]+){{1,12}}?{_IS})?"
_NOUN = r"(?:\ (?:option|choice|letter|exactly|just|simply|[a-z]\ ?=))?"
_REJECT = "eliminate|reject|exclude|discard"
_CUES = frozenset(
    """not cannot never no wrong incorrect false mistake impossible refuse rather instead neither nor anything
    error naive wrongly mistakenly incorrectly than different enough nothing
    something out eliminate reject exclude discard except far nowhere unlike ne neq t nicht pas non niet bukan
    unable hard unclear unsure uncertain wonder knows doubt doubtful unlikely maybe perhaps possibly might may could
    vielleicht quizas tal talvez forse
    if whether suppose assume assuming think say guess expect thought tempting format write put""".split()
)
"""Each of the next three patterns needs one of these words (`t` is from "n't") or another script. Most
sentences have none."""
_ONLY_WORDS = str.maketrans(dict.fromkeys(string.punctuation + string.digits, " "))
_NEGATED = re.compile(
    rf"""
    (?: (?: \b(?:not|cannot|never) | n't ) (?:\ (?:possibly|really|actually|even))?
        (?: (?: \ (?:be|have\ been) )? (?: \ equal(?:\ to)? )?
          | \ (?:get|give|pick|choose|select|answer|go\ with|going\ with|have|come\ to|make)
          | \ (?:think|believe|say|saying|claim|claiming|conclude|true|the\ case) {_CLAIM} )
      | \b (?: no\ way | (?:wrong|incorrect|false|a\ mistake)\ to\ (?:say|think|claim|conclude|answer)
             | is\ false\ that | impossible(?=\ that) | refuse\ to\ (?:say|claim|answer) ) {_CLAIM}
      | \b impossible\ for(?:\ \w+){{1,3}}\ to\ be | \\neq? | ≠
      | \b (?: rather\ than | instead\ of | neither | nor | rule[sd]?\ out | {_REJECT} | unlike | nowhere\ near
             | (?:^|is\ )(?:(?:any|some|every)thing\ (?:but|except|other\ than)|far\ from) )
      | ^ not\ the\ answer:
      | \b (?: (?:wrong|incorrect|naive|tempting)\ answer (?:{_IS}|:) | by\ no\ means | no\ longer
             | (?:mistake|error){_IS}\ to\ \w+ | (?:wrongly|mistakenly|incorrectly)\ (?:answer|say|get|got|\w+ed) )
      | (?: ^ | \b(?:answer|result){_IS}\  ) (?: (?:less|more|[a-z]+er)\ than | different\ from )
      | \b (?: nicht | pas(?:\ être)? | no\ (?:es|puede\ ser) | não\ (?:é|pode\ ser) | non\ (?:è|può\ essere)
             | niet | не(?:\ может\ быть|\ равно|\ равен)? | bukan )
      | 不(?:可能|会|能|应该?)?(?:是|为|等于|选)(?:选项)? | 并非 | 而非 | 排除(?:选项)?
    ) {_NOUN} (?: (?:\ \S+,)* \ \S+ \ n?or )? $
    """,
    re.VERBOSE,
)
_DOUBTED = re.compile(
    rf"""
    (?: (?: \b(?:not|cannot|unable\ to|hard\ to|impossible\ to|no) | n't ) \ (?:\w+\ )?
        (?: (?:know|tell|say|determine|decide|idea|clear)\ (?:for\ sure\ )?(?:whether|if)
          | (?:sure|certain|clear|convinced|confident|confirm|verify|prove|guarantee)(?:\ (?:whether|if))? ) {_CLAIM}
      | \b (?:unclear|unsure|uncertain|wonder|who\ knows)\ (?:whether|if|that) {_CLAIM}
      | \b (?: i\ (?:\w+\ )?doubt | (?:doubtful|unlikely)(?=\ that|\ it|\ the) ) {_CLAIM}
      | \b (?: not\ enough\ \w+\ to\ (?:say|tell|conclude) | nothing\ (?:shows|proves|suggests) ) {_CLAIM}
      | \b (?:unlikely\ to\ be)
      | \b (?:maybe|perhaps|possibly) ,? (?:\ {_IT}{_IS})?
      | \b {_IT}\ (?:might|may|could)\ (?:also\ |well\ |or\ may\ not\ |or\ might\ not\ )?be
      | \b (?: vielleicht(?:\ ist\ es)? | peut-être | quizás? | tal\ vez | talvez | forse | возможно,? )
      | (?:可能|也许|或许)[是为] | (?:不确定|不知道|无法确定).{{0,6}}是否?[是为]?
    ) {_NOUN} $
    """,
    re.VERBOSE,
)
_SUPPOSED = re.compile(
    rf"""
    (?: (?: (?: ^ | [,;]\ | \b(?:but|check|see|test)\ ) (?:if|suppose|assume|assuming) (?:\ that)? | \bwhether )
        \ {_IT}{_IS}
      | \b (?: (?:one|you|some|many)\ (?:people\ |students\ )?
               (?: (?:(?:might|may|would|could)\ )?(?:think|say|guess) | (?:might|may)\ expect )
             | i\ (?:first\ |initially\ )?thought | tempting\ to\ (?:think|say|answer) ) {_CLAIM}
      | \b (?:format|write|put)\b .* \b(?:like|e\.g\.|such\ as|for\ example) [,:]?
    ) {_NOUN} $
    """,
    re.VERBOSE,
)
_NOT_THE_ANSWER = re.compile(
    r" ?(?:(?:is not|isn't|cannot be|can't be) (?:it\b|(?:the|my) (?:final |correct |right )?answer)"
    r"|is an? (?:tempting|naive|common wrong|wrong) (?:answer|guess|choice)"
    r"|ではありません|ではない|[이가] 아[니닙]|不是(?:正确)?答案)"
)
IS_WRONG = r"""
    (?: (?: ['’]s | \ (?:is|was|seems|looks|(?:would|must|can)\ be|(?:turn(?:s|ed)\ out|prove[sd])(?:\ to\ be)?) )
        \ (?:\w+ly\ |also\ )?
        (?: wrong | incorrect | ruled\ out | (?:a|my)\ (?:mistake|typo|miscalculation) | an\ error
          | not\ (?:quite\ )?(?:right|correct|the\ answer)\b
          | (?: off | false | invalid | impossible | absurd | excluded | eliminated
              | a\ (?:contradiction|trap|distractor) | not\ (?:it|true|possible) )
            (?= \ ?(?:[.!,;:)]|$|(?:by|because|since|as|given|here|at\ all)\b) ) )
      | \ (?:isn['’]t|wasn['’]t|cannot\ be|can['’]t\ be|(?:does\ not|doesn['’]t)\ (?:seem|look))
        \ (?:quite\ )?(?:right|correct)
      | \ (?: (?:does\ not|doesn['’]t)\ (?:work|add\ up|make\ sense) | makes\ no\ sense | fails | can(?:not|['’]t)\ be )
        (?= \ ?(?:[.!,;:]|$|because|since) ) )
    (?! [\ -]angle | \ tri )
"""
"""What is said of a value, or of "that", to call it wrong."""
_CALLED_WRONG = re.compile(
    rf"""{IS_WRONG} | \ (?:is|was|would\ be)\ (?:\w+\ )?too\ \w+ | \ (?:does\ not|doesn't)\ work
    | \ (?: ist\ falsch | es\ incorrect | est\ (?:faux|incorrect) | (?:选?项)?是?(?:错|不对|不正确) )""",
    re.VERBOSE,
)
_MARKED_WRONG = re.compile(r"(?i)[$* ]*\((?:wrong|incorrect)\)")
_ASKED = re.compile(r" ?[?？](?! ?(?:yes|indeed|是的))")
_ASKS_WHAT_IS_WRONG = re.compile(
    r"(?i)\b(?:which|identify|select)\b[^.?]{0,100}\b(?:not|incorrect\w*|false|wrong|cannot|impossible)\b"
    r"|\b(?:all|each|following)\b[^.?]{0,200}\bexcept(?:\W*(?:\n|$)|:| for\W*(?:\n|$)| \(?a[.)])"
    r"|(?-i:EXCEPT)|不正确|错误"
    r"|\b(?:which|what|identify|select|find)\b[^.?]{0,100}\b(?:invalid|excluded|eliminated|fails)\b"
)
_ASKS_WHAT_CANNOT_BE = re.compile(
    r"(?i)\b(?:which|what|find)\b[^.?]{0,100}\b(?:(?:can ?not|can't|could not|could|can never) be|not possible"
    r"|impossible|is not(?= an? ))|不可能"
)
_VERB_OF_A_STORY = re.compile(rf"(?:(?P<negative>not|n't) \w{{3,}}|\b(?:{_REJECT}|\w+ly \w+ed))$")
_PLURAL_NOUN = re.compile(r" ?(?!was\b)[a-z]{2,}s\b")


def stance(before: str, after: str, question: str = "") -> Stance:
    """How a value is offered, given the text on either side of it."""
    if _WORD_OR_QUESTION.search(after, 0, 60):
        following = _plain(after[:60].partition("\n")[0])
        if _NOT_THE_ANSWER.match(following):
            return "negated"
        is_called_wrong = _CALLED_WRONG.match(f" {following}") or _MARKED_WRONG.match(after)
        if is_called_wrong and not asks_what_is_wrong(question):
            return "negated"
        if _ASKED.match(following):
            return "negated" if re.match(r" ?[?？] ?(?:no\b|不)", following) else "doubted"
    before = before[-120:].rstrip(" \n$*\\[(")
    earlier = _EARLIER_SENTENCES.match(before)
    lead = before[earlier.end() :] if earlier else before
    if lead.isascii() and _CUES.isdisjoint(lead.lower().translate(_ONLY_WORDS).split()):
        return "asserted"
    lead = _plain(lead)
    found: Stance
    if _DOUBTED.search(lead):
        found = "doubted"
    elif _NEGATED.search(lead):
        found = "negated"
    else:
        return "supposed" if _SUPPOSED.search(lead) else "asserted"
    if found == "negated" and _tells_the_story(lead, after, question):
        return "asserted"
    # To "Which cannot be the sum?", "it cannot be 63" is the answer.
    is_the_point = "answer" not in lead and re.search(r"(?: be|is not|不可能.)$", lead)
    return "asserted" if is_the_point and _ASKS_WHAT_CANNOT_BE.search(question[-2000:]) else found


def asks_what_is_wrong(question: str) -> bool:
    """To such a question, "C is incorrect" picks C."""
    return bool(_ASKS_WHAT_IS_WRONG.search(question[-2000:]))


def _tells_the_story(lead: str, after: str, question: str) -> bool:
    """Whether the value counts what is rejected, or what the question says is not done: "did not pick 63"."""
    verb = _VERB_OF_A_STORY.search(lead)
    if verb and verb["negative"]:
        return bool(re.search(rf"(?i)how m[^.?]*(?:not|n['’]t) {lead.split()[-1]}", question[-2000:]))
    return bool(verb and (verb[0] in question[-2000:] or _PLURAL_NOUN.match(_plain(after[:60]))))


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub(" ", text).split()).lower().replace("’", "'")
