"""What a product's name says about the kind of thing that it is."""

import pytest

from buyagain.vocabulary.product_names import head_of, markers_of


@pytest.mark.parametrize(
    ("name", "noun"),
    [
        ("Bag of Organic Bananas", "banana"),
        ("Lemon Tea, 20 bags", "tea"),
        ("Tuna in Olive Oil", "tuna"),
        ("ROSES REGENCY TEAPOT LARGE", "teapot"),
        ("Strawberries 500g", "strawberry"),
    ],
)
def test_the_head_noun(name, noun):
    assert head_of(name)[-1] == head_of(noun)[-1]


def test_words_for_one_occasion_are_one_marker():
    assert markers_of("Xmas paper chain") == markers_of("Paper Chain Kit 50's Christmas") != markers_of("Skull chain")
