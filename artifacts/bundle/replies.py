"""Defines the records of the replies blob. docs/bundle-format.md specifies them."""

from collections.abc import Collection

import msgspec
from msgspec import Struct

from agentx.artifacts.cache import digest_of

ANY_LANGUAGE = "*"
Texts = dict[str, str]  # a template for each language, or one under `ANY_LANGUAGE`


class ToolTemplates(Struct, frozen=True, omit_defaults=True):
    reply: Texts = {}
    confirmation: Texts = {}  # names a call that is not made yet, within the question about a best guess
    questions: dict[str, Texts] = {}  # by argument


class OwnTemplates(Struct, frozen=True, omit_defaults=True):
    """These are the templates of the user's own file."""

    tools: dict[str, ToolTemplates] = {}
    phrases: dict[str, Texts] = {}


class LearntReply(Struct, frozen=True):
    """A learnt reply serves only calls of the shape that its traces had."""

    tool: str
    language: str
    text: str
    fixed: tuple[str, ...]  # the values that are part of the shape, since the wording may depend on them
    shape: str  # a digest


class LearntQuestion(Struct, frozen=True):
    tool: str
    language: str
    keys: tuple[str, ...]  # of the missing arguments, sorted
    text: str  # which is no template


class ReplyTemplates(Struct, frozen=True, omit_defaults=True):
    own: OwnTemplates = OwnTemplates()
    replies: tuple[LearntReply, ...] = ()
    questions: tuple[LearntQuestion, ...] = ()

    @property
    def digest(self) -> str | None:
        """Returns the digest of their blob. A bundle without templates has no such blob."""
        return None if self == NO_TEMPLATES else digest_of(self.encode())

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def of_tools(self, names: Collection[str]) -> "ReplyTemplates":
        """Returns the templates without those of other tools."""
        return ReplyTemplates(
            OwnTemplates({name: each for name, each in self.own.tools.items() if name in names}, self.own.phrases),
            tuple(each for each in self.replies if each.tool in names),
            tuple(each for each in self.questions if each.tool in names),
        )


NO_TEMPLATES = ReplyTemplates()
