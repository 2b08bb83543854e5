"""Line breaks for a reviewer: one rule to a line. sqlglot's own layout leaves a long sum on a single line."""

import sqlglot
from sqlglot import TokenType as Kind

WIDTH = 110
_BRANCHES = (Kind.WHEN, Kind.ELSE, Kind.END)
_JOINS = (Kind.PLUS, Kind.DPIPE, Kind.AND, Kind.OR)


def laid_out(query: str, dialect: str) -> str:
    """A one-line SELECT, with only spaces between its tokens changed."""
    tokens = sqlglot.tokenize(query, dialect)
    opened, spread = list[int](), set[int]()
    for token in tokens:
        if token.token_type == Kind.CASE:
            opened.append(token.start)
        elif token.token_type == Kind.END and token.end - (start := opened.pop()) > WIDTH:
            spread.add(start)
    lines, brackets, after, previous = [""], 0, 0, None
    for token in tokens:
        kind, gap, text = token.token_type, query[after : token.start], query[token.start : token.end + 1]
        depth, indent = 1 + sum(start in spread for start in opened), None
        if kind in _BRANCHES and opened[-1] in spread:
            indent = depth - (kind == Kind.END)
        elif not brackets and (kind == Kind.FROM or previous in (Kind.SELECT, Kind.COMMA)):
            indent = int(kind != Kind.FROM)
        elif kind in _JOINS and lines[-1].strip() == "END":
            indent = depth
        elif kind in _JOINS and len(lines[-1]) > (30 if kind in (Kind.PLUS, Kind.DPIPE) else 0.7 * WIDTH):
            indent = depth + (kind != Kind.DPIPE)
        elif (kind == Kind.THEN and len(lines[-1]) > WIDTH) or (previous == Kind.COMMA and len(lines[-1]) > WIDTH):
            indent = depth + 1
        if indent is not None and gap.isspace():
            lines.append("  " * indent + text)
        else:
            lines[-1] += gap + text
        brackets += (kind == Kind.L_PAREN) - (kind == Kind.R_PAREN)
        opened = [*opened, token.start] if kind == Kind.CASE else opened[:-1] if kind == Kind.END else opened
        after, previous = token.end + 1, kind
    return "\n".join(lines)
