"""Words in pictures: how wide they are, and how anybody's text is made fit to be drawn."""

import unicodedata

LONGEST_NAME = 120


def text_width(words: str, size: float = 12, bold: str = "") -> int:
    """Room for `bold` and then `words`, in the widest of the usual fonts."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%…":
            return 1.0
        if character in " iljtfr.,:;!|'()[]-":
            return 0.38
        return 0.8 if character.isupper() or character in "=+<>×#&≤≥±≈→" else 0.64

    return round(size * (sum(map(ems, words)) + 1.13 * sum(map(ems, bold))))


def shortened(name: str, width: float) -> str:
    """A name that fits this many pixels. Its middle goes, since names often differ at the end."""
    text, kept = name, min(len(name), int(width / 4)) // 2
    while text_width(text) > width:
        text, kept = f"{name[:kept]}…{name[len(name) - kept :]}", kept - 1
    return text


def name_text(text: str, longest: int | None = LONGEST_NAME) -> str:
    """Control characters have no glyph and no place in XML, so they show as Python writes them."""
    shown = "".join(repr(c)[1:-1] if _is_control(c) else c for c in text[:longest])
    return shown if text[:longest] == text else shown + "…"


def _is_control(character: str) -> bool:
    return character < " " or "\ud800" <= character <= "\udfff" or character in "\ufffe\uffff"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def label_text(words: str, longest: int = 40) -> str:
    """A label along an axis. It may be a token, so its blanks are made visible."""
    words = words.replace("\n", "↵").replace("\t", "→")
    words = "".join(c for c in words if unicodedata.category(c) not in ("Cc", "Cs", "Cn"))
    words = "␣" * (len(words) - len(words.lstrip(" "))) + words.lstrip(" ")
    return words if len(words) <= longest else words[: longest - 1] + "…"
