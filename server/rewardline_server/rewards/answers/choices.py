"""Reads which of a question's options a final answer picks."""

import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from rewardline_server.rewards.answers.finder import (
    Answer,
    Statement,
    find_answer,
    is_withdrawn,
    later_statements,
)
from rewardline_server.rewards.answers.marks import LABELS
from rewardline_server.rewards.answers.retractions import alternative, restatement
from rewardline_server.rewards.answers.sentences import first_sentence
from rewardline_server.rewards.answers.stance import stance

Letters = frozenset[str]
NOTHING: Letters = frozenset()
MAX_STATEMENT = 5000

_PUNCTUATION = str.maketrans({"、": ", ", "،": ", ", "。": ". ", "।": ". ", "【": "(", "】": ")"})
_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[ ,;()\[\]]|[*${}\"“”`]|(?<!\w)'|'(?!\w)")
_BETWEEN_LETTERS = r"(?<![a-zA-Z])([A-Z]\)?) ?(?:{}) ?(?=\(?[A-Z](?![a-zA-Z]))"
_AND = re.compile(_BETWEEN_LETTERS.format("und|et|y|e|en|dan|и|&|和|与|與|及|と|와|과"))
_OR = re.compile(_BETWEEN_LETTERS.format("oder|ou|o|of|atau|или|/|或者?|または|か|또는"))
_LETTERS = re.compile(
    r"(?:(?i:options |choices |both )|\[)?\(?[A-Z]\)?(?:(?:[,;] ?| and |, and | )?\(?[A-Z]\)?){0,25}\]?"
)
_LEADING = re.compile(
    r"""
    (?: (?:(?:most\ )?\w+ly|therefore|thus|indeed)\  )? (?i: option\  | choice\  | letter\  | 选项 )?
    (?: [(\[] ([A-Za-z]) [)\]]
      | ([a-z]) (?: \) | [.:,](?=\ ) | $ )
      | ([A-Z]) (?: [).:,;!] | $ | (?=[\u3040-\ud7af])                  # CJK needs no space after a letter
                  | \ (?= [-–—(\u3040-\ud7af] | (?:because|since|as|is|or|and)\b ) ) )
    """,
    re.VERBOSE,
)
_MENTION = re.compile(
    r"""
      \( ([A-Z]) \) | (?<![\w.(]) ([A-Z]) [):] | ^ ([A-Z]) \.[ ]
    | \b (?i: option | choice | or | and | maybe | perhaps | possibly | probably | otherwise
            | pick | choose | select | take | go(?:ing)?\ with | say ) \ ([A-HJ-Z]) (?![\w'’-])
    | (?<![\w'’-]) ([A-Z]) (?= (?: ,\ [A-Z] )* ,? \ \(? (?:or|and|otherwise) \ (?:[a-z]+\ )? \(?[A-Z]\b
                              | ,\ but\ [a-z\ ]{1,20}\ be\  )
    | \b (?i: is | be | it['’]s | not | but | so ) \ ([A-Z]) (?= [.,;!] | $ | \ (?:but|because|since)\b )
    | (?<![\w'’-]) ([A-Z]) (?= \ is\ (?:also\ )?(?:correct|right|the\ (?:\w+\ )?(?:answer|choice|option)) | 选?项 )
    | (?<=[\u3040-\ud7af]) ([A-Z]) (?![a-zA-Z])
    """,
    re.MULTILINE | re.VERBOSE,
)
_DOUBTS = re.compile(
    r"(?i)n['’]t\b|\b(?:not|cannot|unable|unsure|uncertain|unclear|whether|sorry|refuse|decline|impossible"
    r"|insufficient|wrong|incorrect|rule out|ruled out|eliminat\w+|for example|such as)\b|\?"
)
_REFUSES = re.compile(
    r"(?i)\bI(?: can(?:not|['’]t)| won['’]t| will not| do(?: not|n['’]t) know|(?: am|['’]m) unable)"
)
_CONCLUDES = re.compile(
    r"(?i)\b(?:pick|choose|select|take|go with|going with|so|thus|hence|therefore|but)\b|所以|因此|故|综上"
)
_COMMITS = re.compile(
    r"(?i)\b(?:say|think|believe|answer|correct|right|best|closest|match\w*|correspond\w*)\b"
    r"|\b(?:is|be|it['’]s):? (?:option|choice|\(?(?-i:[A-Z])\b)|(?<!不)正确|(?<!不)[是选][A-Z(]"
)
_AROUND_AN_OPTION = re.compile(r"^[\s.:,)]*(?:[-–—] |(?:which|that) is |i\.e\.,? |namely )?|[\s,(-]+$")
_SECOND_THOUGHT = re.compile(
    r"(?i)(?:^|[.!\n])\W{0,5}(?:(?:actually|wait|oops|sorry|no|on second thoughts?|on reflection)[,.!:]? ){1,3}"
    r"(?P<option>[^.,\n]{1,100}?) is (?:actually )?(?:the |(?=correct|right))(?P<claim>[\w ]{1,100})\W*$"
)
_REVIEWS_AN_OPTION = re.compile(r"[^\w\n]*\n\W*[A-Z][.)]\** \S+ \S")
"""A line below the answer such as "A. Mars is too small"."""
_EXPLAINS = re.compile(r",? (?:because|since|as|while|whereas|unlike)\b|,? ?因为|, (?:the|an?|which) ")


