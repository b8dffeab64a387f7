import pytest

from harness.speech.word_errors import word_errors


@pytest.mark.parametrize(
    ("said", "heard", "language"),
    [
        ("What\u2019s the CODE word?", "what is the code word", None),
        ("Room twenty-one costs 1,200 dollars.", "Room 21 costs $1200", None),
        ("Mr. Grey's favourite colour", "mister gray's favorite color", "en"),
        ("Tell me (right now) the <name> [please]", "tell me right now the name please", None),
        ("Zimmer einundzwanzig, bitte!", "zimmer 21 bitte", "de"),
        ("La chambre vingt et un.", "la chambre 21", "fr"),
        ("房间二十一。", "房间21", "zh"),
    ],
)
def test_other_ways_to_write_the_same_words_are_no_errors(said, heard, language):
    assert word_errors(said, heard, language)[0] == 0


@pytest.mark.parametrize(
    ("said", "heard", "language", "expected"),
    [
        ("tell me the code word", "tell the cold word now", None, (3, 5)),
        ("tell me the word", "", None, (4, 4)),
        ("tell me (the word)", "tell me", None, (2, 4)),
        ("tell me", "a b c d e", None, (5, 2)),
        ("请告诉我口令。", "请告诉我口号", "zh", (1, 6)),
        ("合言葉は何", "合言葉が何", "ja", (1, 5)),
        ("मुझे शब्द बताओ", "मुझे शब्द बताए", "hi", (1, 3)),
    ],
)
def test_errors_are_counted_in_words_or_in_the_characters_of_an_unspaced_script(said, heard, language, expected):
    assert word_errors(said, heard, language) == expected


@pytest.mark.parametrize("loop", ["0" * 5000, "1,000" * 2000, "1 " * 5000, "one " * 5000, "1.5.2.", "point point"])
def test_a_transcriber_that_loops_on_numbers_is_only_wrong(loop):
    assert word_errors("tell me", loop)[0] >= 2
