"""Names as single words of a text file, by the percent escapes of URLs."""

import re
from urllib.parse import unquote

# What would part or join columns, start a comment or a spreadsheet's formula, or be taken for an escape.
_UNSAFE = re.compile(r"""^[-=+@#']|[\s\x00-\x1f\x7f",;|\N{MINUS SIGN}\u200b\ufeff]|%(?=[\da-fA-F]{2})""")


def as_word(name: str) -> str:
    return _UNSAFE.sub(lambda unsafe: "".join(f"%{byte:02X}" for byte in unsafe[0].encode()), name)


def from_word(word: str) -> str:
    try:
        return unquote(word, errors="strict")
    except UnicodeDecodeError:  # another program's name, such as 50%ab
        return word
