"""Lists of words, as people type them and as their tools export them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagprop import InputError
from tagprop.sources.tags.word_list import MAX_BYTES, MAX_WORDS, read_word_list
from tagprop.store.files.locations import Location

PLAIN = [(("heron",), "", []), (("K-114",), "a red tram", []), (("Curie, Marie",), "", [])]
TREE = [
    (("Animals", "Birds"), "", ["Aves"]),
    (("Animals", "Birds", "Heron"), "", ["Ardea", "Reiher"]),
    (("Animals", "Dog"), "", []),
    (("Sea",), "", []),
]


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    words = read_word_list(Location(str(folder / name)), "utf-8")
    return [(word.keyword, word.description, word.synonyms) for word in words]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.txt", "heron\nK-114 = a red tram\nCurie, Marie\n"),
        ("words", "\r\n heron \r\n\r\nK-114\ta red tram\r\nCurie, Marie"),
        ("words.csv", 'heron\nK-114,a red tram\n"Curie, Marie"\n'),
        ("words.csv", "heron;\nK-114;a red tram\nCurie, Marie;\n;\n"),
        ("words.csv", 'tag,description\nheron,\nK-114,a red tram\n"Curie, Marie",\n'),
        (
            "WORDS.CSV",
            "My words;;\n;;\nID;Description;Keyword\n1;;heron\n2;a red tram;K-114\n3;;Curie, Marie\n",
        ),
        ("words.csv", "sep=;\r\n# My words\r\nheron\r\nK-114;a\xa0red  tram\r\nCurie, Marie;\r\n"),
        ("words.txt", "Word\tMeaning\nheron\nK-114\ta red tram\nWord\tMeaning\nCurie, Marie\t\n"),
    ],
)
def test_every_form_of_a_flat_list(tmp_path, name, text, encoding):
    assert read(tmp_path, name, text, encoding) == PLAIN


@pytest.mark.parametrize("indent", ["\t", "  ", "    "])
def test_a_photo_tools_keyword_list(tmp_path, indent):
    text = "[Animals]\n>Birds\n>>{Aves}\n>>Heron\n>>>{Ardea}\n>>>{Reiher}\n>Dog\nSea\n"
    assert read(tmp_path, "keywords.txt", text.replace(">", indent)) == TREE


def test_a_table_gives_hierarchies_and_synonyms_too(tmp_path):
    text = "tag,synonyms\nAnimals|Birds,Aves\nAnimals|Birds|Heron,Ardea; Reiher\nAnimals | Dog,\nSea,"
    assert read(tmp_path, "words.csv", text) == TREE


@pytest.mark.parametrize("above", ["", "\n", "sep=,\n", "My archive\n\n"])
def test_the_header_of_a_single_column_is_no_word(tmp_path, above):
    words = read(tmp_path, "words.csv", f"{above}Keyword\nheron\n\nname\n#sunset\n")
    assert [word[0] for word in words] == [("heron",), ("name",), ("#sunset",)]


def test_a_word_may_be_a_columns_name(tmp_path):
    assert [word[0] for word in read(tmp_path, "words.txt", "label\nname\n")] == [("label",), ("name",)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("words.txt", "\n \n", "lists no words"),
        ("words.txt", "heron, dog, tram", "all its words on one line"),
        ("words.txt", "{Ardea}\nheron", "line 1: the synonym"),
        ("words.csv", "heron,dog,tram\nsea", "row 1: there are more than two cells"),
        ("words.csv", "tag,description\nK-114,a red, old tram", "row 2: there are more cells"),
        ("words.xlsx", "PK", "must be plain text or CSV"),
        pytest.param("words.txt", "a\n" * (MAX_WORDS + 1), "limit of 50,000 words", id="many"),
        pytest.param("words.txt", "a" * (MAX_BYTES + 1), "past the limit", id="large"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@given(st.text('ab,;"\t\n\r |=[]{}', max_size=40), st.sampled_from(["words.txt", "words.csv"]))
def test_any_text_gives_words_or_a_message(tmp_path, text, name):
    try:
        words = read(tmp_path, name, text)
    except InputError as error:
        assert name in str(error)
    else:
        assert all(level and level == level.strip() for keyword, _, _ in words for level in keyword)
