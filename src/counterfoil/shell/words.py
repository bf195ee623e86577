"""A word of a command, with its quoting undone."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\([$`"\\\n])')
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|u[0-9a-fA-F]{1,4}|.)", re.DOTALL)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_LITERAL_NODES = ("word", "number", "variable_name", "test_operator", "extglob_pattern", "regex")
_JOINED_NODES = ("concatenation", "command_name", "variable_assignment", "translated_string")
_PLAIN_NODES = ("word", "number", "command_name")
_PLAIN = re.compile(rb"[\w./:=@%+-]+")
_HOME = ("$HOME", "${HOME}")


class Word(NamedTuple):
    """Any part that only the running shell can work out stands in `text` as it was written."""

    text: str
    known: bool = True
    # Whether the shell may turn it into several words, or none.
    splits: bool = False
    is_glob: bool = False
    # The end of `text` that is certain, whatever comes before it.
    certain_end: str = ""


class _Piece(NamedTuple):
    text: str
    known: bool = True
    # What the shell scans for wildcards and braces. Quoted characters stand as a filler.
    bare: str = "_"
    splits: bool = False


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def is_plain(node: Node) -> bool:
    """Whether it is a word that means just what it spells, as most do."""
    return node.type in _PLAIN_NODES and _PLAIN.fullmatch(node.text or b"") is not None


def word_of(nodes: Sequence[Node], *, home_is_fixed: bool) -> Word:
    """The one word that these adjoining nodes make."""
    if len(nodes) == 1 and is_plain(nodes[0]):
        return Word(text := source(nodes[0]), certain_end=text)
    pieces = [piece for node in nodes for piece in _pieces(node, quoted=False)]
    pieces = [piece for piece in pieces if piece.text or not piece.known] or [_Piece("")]
    if home_is_fixed and not pieces[0].known and pieces[0].text in _HOME:
        pieces[0] = _Piece("~")
    bare = "".join(piece.bare for piece in pieces)
    certain = list(itertools.takewhile(lambda piece: piece.known, reversed(pieces)))
    braced = any(sign in _between(bare, "{", "}") for sign in (",", ".."))
    return Word(
        "".join(piece.text for piece in pieces),
        known=not braced and all(piece.known for piece in pieces),
        splits=braced or any(piece.splits for piece in pieces),
        is_glob="*" in bare or "?" in bare or bool(_between(bare, "[", "]")),
        certain_end="".join(piece.text for piece in reversed(certain)),
    )


def _between(text: str, opening: str, closing: str) -> str:
    return text.partition(opening)[2].rpartition(closing)[0]


def _pieces(node: Node, *, quoted: bool) -> list[_Piece]:
    kind, text = node.type, source(node)
    if kind in _JOINED_NODES:
        return [piece for child in node.children for piece in _pieces(child, quoted=quoted)]
    if kind == "string":
        return _quoted_pieces(node)
    if kind == "raw_string":
        return [_Piece(text[1:-1])]
    if kind == "ansi_c_string":
        return [_ansi_piece(text[2:-1])]
    if (kind in _LITERAL_NODES and not node.child_count) or (not node.is_named and "$" not in text):
        bare = _ESCAPE.sub("_", text)
        plain = _ESCAPE.sub(lambda match: match[1].strip("\n"), text)
        return [_Piece(plain, "$" not in bare, bare, splits="$" in bare)]
    return [_Piece(text, known=False, splits=not quoted or "@" in text)]


def _quoted_pieces(string: Node) -> list[_Piece]:
    # Cut from the text itself, since the grammar leaves some white space out of its nodes.
    whole, pieces, done = string.text or b"", [], _after_quote(string)
    for child in string.named_children:
        if child.type != "string_content":
            pieces += [
                _quoted_text(whole[done : child.start_byte - string.start_byte]),
                *_pieces(child, quoted=True),
            ]
            done = child.end_byte - string.start_byte
    return [*pieces, _quoted_text(whole[done:-1])]


def _after_quote(string: Node) -> int:
    return (string.text or b"").index(b'"') + 1


def _quoted_text(raw: bytes) -> _Piece:
    text = raw.decode(errors="replace")
    known = re.search(r"\$[\w{\[@*#?!$-]", _ESCAPE.sub("_", text)) is None
    return _Piece(_ESCAPE_IN_QUOTES.sub(lambda match: match[1].strip("\n"), text), known)


def _ansi_piece(text: str) -> _Piece:
    def decode(match: re.Match[str]) -> str:
        escape = match[1]
        if escape[0] in "xu" and escape[1:]:
            return chr(int(escape[1:], 16))
        return chr(int(escape, 8) & 0xFF) if escape[0] in "01234567" else _ANSI_LETTERS.get(escape, "\0")

    decoded = _ANSI_ESCAPE.sub(decode, text)
    return _Piece(text, known=False) if "\0" in decoded else _Piece(decoded)
