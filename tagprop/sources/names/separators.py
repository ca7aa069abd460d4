"""The marks between the tags of a list. Each script has its own comma and semicolon."""

# Those of Latin, of Chinese and Japanese, of Arabic and Persian, of Armenian and of Amharic.
COMMAS = ",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}\N{HALFWIDTH IDEOGRAPHIC COMMA}\N{ARABIC COMMA}"
COMMAS += "\N{ARMENIAN COMMA}\N{ETHIOPIC COMMA}"
SEMICOLONS = ";\N{FULLWIDTH SEMICOLON}\N{ARABIC SEMICOLON}\N{ETHIOPIC SEMICOLON}"

_ALL_FORMS = {",": COMMAS, ";": SEMICOLONS}


def split_at(text: str, separator: str) -> list[str]:
    """A comma or a semicolon stands for those of every script."""
    if not text.isascii():
        for form in _ALL_FORMS.get(separator, ""):
            text = text.replace(form, separator)
    return text.split(separator)


def holds(text: str, separator: str) -> bool:
    return len(split_at(text, separator)) > 1
