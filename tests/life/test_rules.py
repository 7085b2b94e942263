import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.algorithms.life._hensel import NAMES
from accel.algorithms.life._rules import CONWAY, Rule, RuleString, is_history, parse_rule

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "birth", "survival"),
    [
        ("B3/S23", {3}, {2, 3}),
        ("b3s23", {3}, {2, 3}),
        ("S23/B3", {3}, {2, 3}),
        ("s32b3", {3}, {2, 3}),
        (" B3 / S23 ", {3}, {2, 3}),
        ("Life", {3}, {2, 3}),
        ("LIFE", {3}, {2, 3}),
        ("B2/S", {2}, set()),
        ("B234", {2, 3, 4}, set()),
        ("23/36", {3, 6}, {2, 3}),
        ("/2", {2}, set()),
        ("23/", set(), {2, 3}),
        ("B/S", set(), set()),
        ("B012345678/S08", set(range(9)), {0, 8}),
    ],
)
def test_notations(text, birth, survival):
    assert parse_rule(text) == RuleString(Rule(frozenset(birth), frozenset(survival)), None, None, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("B3/S23:T30,20", ("torus", 30, 20, False)),
        ("23/3:p30,20", ("dead", 30, 20, False)),
        ("Life:T10", ("torus", 10, 10, False)),
        ("B3/S23:T0,20", ("torus", 0, 20, False)),
        ("B3/S23:P30,0", ("dead", 30, 0, False)),
        ("LifeHistory", (None, None, None, True)),
        ("lifehistory:T31,20", ("torus", 31, 20, True)),
    ],
)
def test_suffixes_and_history(text, expected):
    *grid, history = expected
    assert (parse_rule(text), is_history(text)) == (RuleString(CONWAY, *grid), history)


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("B3/S23:T30+7,20", "shifted torus"),
        ("B3/S23:T30,20-1", "shifted torus"),
        ("LifeHistory:K40*,20", "Klein bottle"),
        ("B3/S23:C30,20", "cross-surface"),
        ("B3/S23:S30", "sphere"),
        ("B39/S23", "digit 9"),
        ("239/3", "digit 9"),
        ("B1a/S12", "no neighbourhood 1a; the letters of 1 are ce"),
        ("B3/S5z", "no neighbourhood 5z"),
        ("B3/S8c", "8 takes no letters"),
        ("B2-/S12", "such as B3/S23"),
        ("B2a-c/S12", "such as B3/S23"),
        ("B2a/S12/C3", "Generations"),
        ("B2o3m/S2H", "hexagonal"),
        ("B2-a/S12History", "more than two states"),
        ("MAPARYXfhZofugWaH7oaIDogBZofuhogOiAaIDogIAAgAAW", "MAP rules"),
        ("W22", "one-dimensional"),
        ("345/2/4", "Generations"),
        ("/2/3", "Generations"),
        ("B2/S345/C4", "Generations"),
        ("g4b2s345", "Generations"),
        ("B2/S34H", "hexagonal"),
        ("b2/s013v", "von Neumann"),
        ("R5,C0,M1,S34..58,B34..45,NM", "Larger than Life"),
        ("HighLife", "named rules"),
        ("Seeds", "named rules"),
        ("BriansBrain", "named rules"),
        ("", "such as B3/S23"),
        ("23", "such as B3/S23"),
        ("B3/B3", "such as B3/S23"),
        ("B\N{ARABIC-INDIC DIGIT THREE}/S23", "rule"),
        ("B3/S23:", "suffix"),
        ("B3/S23:T-3,4", "suffix"),
        ("B3/S23:T30,", "suffix"),
        ("B3/S23:T" + "9" * 5000, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_the_feature(text, feature):
    with pytest.raises(accel.InputError, match=feature):
        parse_rule(text)


def test_text_of_a_rule():
    assert str(CONWAY) == "B3/S23"
    assert str(Rule(frozenset({8, 0, 3}), frozenset())) == "B038/S"


@quick
@given(st.frozensets(st.integers(0, 8)), st.frozensets(st.integers(0, 8)))
def test_every_rule_reads_back(birth, survival):
    rule = Rule(birth, survival)
    assert parse_rule(str(rule)).rule == rule


@quick
@given(st.text() | st.text("BSbs0123489/:TPK,+-hvac "))
def test_any_text_is_a_rule_or_an_input_error(text):
    try:
        rule = parse_rule(text).rule
    except accel.InputError as error:
        assert "rule" in str(error)
    else:
        assert rule.birth | rule.survival <= {*range(9), *NAMES.values()}
