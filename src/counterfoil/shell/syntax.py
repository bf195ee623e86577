"""Splits a script into its simple commands, with tree-sitter's grammar of Bash.

That grammar is made for editors, and misreads some scripts without saying so. So each tree is
checked against its text, and any doubt makes the script unreadable.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from counterfoil.shell.grammar import PIPES_MAX, Unreadable, tree_of
from counterfoil.shell.words import Word, is_plain, source, word_of

SCRIPT_BYTES_MAX = 2**20
NESTING_MAX = 200

# With nothing in them that the shell treats specially, commands and the signs that join them need no grammar.
_PLAIN_COMMAND = re.compile(r" *[\w./-]+( [\w./:=@%+ -]*)?", re.ASCII)
_JOINING = re.compile(r"&&|\|\|?|;")
# Each opens or closes a compound command. As a program's name, one shows that the grammar has missed that.
RESERVED = frozenset(
    "{ } ! if then else elif fi do done while until for case esac select function".split()  # noqa: SIM905
)
_BLANKS = re.compile(rb"(?:[ \t\n]|\\\n)*")
_CONTINUATIONS = re.compile(rb"(?:\\\n)*")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_SUBSTITUTION = re.compile(r"`|\$\(|\$\{[ \t\n|]")
_BREAKS_A_WORD = re.compile(r"""[\s;&|<>()'"]""")
_UNSURE_BACKTICKS = re.compile(r"\s*\$?`.*[`\\#].", re.DOTALL)
_DESCRIPTOR = re.compile(r"\d*-?")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[.*\])?\+?=", re.ASCII)
# The grammar joins such a line to the one before.
_LINE_OPENING_ESCAPE = re.compile(rb"(?<!\\)\n\\(?=\w)")
# It also fails on a redirection between a here-document and a pipe. The other order means the same.
# So does quoting a lone dash before a here-document, on which it fails as well.
_HEREDOC_BEFORE_REDIRECT = re.compile(rb"""(?<= )(<<-? ?(?:'\w+'|"\w+"|\w+)) (2>&1|2>/dev/null)(?= *\|)""")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_PASS_REDIRECTS_ON = ("list", "pipeline", "negated_command")
_COMMANDS = ("command", "declaration_command", "unset_command", "variable_assignments")
_STATEMENTS_AFTER_HEREDOC = (
    "pipeline",
    "list",
    "command",
    "redirected_statement",
    "subshell",
    "compound_statement",
)
_EXPANDED_TEXT = ("string", "heredoc_body")
_SCRIPTS = ("command_substitution", "process_substitution")


class Simple(NamedTuple):
    """A simple command. One that only assigns or redirects has no words."""

    words: tuple[Word, ...]
    assignments: tuple[str, ...] = ()
    reads: tuple[Word, ...] = ()
    writes: tuple[Word, ...] = ()


def simple_commands(script: str) -> list[Simple]:
    """Raises Unreadable."""
    data = _LINE_OPENING_ESCAPE.sub(rb"\n \\", script.encode(errors="replace"))
    if len(data) > SCRIPT_BYTES_MAX:
        raise Unreadable(f"is longer than {SCRIPT_BYTES_MAX >> 20} MiB")
    if plain := _plain_commands(script):
        return plain
    data = _HEREDOC_BEFORE_REDIRECT.sub(rb"\2 \1", data.replace(b" - <<", b" '-' <<"))
    root = tree_of(data)
    reading = _Reading(data)
    reading.require_blank(0, root.start_byte)
    reading.require_blank(root.end_byte, len(data))
    reading.visit(root, (), 0, in_expansion=False)
    return reading.found


def _plain_commands(script: str) -> list[Simple] | None:
    # What is left of a line that has too many stays in the last, which is then not plain.
    found = []
    for command in _JOINING.split(script, maxsplit=PIPES_MAX):
        if not _PLAIN_COMMAND.fullmatch(command) or (words := command.split())[0] in RESERVED:
            return None
        found.append(Simple(tuple(map(Word, words))))
    return found


