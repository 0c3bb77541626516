"""The general phrases of each language, any of which the user's file may replace, make up a wording."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import Formatter

from agentx.artifacts.bundle.replies import ANY_LANGUAGE, Texts
from agentx.artifacts.records import Json
from agentx.runtime.replies.language import LANGUAGES

_log = logging.getLogger("agentx")
QUESTION_MARKS = ("?", "？", "؟")

# Each phrase is given in English, German and Chinese.
_PHRASES = {
    "thanks": ("You are welcome.", "Gern geschehen.", "不客气。"),
    "greeting": ("Hello! What can I do for you?", "Hallo! Was kann ich tun?", "你好！需要我做什么？"),
    "declined": ("All right.", "In Ordnung.", "好的。"),
    "ready": ("What can I do for you?", "Was kann ich tun?", "需要我做什么？"),
    "no_tool": (
        "Sorry, I have no tool for that.",
        "Dafür habe ich leider kein Werkzeug.",
        "抱歉，我没有能做这件事的工具。",
    ),
    "did_nothing": ("I did nothing.", "Ich habe nichts getan.", "我什么也没有做。"),
    "unsure": (
        "I am not sure what you want. Could you say it another way?",
        "Ich bin nicht sicher, was gemeint ist. Geht es mit anderen Worten?",
        "我不确定你的意思。可以换个说法吗？",
    ),
    "best_guess": ("Shall I {calls}?", "Soll ich das ausführen: {calls}?", "要执行{calls}吗？"),
    "planned": ("I would {calls}.", "Ich würde das ausführen: {calls}.", "我会执行{calls}。"),
    "failed": ("{report}", "{report}", "{report}"),
    "done": ("Done: {call}.", "Erledigt: {call}.", "已完成：{call}。"),
    "found": ("{call}: {result}", "{call}: {result}", "{call}：{result}"),
    "nothing_found": ("{call}: nothing was found.", "{call}: nichts gefunden.", "{call}：没有找到结果。"),
    "cut": ("There is more, which I left out.", "Den Rest habe ich weggelassen.", "其余内容已省略。"),
    "question": ("What should {wanted} be?", "Was soll ich für {wanted} nehmen?", "请问{wanted}是什么？"),
    "unclear": ('I did not understand "{said}".', "Ich habe „{said}“ nicht verstanden.", "我没有听懂“{said}”。"),
    "impossible": ('I cannot use "{said}".', "„{said}“ geht leider nicht.", "无法使用“{said}”。"),
    "unlisted": ("I do not know the {key} {said}.", "{key} {said} kenne ich nicht.", "我不认识{key} {said}。"),
    "unmentioned": (
        "I cannot tell which {key} you mean. Is it {said}?",
        "Ich weiß nicht, was für {key} gemeint ist. Ist es {said}?",
        "我不确定你指哪个{key}。是{said}吗？",
    ),
    "suggestion": ("Did you mean {values}?", "Ist {values} gemeint?", "你是指{values}吗？"),
    "which": ("Which one do you mean?", "Was ist gemeint?", "你指的是哪一个？"),
    "allowed": ("It can be {values}.", "Möglich ist {values}.", "可以是{values}。"),
    "between": ("from {minimum} to {maximum}", "von {minimum} bis {maximum}", "{minimum}到{maximum}"),
    "at_least": ("at least {minimum}", "mindestens {minimum}", "至少{minimum}"),
    "at_most": ("at most {maximum}", "höchstens {maximum}", "最多{maximum}"),
    "and": ("{first} and {last}", "{first} und {last}", "{first}和{last}"),
    "or": ("{first} or {last}", "{first} oder {last}", "{first}或{last}"),
    "then": ("{first}, then {last}", "{first}, dann {last}", "{first}，然后{last}"),
    "part": ("the {part} of {source}", "{part} von {source}", "{source}的{part}"),
    "item": ("number {number} of {source}", "Nummer {number} von {source}", "{source}的第{number}项"),
    "another": ("another", "etwas anderes", "其他"),
    "yes": ("yes", "ja", "是"),
    "no": ("no", "nein", "否"),
}
PHRASES = {name: dict(zip(LANGUAGES, texts, strict=True)) for name, texts in _PHRASES.items()}


def variables_of(phrase: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(PHRASES[phrase]["en"]) if name}


@dataclass(frozen=True)
class Wording:
    """A wording gives the phrases of one language, and renders the user's templates for it."""

    language: str
    own: Mapping[str, Texts] = field(default_factory=dict)  # the user's phrases

    def phrase(self, name: str, **values: str) -> str:
        own = render(self.source(self.own.get(name)), values)
        return own or PHRASES[name][self.language].format(**values)

    def has_own(self, name: str) -> bool:
        return bool(self.source(self.own.get(name)))

    def source(self, texts: Texts | None) -> str:
        """Returns the template for this language, or "" if there is none."""
        return (texts.get(self.language) or texts.get(ANY_LANGUAGE, "")) if texts else ""

    def series(self, items: Sequence[str], link: str) -> str:
        """Lists some items. `link` is the phrase that joins the last one."""
        if len(items) < 2:
            return "".join(items)
        return self.phrase(link, first=("、" if self.language == "zh" else ", ").join(items[:-1]), last=items[-1])

    def sentence(self, text: str) -> str:
        """Ends a text with a full stop, unless it has ended."""
        return (
            text if text.rstrip('"”“').endswith(tuple(".!?。！？")) else text + ("。" if self.language == "zh" else ".")
        )

    def question(self, text: str) -> str:
        """Ends a text with a question mark, by which clients and the planner know that an answer is due."""
        return text if text.endswith(QUESTION_MARKS) else text.rstrip(".。") + ("？" if self.language == "zh" else "?")

    def paragraph(self, sentences: Iterable[str]) -> str:
        return ("" if self.language == "zh" else " ").join(filter(None, sentences))


def render(source: str, values: Mapping[str, Json]) -> str:
    """Returns a template's text, or "" if there is no template or it does not fit the values."""
    if not source:
        return ""
    from agentx.runtime.replies.templates import TemplateError, compiled

    try:
        return compiled(source).render(values)
    except TemplateError as error:
        _log.warning('the template "%s" gives way to the default, since %s', source[:60], error)
        return ""


def uses(source: str, variable: str) -> bool:
    from agentx.runtime.replies.templates import TemplateError, compiled

    try:
        return variable in compiled(source).variables
    except TemplateError:
        return False
