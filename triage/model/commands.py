"""Commands that are safe to paste, whatever their words hold."""

import shlex


def command_line(*words: object) -> str:
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Plain quotes would leave a newline or an escape code raw, where a terminal acts on it.
    data = word.encode(errors="surrogateescape")
    plain = (chr(b) if 0x20 <= b < 0x7F and b not in b"'\\" else f"\\x{b:02x}" for b in data)
    return f"$'{''.join(plain)}'"
