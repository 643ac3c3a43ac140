"""Figures and tables as text."""


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def table(head: str, texts: int, rows: list[list[str]]) -> str:
    """The first `texts` columns are aligned left, and the others right."""
    rule = "|---" * texts + "|--:" * (head.count("|") + 1 - texts) + "|"
    return "\n".join([f"| {head} |", rule, *(f"| {' | '.join(row)} |" for row in rows)])
