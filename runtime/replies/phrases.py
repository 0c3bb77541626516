"""These are the few phrases that the agent understands without the model, such as a yes, a no and a thank-you."""

import re
from dataclasses import dataclass

WORD = re.compile(r"\w+(?:['\u2019]\w+)*")
HAN = re.compile(r"[\u4e00-\u9fff]")
_CLAUSE_END = re.compile(r"[,.;:!\u2013\u2014\u3002\uff01\uff0c\uff1b]| - ")
_MAX_SHORT = 8  # words of such a phrase. Each Chinese character counts as a word


@dataclass(frozen=True, kw_only=True)
class Phrases:
    """Each field is a pattern of one language, in lower case and without punctuation."""

    yes: str
    no: str
    stop: str
    polite: str  # words that may stand beside any of the others
    withdrawal: str  # which takes a request back
    thanks: str
    greeting: str
    hesitation: str = "(?!)"  # which puts an answer off

    def is_yes(self, text: str) -> bool:
        return _is(self.yes, text, self.polite) and not {"?", "\uff1f"} & set(text)

    def is_no(self, text: str) -> bool:
        return _is(self.no, text, self.polite)

    def is_withdrawal(self, text: str) -> bool:
        return _is(self.withdrawal, text, f"{self.no}|{self.yes}|{self.polite}")

    def is_thanks(self, text: str) -> bool:
        return _is(self.thanks, text, f"{self.yes}|{self.polite}")

    def is_greeting(self, text: str) -> bool:
        return _is(self.greeting, text, self.polite)

    def is_stop(self, text: str) -> bool:
        return _is(self.stop, text, f"{self.no}|{self.yes}|{self.polite}")

    def ends_in_stop(self, text: str) -> bool:
        return any(self.is_stop(" ".join(units(text)[-count:])) for count in (1, 2, 3))


PHRASES = {
    "en": Phrases(
        yes="yes|yeah|yep|yup|sure|ok|okay|go ahead|do it|do that|please do|correct|exactly|that's right|that is right",
        no="no|nope|nah|don't|do not|don't do it|don't do that|not now|wrong|that's wrong",
        stop="stop|stop it|stop that|stop talking|cancel|cancel that|quiet|be quiet|never mind|nevermind|wait|hold on",
        polite="please|thanks|thank you|oh|hey|ah|well|actually|just|sorry",
        withdrawal="never mind|nevermind|forget it|forget that|forget about it|cancel|leave it|skip it|don't bother",
        thanks="(?:(?:great|perfect|nice|cool|good|many) )?(?:thanks|thank you|thx|cheers)"
        "(?: a lot| so much| very much| again)?(?: that's all| bye)?",
        greeting="(?:hi|hello|hey)(?: there)?|good morning|good afternoon|good evening",
        hesitation="(?:hang on|hold on|wait)(?: (?:a|one) (?:minute|second|sec))?|(?:a|one) moment"
        "|(?:i )?(?:don't|do not) know|dunno|no idea|(?:i'm )?not sure|let me (?:think|see|check)"
        "|what|pardon|hm+|uh|um",
    ),
    "de": Phrases(
        yes="ja|okay|ok|mach das|genau|richtig|gern|gerne|klar|stimmt",
        no="nein|nicht|nee|lieber nicht|falsch",
        stop="stopp|stop|halt|abbrechen",
        polite="bitte|danke|ach|doch|also",
        withdrawal="vergiss es|vergiss das|lass es|lass das|lass mal|egal|schon gut|abbrechen",
        thanks="(?:(?:super|prima|perfekt) )?(?:danke(?: schön| sehr| dir)?|dankeschön|(?:vielen|besten) dank)",
        greeting="hallo|servus|moin|guten morgen|guten tag|guten abend",
        hesitation="(?:einen? )?(?:moment|augenblick)(?: mal)?|warte(?: mal)?|(?:ich )?weiß (?:es )?nicht"
        "|keine ahnung|was|wie|äh+m?",
    ),
    "zh": Phrases(
        yes="是|对|好|行|嗯|可以|确定|确认|没错|没问题",
        no="不|不是|不对|不要|不用|不行|别|否",
        stop="停|停止|停下|取消|算了|别说了|等等",
        polite="的|了|吧|啊|呀|哦|那|请|还是|谢谢",
        withdrawal="算了|取消|不用了|不要了|没事了",
        thanks="(?:非常)?(?:谢谢|多谢|感谢|谢了)(?:你|您)?",
        greeting="你好|您好|嗨|早上好|下午好|晚上好",
        hesitation="等一下|稍等|我?不知道|我想想|什么",
    ),
    "es": Phrases(
        yes="sí|si|vale|adelante",
        no="no",
        stop="para|alto|basta|cancela",
        polite="por favor|gracias",
        withdrawal="olvídalo|déjalo|cancela",
        thanks="(?:muchas )?gracias",
        greeting="hola|buenos días",
    ),
    "fr": Phrases(
        yes="oui|d'accord|vas y",
        no="non",
        stop="stop|arrête|annule",
        polite="s'il te plaît|merci",
        withdrawal="laisse tomber|annule",
        thanks="merci(?: beaucoup)?",
        greeting="bonjour|bonsoir|salut",
    ),
    "it": Phrases(
        yes="sì|si|va bene",
        no="no",
        stop="stop|basta|ferma|annulla",
        polite="per favore|grazie",
        withdrawal="lascia stare|annulla",
        thanks="grazie(?: mille)?",
        greeting="ciao|buongiorno|buonasera",
    ),
    "nl": Phrases(
        yes="ja|oké|doe maar",
        no="nee|niet",
        stop="stop|annuleer",
        polite="graag|dank je",
        withdrawal="laat maar|annuleer",
        thanks="bedankt|dank je(?: wel)?",
        greeting="hoi|goedemorgen",
    ),
    "pt": Phrases(
        yes="sim|pode",
        no="não",
        stop="para|pare|cancela",
        polite="por favor|obrigado|obrigada",
        withdrawal="esquece|cancela",
        thanks="(?:muito )?(?:obrigado|obrigada)",
        greeting="olá|bom dia",
    ),
}


