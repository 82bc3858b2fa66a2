"""No character in a user's table makes a workbook or a figure unreadable."""

from xml.etree import ElementTree
from zipfile import ZipFile

import anchormap as am
from anchormap.files.writing import xml_text
from anchormap.pages.drawing import picture
from tests.support import save_undrawn

ODD = "\ufffe\uffff\x01\x0b\x1b"


def test_exactly_the_characters_that_a_parser_refuses_are_replaced():
    def parses(character):
        try:
            return ElementTree.fromstring(f"<a>&#{ord(character)};</a>") is not None
        except ElementTree.ParseError:
            return False

    for character in map(chr, [*range(0x100), 0xD7FF, 0xD800, 0xDFFF, 0xE000, *range(0xFFFC, 0x10001), 0x10FFFF]):
        assert (xml_text(character) == character) == parses(character)


def test_both_workbooks_are_well_formed(hospitals, tmp_path):
    table, dictionary = hospitals[0].head(80), hospitals[1]
    table = table.assign(id=table["id"] + ODD + "x").rename(columns={"mortality_1": f"mort{ODD}ality"})
    dictionary = dictionary.replace("mortality_1", f"mort{ODD}ality").assign(group=lambda own: own["group"] + ODD + "x")
    deck = am.make_cards(table, id="id", dictionary=dictionary, cards=6, quiet=True)
    weights = dict.fromkeys(deck.tables["card_groups"]["group"], 1)
    save_undrawn(am.organize(deck, group_weights=weights, map=False, quiet=True), tmp_path)
    for name in ("cards.xlsx", "audit.xlsx"):
        with ZipFile(tmp_path / name) as book:
            texts = [text for part in book.namelist() for text in ElementTree.fromstring(book.read(part)).itertext()]
        assert any(" x" in text for text in texts)


def test_a_figure_is_well_formed():
    svg = picture("odd", "", "", lambda ax: ax.set_title(f"left{ODD}right")).draw()
    assert "left     right" in "".join(ElementTree.fromstring(svg).itertext())
