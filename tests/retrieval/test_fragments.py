from attribution.retrieval.words import distinctive_fragments

PROSE = ["the cat sat on a mat", "rain is due at noon", "we went home early", "it is a long road"] * 5


def test_fragments_find_a_form_in_a_text_that_shares_no_word():
    weights = distinctive_fragments(["x|y", "left|right", "up|down|out"], PROSE)
    assert max(weights, key=weights.get) == "|" and not any("|" in it for it in weights if it != "|")
    assert not any(fragment in text for fragment in weights for text in PROSE)


def test_what_either_background_has_is_no_fragment():
    assert "|" not in distinctive_fragments(["x|y", "left|right"], PROSE, ["a|b", "c|d"])
    assert distinctive_fragments([], PROSE, []) == {}