def phrases_of(language: str) -> Phrases:
    return PHRASES.get(language, PHRASES["en"])


def is_yes(text: str) -> bool:
    """Says whether a text is a yes and nothing else, in any of the languages."""
    return any(phrases.is_yes(text) for phrases in PHRASES.values())


def is_no(text: str) -> bool:
    """Says whether an answer to a question is a plain no, or begins by taking the request back.

    "Forget it, I will do that later" is a no. "No, the kitchen" and "cancel the dentist" are not.
    """
    clauses = _CLAUSE_END.split(text, maxsplit=2)
    starts = [" ".join(clauses[:count]) for count in (1, 2, 3)]
    return any(phrases.is_no(text) or any(map(phrases.is_withdrawal, starts)) for phrases in PHRASES.values())


def is_hesitation(text: str) -> bool:
    """Says whether a text only puts an answer off, as "one moment" and "I don't know" do."""
    return any(_is(each.hesitation, text, each.polite) for each in PHRASES.values())


def words(text: str) -> list[str]:
    return [word.replace("\u2019", "'") for word in WORD.findall(text.casefold())]


def units(text: str) -> list[str]:
    """Returns the words, of which each Chinese character is one."""
    return words(HAN.sub(r" \g<0> ", text))


def _is(pattern: str, text: str, beside: str) -> bool:
    """Returns whether the text is the pattern and nothing else, since "yes, but not today" is no yes."""
    said = units(text)
    if len(said) > _MAX_SHORT:
        return False
    # Chinese has no spaces, so none is needed behind one of its characters.
    joined = "".join(word if HAN.match(word) else f"{word} " for word in said)
    end = r"(?: |(?<=[\u4e00-\u9fff]))"
    other = f"(?:(?:{beside}){end})*"
    return bool(re.fullmatch(f"{other}(?:(?:{pattern}){end}{other})+", joined))
