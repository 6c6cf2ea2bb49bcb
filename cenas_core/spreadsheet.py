"""Text that stays text in a spreadsheet."""

import re

_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "']*+[=+\-@＝＋－＠])|^(?=[\t\r\n])""")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return _FORMULA.sub("'", text)
