"""Postage and the like are told from the goods that share their words."""

import pytest

from buyagain.vocabulary.non_goods import non_good_kind

NON_GOODS = {
    "postage": "DOTCOM POSTAGE|Next Day Carriage|Carriage to Ireland|Courier|Royal Mail Tracked 48|DPD Next Day|P&P",
    "fee": "Bank Charges|AMAZON FEE|Pallet charge|Import duty|Late payment interest|Small order surcharge",
    "tip": "Tip|Driver tip|Donation",
    "deposit": "Pallet deposit|Pfand 0,25",
    "gift card": "E-Gift Card|Gift Voucher £20.00|Gutschein 20 EUR",
    "adjustment": "Manual|Adjust bad debt|Price adjustment inv 5531|Account credit|Balance brought forward",
    "fuel": "Unleaded petrol|Diesel|GASOLINE-REG UNLEADED",
}
GOODS = (
    "Carriage lantern|Royal carriage|Tote bag|Tip jar|PG Tips|Gift card holder|Set of 10 mini gift cards|Courier bag|"
    "Royal Mail post box|Manual coffee grinder|Petrol blue vase|Rose Mug - Free Shipping|Heavy duty hook|Pull-ups"
)


@pytest.mark.parametrize("kind", NON_GOODS)
def test_non_goods_are_recognised(kind):
    names = NON_GOODS[kind].split("|")
    assert {name: non_good_kind(name) for name in names} == dict.fromkeys(names, kind)


def test_goods_that_look_like_them_stay():
    assert [name for name in GOODS.split("|") if non_good_kind(name)] == []
