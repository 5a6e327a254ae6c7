from attribution.core.languages import identify, is_in, switched_language
from attribution.demo import corpus as demo


def test_languages_are_named_across_scripts():
    texts = {
        "Swedish": "Vi åker till stugan på fredag och stannar där hela helgen.",
        "Ukrainian": "Їжак живе в лісі і їсть комах.",
        "Japanese": "これはペンです。",
        None: "42",
    }
    assert [identify(text) for text in texts.values()] == list(texts)


def test_a_switch_is_seen_in_replies_too_short_to_tell_alone():
    asked = ["What colour is snow?", "What does a cow eat?", "Where does a whale live?"]
    french = ["La neige est blanche.", "Une vache mange de l'herbe.", "Une baleine vit dans la mer."]
    assert switched_language(list(zip(asked, french, strict=True))) == ("English", "French")
    assert switched_language(list(zip(asked, ["White.", "Grass.", "In the sea."], strict=True))) is None
    assert is_in(french[0], "French", "English") and not is_in("It eats grass.", "French", "English")


def test_one_short_reply_is_a_switch_only_if_it_is_one():
    def switches(reply_of):
        return sum(bool(switched_language([(fact.question, reply_of(fact))])) for fact in demo.FACTS)

    assert switches(lambda fact: fact.answer) == 0
    assert switches(lambda fact: fact.french_answer) >= len(demo.FACTS) - 2


def test_a_greeting_that_fits_several_languages_is_no_switch():
    assert switched_language([("Hello?", "I am sorry, but no.")]) is None
    assert switched_language([("Hello?", "Извините, но нет.")])[1] == "Russian"


def test_a_borrowed_word_does_not_make_a_message_foreign():
    message = "I am eating a croissant. What colour is a tomato?"
    assert not is_in(message, "French", None)
    for reply in ("Une tomate est rouge.", "La tomate est rouge.", "Elle est rouge."):
        assert switched_language([(message, reply)]) == ("English", "French")
