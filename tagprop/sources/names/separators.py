"""The punctuation between the tags of a list. Each script has its own comma and semicolon."""

# For Latin script, Chinese and Japanese, Arabic and Persian, Armenian and Amharic.
COMMAS = ",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}\N{HALFWIDTH IDEOGRAPHIC COMMA}\N{ARABIC COMMA}"
COMMAS += "\N{ARMENIAN COMMA}\N{ETHIOPIC COMMA}"
SEMICOLONS = ";\N{FULLWIDTH SEMICOLON}\N{ARABIC SEMICOLON}\N{ETHIOPIC SEMICOLON}"

_ALL_FORMS = {",": COMMAS, ";": SEMICOLONS}


def split_at(text: str, separator: str) -> list[str]:
    """Split a text. As a separator, "," or ";" stands for the comma or semicolon of every script."""
    if not text.isascii():
        for form in _ALL_FORMS.get(separator, ""):
            text = text.replace(form, separator)
    return text.split(separator)


def has_separator(text: str, separator: str) -> bool:
    return len(split_at(text, separator)) > 1