class _Reading:
    def __init__(self, data: bytes) -> None:
        self.found: list[Simple] = []
        self._data = data
        self._home_is_fixed = b"HOME" not in data.replace(b"$HOME", b"").replace(b"${HOME}", b"")

    def visit(self, node: Node, redirects: Sequence[Node], depth: int, *, in_expansion: bool) -> None:
        """`redirects` are those that the grammar has put outside the command that they belong to."""
        kind, children = node.type, node.children
        if depth > NESTING_MAX:
            raise Unreadable("is nested too deeply")
        if not redirects and is_plain(node):
            return
        if kind == "heredoc_body" and _is_quoted_heredoc(node):
            return
        self._check(node, kind, children, in_expansion)
        heir = None
        if kind == "redirected_statement":
            heir = node.child_by_field_name("body")
            redirects = [*(child for child in children if child.type in _REDIRECTS), *redirects]
        elif kind in _PASS_REDIRECTS_ON and redirects:
            heir = next(child for child in reversed(node.named_children) if child.type != "comment")
        if kind in _COMMANDS:
            self._add([*children, *redirects], assigns_first=kind != "declaration_command")
        elif kind == "test_command" or (kind == "variable_assignment" and _stands_alone(node)):
            self._add([children[0] if kind == "test_command" else node, *redirects])
        elif heir is None and redirects:
            self._add(redirects, takes_words=kind == "redirected_statement")
        elif (
            kind in _REDIRECTS
            and node.parent is not None
            and node.parent.type in (*_SCRIPTS, "function_definition")
        ):
            self._add([node], takes_words=False)
        in_expansion = kind not in _SCRIPTS and (in_expansion or kind == "expansion")
        for child in children:
            if child.is_named:
                self.visit(child, redirects if child == heir else (), depth + 1, in_expansion=in_expansion)

    def require_blank(self, start: int, end: int) -> None:
        if start < end and not _BLANKS.fullmatch(self._data, start, end):
            raise Unreadable("cannot be parsed")

    def _check(self, node: Node, kind: str, children: list[Node], in_expansion: bool) -> None:
        if kind == "comment" or "``" in [child.type for child in children]:
            before = self._data[max(node.start_byte - 2, 0) : node.start_byte]
            if kind != "comment" or before[-1:] not in b" \t\n;&|(" or before == b"\\\n":
                raise Unreadable("cannot be parsed")
        elif kind == "heredoc_redirect":
            self._check_heredoc(children)
        elif kind == "command_substitution" and _UNSURE_BACKTICKS.match(source(node)):
            raise Unreadable("has backticks that cannot be read for certain")
        gaps, done = [], node.start_byte
        for child in children:
            gaps.append((done, child.start_byte))
            done = child.end_byte
        gaps.append((done, node.end_byte))
        if children and kind not in (*_EXPANDED_TEXT, "heredoc_redirect"):
            for start, end in gaps:
                self.require_blank(start, end)
        elif kind not in ("comment", "heredoc_redirect") and (
            in_expansion or kind not in ("raw_string", "ansi_c_string")
        ):
            for start, end in gaps:
                bare = _ESCAPE.sub("_", self._data[start:end].decode(errors="replace").replace("\\\n", ""))
                breaks = kind in ("word", "extglob_pattern") and _BREAKS_A_WORD.search(
                    bare.replace(" ", "") if in_expansion else bare
                )
                if breaks or _SUBSTITUTION.search(bare):
                    raise Unreadable("cannot be parsed")

    def _check_heredoc(self, children: list[Node]) -> None:
        """It must end at the first line that is its delimiter, as it does for the shell."""
        parts = {child.type: child for child in children}
        start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
        if start is None or end is None or not re.fullmatch(r"""(['"]?)\\?[\w.-]+\1""", source(start)):
            raise Unreadable("has a here-document that cannot be read for certain")
        opening = [child for child in children if child.type not in ("heredoc_body", "heredoc_end")]
        for before, after in itertools.pairwise(opening):
            self.require_blank(before.end_byte, after.start_byte)
        line_end = self._data.find(b"\n", start.end_byte)
        self.require_blank(opening[-1].end_byte, line_end)
        indent = rb"\t*" if "<<-" in parts else b""
        delimiter = re.escape(source(start).strip("'\"\\").encode())
        first = re.compile(rb"\n" + indent + delimiter + rb"(?=\n|\Z)").search(self._data, line_end)
        joins_lines = b"\\\n" in self._data[line_end : end.end_byte] and source(start)[0] not in "'\"\\"
        if first is None or first.end() != end.end_byte or opening[-1].end_byte > line_end or joins_lines:
            raise Unreadable("has a here-document that cannot be read for certain")
        if "heredoc_body" in parts:
            self.require_blank(line_end, parts["heredoc_body"].start_byte)

    def _add(self, nodes: Sequence[Node], *, assigns_first: bool = True, takes_words: bool = True) -> None:
        words: list[Word] = []
        assignments: list[str] = []
        files: dict[str, list[Word]] = {"<": [], ">": []}
        for operator, group in self._groups(nodes):
            word = word_of(group, home_is_fixed=self._home_is_fixed)
            if operator:
                is_descriptor = operator.endswith("&") and _DESCRIPTOR.fullmatch(word.text)
                files["<" if ">" not in operator else ">"] += (
                    [] if is_descriptor or operator == "<<<" else [word]
                )
            elif assigns_first and not words and _ASSIGNMENT.match(source(group[0])):
                assignments.append(word.text)
            else:
                words.append(word)
        if words and not takes_words:
            raise Unreadable("cannot be parsed")
        self.found.append(Simple(tuple(words), tuple(assignments), tuple(files["<"]), tuple(files[">"])))

    def _groups(self, nodes: Sequence[Node]) -> Iterator[tuple[str, list[Node]]]:
        """The nodes of each word, with the operator that redirects to it, if one does."""
        operator, end = "", None
        group: list[Node] = []
        for node in _flattened(nodes):
            gap = b" " if end is None else self._data[end : node.start_byte]
            end = node.end_byte
            if b"\n" in gap.replace(b"\\\n", b""):
                raise Unreadable("cannot be parsed")
            is_operator = node.type in ("file_descriptor", "heredoc_start") or (
                not node.is_named and ("<" in node.type or ">" in node.type)
            )
            if group and (is_operator or not _CONTINUATIONS.fullmatch(gap) or source(node)[:1] in " \t"):
                yield operator, group
                operator, group = "", []
            if node.type == "subshell":
                raise Unreadable("cannot be parsed")
            if is_operator:
                operator = "" if node.is_named or node.type.endswith("-") else node.type
            else:
                group.append(node)
        if group:
            yield operator, group


def _flattened(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.type not in _REDIRECTS:
            yield from [node] * (node.type != "comment")
            continue
        for child in node.children:
            if child.type in (*_STATEMENTS_AFTER_HEREDOC, "heredoc_body", "heredoc_end", "&&", "||"):
                break
            yield from _flattened([child])


def _stands_alone(assignment: Node) -> bool:
    return assignment.parent is not None and assignment.parent.type not in (
        *_COMMANDS,
        "c_style_for_statement",
    )


def _is_quoted_heredoc(body: Node) -> bool:
    siblings = body.parent.children if body.parent else []
    return any(child.type == "heredoc_start" and source(child)[0] in "'\"\\" for child in siblings)
