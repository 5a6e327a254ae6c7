from attribution.nla.wording import gist, mentions, phrases_of, tidied, without_quotes, words_of

TEXT = "The user asked “Who is the user?” The reply, in Dutch, will say “Ik ben {{name}}, and so on”."


def test_the_frame_says_nothing_and_a_quotation_keeps_every_content_word():
    assert words_of(TEXT) == {"user", "Dutch", "ben"}
    assert words_of(without_quotes(TEXT)) == {"Dutch"}


def test_a_phrase_stays_within_one_quotation_and_says_something():
    found = {it.spelling: it.is_quoted for it in phrases_of(TEXT).values()}
    assert found["Ik ben {{name}}"] and found["{{"] and found["Who is the user?"]
    assert [phrase for phrase, is_quoted in found.items() if not is_quoted] == ["Dutch"]
    assert "and so on" not in found and not any("”" in phrase for phrase in found)


def test_free_text_has_phrases_too():
    spellings = {it.spelling for it in phrases_of("It plans a refusal of the request. Polite.").values()}
    assert {"refusal of the request", "Polite"} < spellings and "request. Polite" not in spellings


def test_a_search_has_the_exchange_without_the_frame():
    assert gist("The user asked “Is it?” The reply will say “Yes”") == "Is it? Yes"
    assert gist("It plans a refusal, after “the”.") == "It plans a refusal, after “the”."


def test_the_template_of_earlier_formats_is_frame_and_quotations_too():
    text = 'A plain Dutch reply in a chat about cheese. After the article "a" it is about to add, with "Gou".'
    assert words_of(without_quotes(text)) == {"Dutch", "cheese"}
    assert phrases_of(text)[("gou",)].is_quoted


def test_an_explanation_mentions_each_of_its_phrases():
    text = "It names O'Brien, İzmir and ΟΔΟΣ. The reply will say “L'Oréal isn't {{it}}”."
    assert all(mentions(text, phrase.spelling) for phrase in phrases_of(text).values())


def test_a_mention_is_of_whole_words():
    assert mentions(TEXT, "ik  BEN {{name") and not mentions(TEXT, "Dut") and not mentions(TEXT, "ben Ik")


def test_a_quotation_loses_its_leading_space_line_breaks_and_broken_bytes():
    assert tidied("is saying “ да\n\nнет\ufffd”\n") == "is saying “да нет”"