@dataclass(frozen=True)
class ChoiceReader:
    options: dict[str, str]
    """Each letter's text, as far as it is known."""
    question: str = ""

    def of_answer(self, answer: Answer) -> tuple[str, Letters]:
        """The words in which the answer chooses, and the letters that they pick. A hedge picks none."""
        if answer.form is None:
            text = restatement(answer.unmarked) if answer.revised else answer.unmarked.strip()
            return text, self.of_text(text, is_marked=False) or self._of_first_line(text)
        statements = [*answer.statements, *self._stated_beside_box(answer.statements)]
        picks = {statement.text: self._of_statement(statement) for statement in statements}
        # A box may hold a formula, with the choice stated beside it.
        formulas = {
            each.text for each in statements if each.form == "boxed" and not _is_about_letters(each.text)
        }
        picks = {text: letters for text, letters in picks.items() if letters or text not in formulas} or picks
        letters = set(picks.values())
        return " or ".join(picks), letters.pop() if len(letters) == 1 else NOTHING

    def of_quotation(self, statement: Statement) -> Letters:
        """The letter of "B. No", where that is B's own text and so no retraction."""
        leading = _LEADING.match(text := _plain(statement.text)) or re.match(r"([A-Z]) ", text)
        letter = "".join(leading.groups("")).upper() if leading else ""
        is_quoted = leading and letter and self._option_named(text[leading.end() :]) == letter
        return self._of_statement(statement._replace(text=letter)) if is_quoted else NOTHING

    def of_text(self, text: str, is_marked: bool = True) -> Letters:
        """`is_marked` says that a box or a label makes the text an answer."""
        if not 0 < len(text) < MAX_STATEMENT:
            return NOTHING
        text = _plain(text)
        if bracketed := re.fullmatch(r"[(\[]([A-Z][.:] .*)[)\]]", text):
            text = bracketed[1]
        if len(text) == 1 and text.upper() in self.options:
            return frozenset(text.upper())
        if letter := self._option_named(text):
            return frozenset(letter)
        if len(text) == 1 and text in string.ascii_letters:
            return frozenset(text.upper())
        if (
            _LETTERS.fullmatch(text)
            and (letters := frozenset(re.findall("[A-Z](?![a-z])", text))) <= self._alphabet
        ):
            return letters
        if not is_marked and _REFUSES.search(text):
            return NOTHING
        if text[1:2] == " " and self._option_named(text[2:]) == text[0]:
            return frozenset(text[0])
        leading = _LEADING.match(text)
        picked = self._of_leading_letter(leading, is_marked) if leading else NOTHING
        return picked if picked or (leading and is_marked) else self._of_prose(text, is_marked)

    @property
    def _alphabet(self) -> Letters:
        return frozenset(string.ascii_uppercase[: max(10, len(self.options))])

    def _stated_beside_box(self, statements: tuple[Statement, ...]) -> Iterator[Statement]:
        if not statements or (box := statements[-1]).form in LABELS:
            return
        own_line = "" if self.of_text(box.text) else box.before.rpartition("\n")[2]
        earlier = find_answer(own_line, LABELS, self.question).statements
        stated = [*earlier, *later_statements(box, LABELS, self.question)]
        yield from (each for each in stated if self.of_text(each.text))

    def _of_first_line(self, text: str) -> Letters:
        """A choice that has the first line to itself, with the reasons below it."""
        line, _, rest = text.partition("\n")
        leading = _LEADING.match(_plain(line))
        if (
            not leading
            or re.search(r"(?m)^\W*[A-Z][).:]", rest)
            or is_withdrawn(text, 0, len(line), self.question)
        ):
            return NOTHING
        option = leading.string[leading.end() :]
        if option and not self._option_named(option):
            return NOTHING
        return self._of_statement(Statement(line, "answer_line", "", f"\n{rest}"))

    def _of_statement(self, statement: Statement) -> Letters:
        picked = self.of_text(statement.text)
        if second_thought := self._of_second_thought(statement.after):
            return second_thought
        after = statement.after.lstrip(" \n.:,-*$\\)")
        sentence = first_sentence(after)
        following = _plain(sentence)
        following = following if "(" in following else following.removesuffix(")")
        rivals = [alternative(statement.after)]
        is_reviewed = (
            _REVIEWS_AN_OPTION.match(statement.after) or stance("", after[len(sentence) :]) == "negated"
        )
        if (self._option_named(following) or _LETTERS.fullmatch(following)) and not is_reviewed:
            rivals.append(following)
        if statement.form not in LABELS and (before := re.search(r"(\S+),? or [\s$\\(]*$", statement.before)):
            rivals.append(before[1])
        return picked if all(self.of_text(rival) <= picked for rival in rivals) else NOTHING

    def _of_second_thought(self, after: str) -> Letters:
        """The option of "Actually, Mars is the largest", where "largest" is what the question asks for."""
        thought = _SECOND_THOUGHT.search(after)
        if not thought or len(words := _plain(thought["option"])) > 100:
            return NOTHING
        asked = {
            *re.findall(r"\w+", self.question.lower()),
            "correct",
            "right",
            "best",
            "answer",
            "one",
            "choice",
        }
        letter = self._option_named(words) or words.removeprefix("option ").strip("()")
        is_picked = letter in self._alphabet and asked.issuperset(thought["claim"].lower().split())
        return frozenset(letter) if is_picked else NOTHING

    def _of_leading_letter(self, leading: re.Match[str], is_marked: bool) -> Letters:
        letter, text = "".join(leading.groups("")).upper(), leading.string
        rest = text[leading.end() :].strip()
        if self._option_named(rest) == letter:
            return frozenset(letter)  # the option's own text may name others: "both A and B"
        if self._names_another(rest, letter) or is_withdrawn(text, 0, leading.end(), self.question):
            return NOTHING
        if leading[0].endswith((";", ".")) and re.fullmatch(
            r"[^.]* are (?:all |both )?(?:wrong|incorrect)", rest
        ):
            rest = ""
        if is_marked:  # its reasons may well speak of the other options
            rest = (
                ""
                if leading[0].endswith(".") and not _LEADING.match(rest)
                else _EXPLAINS.split(f" {rest}")[0]
            )
        others = {each for each, _ in self._mentions(rest)} | set(re.findall(r"^ ?([A-Z])(?:[,./]|$)", rest))
        return frozenset(letter) if others <= {letter} else NOTHING

    def _of_prose(self, text: str, is_marked: bool) -> Letters:
        """The one letter that the last sentence about letters chooses. "I cannot tell if (A) holds" does not."""
        mentions = list(self._mentions(text))
        if not mentions:
            return NOTHING
        letter, last = mentions[-1]
        start = max(
            (end.end() for end in re.finditer(r"(?<![A-Z])[.!?]\s|\n", text[: last.start()])), default=0
        )
        head, tail = text[start : last.start()], first_sentence(text[last.end() :])
        clause_start = re.split(r"\bbut\b|, so\b", head + last[0])[-1]
        clause_end = re.split(r", not\b", _EXPLAINS.split(tail)[0])[0]
        # The option's own words are left out: "(E) Not enough is known" is no doubt.
        claim = (clause_start + clause_end).replace(_plain(self.options.get(letter, "")), "")
        concludes = bool(_CONCLUDES.search(head + last[0]))
        rivals = {each for each, mention in mentions if mention.start() >= start or not concludes}
        if (
            rivals != {letter}
            or _DOUBTS.search(claim)
            or is_withdrawn(text, last.start(last.lastindex or 0), last.end(), self.question)
            or self._names_another(tail, letter)
            or self._names_another(head, letter)
        ):
            return NOTHING
        commits = is_marked or concludes or _COMMITS.search(claim) or _LEADING.match(claim.strip())
        return frozenset(letter) if commits else NOTHING

    def _mentions(self, text: str) -> Iterator[tuple[str, re.Match[str]]]:
        """The letters that the text speaks of, except those that it rules out."""
        for mention in _MENTION.finditer(text):
            start, end = mention.span(mention.lastindex or 0)
            before, after = text[max(0, start - 120) : start], text[end : end + 60]
            if text[start] in self._alphabet and stance(before, after, self.question) != "negated":
                yield text[start], mention

    def _option_named(self, text: str) -> str:
        wanted = _words(text)
        named = [letter for letter, option in self.options.items() if wanted and _words(option) == wanted]
        # `Co` and `CO` may both be options.
        exact = [letter for letter in named if _plain(self.options[letter]) == _plain(text)]
        return next(iter(exact or named), "")

    def _names_another(self, text: str, letter: str) -> bool:
        """Whether the words beside a letter are another option's: "C. Mars", where Mars is A."""
        sentence = first_sentence(_AROUND_AN_OPTION.sub("", text))
        own = _words(self.options.get(letter, ""))
        if own and _words(sentence).startswith(own) and not self._option_named(sentence):
            return False
        for words in (sentence, _EXPLAINS.split(sentence)[0]):
            if self._option_named(words) and _words(words) != own:
                return True
        return False


def _is_about_letters(text: str) -> bool:
    return bool(_LETTERS.fullmatch(_plain(text).replace(" or ", " ")) or _LEADING.match(_plain(text)))


def _words(text: str) -> str:
    text = _plain(text).casefold()
    return text[1:-1] if re.fullmatch(r"\([^()]*\)", text) else text


def _plain(text: str) -> str:
    """The text without markup, and with other languages' punctuation, "and" and "or" as in English."""
    text = _MARKUP.sub(" ", unicodedata.normalize("NFKC", text).translate(_PUNCTUATION))
    text = _OR.sub(r"\1 or ", _AND.sub(r"\1 and ", re.sub(" +", " ", text)))
    return re.sub(r"(?<=\() | (?=[.,:)])", "", text).strip().removesuffix(".").strip()
