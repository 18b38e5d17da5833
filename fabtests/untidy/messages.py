"""Compares the provider's messages with the entries of the troubleshooting page.

usage: messages.py PAGE SOURCE...

It prints each message that no entry matches, and each entry that matches no message.
"""
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

STRING = r'"(?:\\.|[^"\\])*"'
TOKEN = re.compile(rf"/\*.*?\*/|{STRING}|'(?:\\.|[^'\\])'|\w+|\.\.\.|\S", re.S)
CONVERSION = re.compile(r"%[-#0-9.*]*[hlz]*[a-zA-Z]")
UNKNOWN = "<>"
# An entry with fewer letters would match nearly anything.
SHORTEST_ENTRY = 12

Tokens = list[str]


def literals(tokens: Tokens) -> list[str]:
    """The strings in an expression. Those that stand side by side are one."""
    def is_part(token: str) -> bool:
        return token.startswith(('"', "PRI"))

    return ["".join("d" if part[0] == "P" else part[1:-1].replace('\\"', '"') for part in run)
            for is_string, run in itertools.groupby(tokens, is_part) if is_string]


class Source:
    """One C file, as far as calls and their arguments go."""

    def __init__(self, path: Path) -> None:
        self.tokens: Tokens = [token for token in TOKEN.findall(path.read_text())
                               if not token.startswith("/*")]
        # For each token within a function, where the name of that function is.
        self.function_at: dict[int, int] = {}
        braces = parentheses = name = 0
        for at, token in enumerate(self.tokens):
            if token == "(" and not braces and not parentheses:
                name = at - 1
            parentheses += (token == "(") - (token == ")")
            braces += (token == "{") - (token == "}")
            if braces:
                self.function_at[at] = name

    def arguments(self, name_at: int) -> list[Tokens]:
        found: list[Tokens] = [[]]
        depth = 0
        for token in self.tokens[name_at + 2:]:
            depth += (token in "({") - (token in ")}")
            if depth < 0:
                break
            if token == "," and not depth:
                found.append([])
            else:
                found[-1].append(token)
        return found

    def calls(self, name: str) -> list[int]:
        return [at for at in self.function_at if self.tokens[at:at + 2] == [name, "("]]

    def values(self, argument: Tokens, at: int) -> list[str]:
        """What an argument may read as, following a parameter back to the file's own calls."""
        function = self.function_at[at]
        for place, parameter in enumerate(self.arguments(function)):
            if argument == parameter[-1:]:
                return [value for call in self.calls(self.tokens[function])
                        for value in literals(self.arguments(call)[place]) or [UNKNOWN]
                        ] or [UNKNOWN]
        return literals(argument) or [UNKNOWN]

    def formatted(self, printer: str, format_place: int) -> Iterator[str]:
        for at in self.calls(printer):
            template, *rest = self.arguments(at)[format_place:]
            for text in literals(template) or [UNKNOWN]:
                pieces = CONVERSION.split(text)
                for values in itertools.product(*(self.values(item, at) for item in rest)):
                    yield "".join(piece + value for piece, value in
                                  itertools.zip_longest(pieces, values, fillvalue=""))

    def messages(self) -> Iterator[str]:
        """A text that is only passed on was made by the file's own functions like printf()."""
        for message in self.formatted("rs_log_user", 0):
            if message != UNKNOWN:
                yield message
                continue
            yield from [text for at in set(self.function_at.values())
                        if self.arguments(at)[-1] == ["..."]
                        for text in self.formatted(self.tokens[at], len(self.arguments(at)) - 2)
                        ] or [UNKNOWN]


def matches(entry: str, message: str) -> bool:
    parts = entry.split("...")
    return (len("".join(parts)) >= SHORTEST_ENTRY and
            re.match(".*".join(map(re.escape, parts)), message) is not None)


def main(page: Path, sources: list[Path]) -> int:
    entries = re.findall(r"^`(.+)`\n: ", page.read_text(), re.M)
    messages = {message: path for path in sources for message in Source(path).messages()}
    faults = [f"{path.name}: the page lacks: {message}" for message, path in messages.items()
              if not any(matches(entry, message) for entry in entries)]
    faults += [f"{page.name}: no source prints: {entry}" for entry in entries
               if not any(matches(entry, message) for message in messages)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
