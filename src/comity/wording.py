"""Numbers in sentences."""


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def percent(share: float) -> str:
    """With enough digits that only none is 0%, and only all is 100%."""
    rest, digits = 100 * min(share, 1 - share), 0
    while 0 < rest * 10**digits < (1 if digits else 9.95) and digits < 6:
        digits += 1
    return f"{share:.{digits}%}"
