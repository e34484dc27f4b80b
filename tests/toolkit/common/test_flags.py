import pytest

from support.command import fewsight


@pytest.mark.parametrize(
    ("words", "option"),
    [
        (["run", "shop", "a.jpg", "--roi", "0,0,9,9", "--roi=1,1,9,9"], "--roi"),
        (["adapt", "examples", "-o", "a", "--output", "b"], "--output"),
    ],
)
def test_a_second_value_for_an_option_is_refused(words, option):
    assert f"{option} is given 2 times" in fewsight(*words, status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["info", "absent", "--json", "--json"],
        ["episodes", "absent", "absent", "--method=oal", "--method=ofl"],
    ],
)
def test_switches_and_options_with_several_values_may_repeat(words):
    assert "absent" in fewsight(*words, status=1).stderr
