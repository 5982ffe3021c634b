"""Words for messages."""


def counted(number: int, noun: str) -> str:
    """Such as "1 game" or "2 games"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
