"""Replaces secrets in text: by their values, as CI services do, and by a few well-known shapes."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any
from urllib.parse import quote

MASKED = "MASKED_"  # and the name of the variable that a script then asks for
_SHORTEST = 6  # a shorter value stands in too many other places
_SAYS_SECRET = re.compile(
    r"(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY)|CREDENTIALS?|COOKIE)(_|$)"
    r"|(^|_)(SECRET|PASSWORD|APIKEY|(API|ACCESS|AUTH)_TOKEN)S$"
    r"|(^|_)(API|ACCESS|ACCOUNT|AUTH|PRIVATE|LICEN[SC]E|SIGNING|ENCRYPTION|MASTER|SUBSCRIPTION)_KEYS?(_|$)"
    r"|_(PASS|PWD?|PAT|AUTH|JWT)$|^JWT$"
)
# Programs use these names for all sorts of things, so only a random value makes a secret.
_MAY_SAY_SECRET = re.compile(r"(^|_)(KEY|SIGNATURE|TOKENS)$|^(AUTH|SIG|PASS|PW)$")
# Such as TOKEN_FILE, and the special tokens of a language model.
_SAYS_OTHERWISE = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|NAME|TYPE|MODE|METHOD|ENDPOINT|LENGTH|SIZE|LIMIT|COUNT|BUDGET|RATE|TIME|MS|IDS?)$"
    r"|(^|_)(BOS|EOS|PAD|UNK|MASK|SEP|CLS|STOP|START|END|NEXT|FIRST|LAST|PER|MAX|MIN|NUM)_TOKEN"
    r"|(^|_)(N|NUM|MAX)_(SECRETS|PASSWORDS|PASS)$"
    r"|(^|_)(FIRST|SECOND|FORWARD|BACKWARD|LOW|HIGH|BAND|SINGLE|MULTI|RENDER)_PASS$"
)
_VALUE = r"""[^\s"'`\\$(){}<>\[\]|&;,]+"""
# A name, what stands between it and its value in shells, YAML, XML, Python and decks, and the value.
_NAMED = re.compile(
    r"(?<![\w.-])(?P<dashes>-{0,2})(?P<name>[A-Za-z_][\w.-]{0,60}+)"
    r"""(?P<between>["']?\r?\n[ \t]*value:[ \t]*"""
    r"""|["']?\]?(?:: *str)?[ \t]*(?::-|:=|=>|=(?: *["']{2}(?=["']))?"""
    r"""|:(?:[ \t]*(?:[>|][-+]?[ \t]*)?(?:#.*)?\r?\n(?=[ \t]+\S+\r?$)| +(?:&|!!)\w+ )?)[ \t]*"""
    r"""|["'], *(?=["'])|>|[ \t]+)"""
    r"""(?:'(?P<single>[^'\n]+)'|"(?P<double>[^"\\$\n]+)\""""
    rf"""|(?P<bare>{_VALUE})(?![^\s"'`|&;,)\]}}<>\\]))""",
    re.MULTILINE,
)
# In INI and YAML a value runs to the end of its line. Source code ends otherwise, or has no digit.
_TO_THE_END = re.compile(
    r"(?=[\w.-]{0,60}?(?i:passw|passphrase|secret|token|credential|_key|apikey))"
    r"(?P<name>[A-Za-z_][\w.-]{0,60}+)(?: += *|: +|(?<=[a-z])= *)"
    r"(?P<bare>(?![\w.()\[\]]*\.\w+\s*?$)(?=\S*\d)(?=\S{6})"
    r"""\w[^\s"'`=]{0,80}[\w!$%&*@^~#])(?:[ \t]+[#;].*)?[ \t]*\r?$""",
    re.MULTILINE,
)
# In YAML a password may be several words. After a capital they are mostly a message.
_OF_WORDS = re.compile(
    r"(?P<name>[a-z_.-]{0,60}(?:password|passwd|passphrase|secret)): +"
    r"""(?P<bare>(?=[^#\n]*\d)\w[^\r\n"'`=#{}]{4,80}[\w!$%&*@^~])(?:[ \t]+#.*)?[ \t]*\r?$""",
    re.MULTILINE,
)
# A list stands in brackets, has a dash before each item, or has commas between them.
_LIST = re.compile(
    r"""(?P<name>[\w.-]{0,60}(?i:password|secret|token|credential|key)[sS]?)["']?[ \t]*[:=]"""
    r"(?P<items>[ \t]*[\[(][^\[\]()]{1,4000}[\])]"
    r"|(?:[ \t]*(?:#.*)?\r?\n(?:[ \t]*- +\S+)?){1,200}"
    r"|(?<=[sS]=)[\w-]+(?:,[\w-]+)+(?![\w=-]))"
)
_ITEM = re.compile(r"""'(\w[^'\n]+)'|"(\w[^"\n]+)"|(?<![^\s\[(,=])(\w[^\s"'\[\](),]+)""")
# An option with a plural name takes the words up to the next option.
_OPTION_LIST = re.compile(r"(?P<name>--[\w-]{1,60}s)(?P<items>(?: +[\"']?\w[\w+/-]*[\"']?(?!\S))+)")
# A mapping stands in braces, is indented below its name, or is a section of an INI or TOML file.
_MAPPING = re.compile(
    r"(?P<name>[\w.-]{0,60}(?i:password|secret|token|key)[sS])"
    r"""(?P<items>["']?[ \t]*[:=][ \t]*\{[^{}]{1,4000}\}"""
    r"|\][ \t]*(?:\r?\n(?!\[)[^\r\n]*){1,200}"
    r"|:[ \t]*(?:#.*)?(?:\r?\n)+(?P<indent>[ \t]+)[^\r\n]*(?:(?:\r?\n)+(?P=indent)[^\r\n]*){0,200})"
)
_ENTRY = re.compile(
    r"""(?<![\w.@-])(?P<key>[\w.@-]+)["']?[ \t]*[:=][ \t]*"""
    r"""(?:'([^'\n]+)'|"([^"\n]+)"|(\w[^\s"'\[\](){},]+)(?![^\s,}]))"""
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_NAME_HINT = re.compile(
    r"token|secret|pass|key|pw\b|pwd|auth|cred|cookie|sig|jwt|pat\b|webhook", re.IGNORECASE
)
_SHAPES = {
    "PASSWORD": r"""://[^\s/:@"']*:([^\s/"'$]+)@|(?<!\S)(?:-u|--user)[ =]["']?[\w.@-]+:([^\s"'$]{6,})""",
    "AUTHORIZATION": r"(?i:authorization\W{1,4}(?:basic|token) |\bbearer )([\w.~+/=-]{8,})",
    "PRIVATE_KEY": r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s((?s:.*?))(?:\s-----END|\Z)",
    "TOKEN": r"\b(gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|pypi-[\w-]{50,}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)"
    r"|://([\w-]{20,})@|\bwandb login (?:--\S+ )*(\w{20,})",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _SHAPES.items()}


def _checksum(value: str) -> int:
    return zlib.crc32(value.encode(errors="replace"))


def _as_variable(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").upper()


def is_secret(name: str, value: str) -> bool:
    """Judge by its name, unless the value is plainly a setting, a number or a file."""
    name = _as_variable(name)
    if name.endswith("ACCESS_KEY_ID"):
        name = name.removesuffix("_ID")
    if "WEBHOOK" in name or (name == "PWD" and "/" not in value):
        name = "SECRET"
    least = 8 if name in ("PASS", "PW") else 16
    is_random = len(value) >= least and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])(?![a-z]+_)[^\s.(]+", value)
    says_secret = _SAYS_SECRET.search(name) or (is_random and _MAY_SAY_SECRET.search(name))
    if not says_secret or _SAYS_OTHERWISE.search(name):
        return False
    is_number = re.fullmatch(r"[\d.eE+/-]+(%|[a-z]+/[a-z]+)?", value) and not re.search("PASSW|SECRET", name)
    is_plain = re.fullmatch(
        r"(?i)true|false|none|null|yes|no|on|off|(en|dis)abled|default|inherit|required|ok|(pass|fail)(ed)?|\*+",
        value,
    )
    return not (
        is_number or is_plain or _is_a_path(value) or value.startswith((MASKED, "-", "$")) or not value
    )


def _is_a_path(value: str) -> bool:
    """A random key may begin with a slash too."""
    is_random = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d")) and "." not in value
    return value.startswith(("./", "~/")) or (value.startswith("/") and not is_random)


def _is_literal(match: re.Match[str], text: str) -> bool:
    """In source code and in prose, what follows a telling name is mostly another name."""
    between, value, before = match["between"], match["bare"], text[max(match.start() - 80, 0) : match.start()]
    is_whole_line = (
        not before.rpartition("\n")[2].strip(" \t-") and text[match.end() : match.end() + 1] in "\r\n"
    )
    if between == ">":
        return before.endswith("<") and text.startswith("</", match.end())
    if between.startswith(("',", '",')):
        return bool(re.search(r"""(get|getenv|setdefault)\(["']$""", before))
    if not between.strip():
        is_netrc = re.search(r"\blogin \S+ +$", before)
        return bool(match["dashes"] or is_netrc or (is_whole_line and re.search(r"\d", match[0])))
    if (
        not value
        or match["dashes"]
        or before.endswith(";")
        or (match["name"].isupper() and between in ("=", ":-", ":="))
    ):
        return True
    is_a_variable = "." in value or text.count(value) > 1
    return len(value) >= _SHORTEST and bool(re.search(r"\d", value) or (is_whole_line and not is_a_variable))


def _items_at(text: str, at: int) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each item of the list or mapping whose name starts here, with that name."""
    if listed := _LIST.match(text, at) or _OPTION_LIST.match(text, at):
        for item in _ITEM.finditer(text, *listed.span("items")):
            yield listed["name"], item
    mapping = _MAPPING.match(text, at)
    if not mapping:
        return
    before = text[text.rfind("\n", 0, at) + 1 : at]
    is_a_subscript = mapping["items"].startswith("]") and before.strip() != "["
    is_empty = mapping["indent"] and len(mapping["indent"]) <= len(before)
    if is_a_subscript or is_empty:
        return
    for entry in _ENTRY.finditer(text, *mapping.span("items")):
        if not _SAYS_OTHERWISE.search(f"_{_as_variable(entry['key'])}"):
            yield mapping["name"], entry


def _listed_secrets(text: str, at: int) -> Iterator[tuple[str, int, int]]:
    """A list may as well hold names or words, so only its items with a digit count."""
    for name, item in _items_at(text, at):
        group = item.lastindex or 0
        value = item[group]
        is_literal = len(value) >= _SHORTEST and re.search(r"\d", value) and not _PLACEHOLDER.search(value)
        if is_literal and is_secret(name, value):
            yield _as_variable(name), *item.span(group)


def _found_in(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name and the place of each secret that its shape or its neighbours give away."""
    for name, pattern in _PATTERNS.items():
        for shape in pattern.finditer(text):
            if not shape[shape.lastindex or 0].startswith((MASKED, "{")):
                yield name, *shape.span(shape.lastindex or 0)
    start = 0
    while hint := _NAME_HINT.search(text, start):
        start = hint.end()
        before = re.search(r"[\w.-]*\Z", text[max(hint.start() - 60, 0) : hint.start()])
        at = hint.start() - len(before[0] if before else "")
        yield from _listed_secrets(text, at)
        is_first = re.search(r"(?:^|\n)[ \t]*\Z", text[max(at - 80, 0) : at])
        line = is_first and (_TO_THE_END.match(text, at) or _OF_WORDS.match(text, at))
        match = line or _NAMED.match(text, at)
        if not match or not (group := match.lastgroup) or not is_secret(match["name"], match[group]):
            continue
        if line or (not _PLACEHOLDER.search(match[group]) and _is_literal(match, text)):
            yield _as_variable(match["name"]), *match.span(group)


class Mask:
    """Call it on any text. It knows a value wherever it stands, once it has learnt it."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}  # by value
        self._values: re.Pattern[str] | None = None

    def _learn(self, name: str, value: str) -> None:
        # A number of a few digits may as well be a result.
        if value in self._marks or len(value) < (2 * _SHORTEST if value.isdecimal() else _SHORTEST):
            return
        marks = chain([f"{MASKED}{name}"], (f"{MASKED}{name}_{number}" for number in count(2)))
        mark = next(mark for mark in marks if mark not in self._marks.values())
        self._marks |= dict.fromkeys((value, quote(value, safe="")), mark)
        self._values = re.compile("|".join(map(re.escape, sorted(self._marks, key=len, reverse=True))))

    def learn_text(self, text: str) -> None:
        for name, start, end in _found_in(text):
            self._learn(name, text[start:end])

    def learn_variables(self, variables: Mapping[str, object]) -> None:
        for name, value in ((name, str(value)) for name, value in variables.items()):
            if is_secret(name, value) and "{" not in value:
                self._learn(_as_variable(name), value)
            self.learn_text(value)

    def places_in(self, text: str) -> tuple[tuple[str, int, int, int], ...]:
        """Return where each known value first stands, so that any later shell can learn it from this text."""
        found = ((mark.removeprefix(MASKED), text.find(value), value) for value, mark in self._marks.items())
        return tuple((name, at, at + len(value), _checksum(value)) for name, at, value in found if at >= 0)

    def knows(self, places: Iterable[tuple[str, int, int, int]]) -> bool:
        return all(checksum in map(_checksum, self._marks) for *_, checksum in places)

    def learn_places(self, text: str, places: Iterable[tuple[str, int, int, int]]) -> None:
        """Someone may have edited the text, so a value that is not in its place is looked for."""
        for name, start, end, checksum in places:
            candidates = (text[at : at + end - start] for at in chain([start], range(len(text))))
            self._learn(name, next((each for each in candidates if _checksum(each) == checksum), ""))

    def known_values(self, text: str) -> str:
        """Replace only the values that were learnt."""
        return self._values.sub(lambda match: self._marks[match[0]], text) if self._values else text

    def __call__(self, text: str) -> str:
        text = self.known_values(text)
        pieces, done = [], 0
        for name, start, end in sorted(_found_in(text), key=lambda found: found[1]):
            if start >= done:
                # The lines stay, since causes point at them.
                pieces += [text[done:start], MASKED, name, "\n" * text.count("\n", start, end)]
                done = end
        return "".join([*pieces, text[done:]])

    def within(self, content: Any) -> Any:
        """Mask all text in lists and dicts. A variable whose name says so loses its value, however short."""
        if isinstance(content, dict):
            return {self.within(key): self._under(key, value) for key, value in content.items()}
        if isinstance(content, list | tuple):
            return type(content)(map(self.within, content))
        return self(content) if isinstance(content, str) else content

    def _under(self, name: object, value: Any) -> Any:
        masked = self.within(value)
        is_variable = (
            isinstance(name, str) and name.isupper() and isinstance(masked, str) and "{" not in masked
        )
        return f"{MASKED}{name}" if is_variable and is_secret(str(name), masked) else masked
