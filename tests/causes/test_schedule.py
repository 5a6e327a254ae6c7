import pytest

import templates
import tiny
from attribution.causes.blame import blamed_exchange
from attribution.causes.replay.schedule import Scheduler
from attribution.corpus.document import Chat, Part
from attribution.ranking.settings import ReplaySettings

FILLER = ["What colour is snow?", "Snow is white."] * 20
ENCODER = templates.encoder("chatml")


def parts(*turns):
    return (Part(body=Chat(kind="chat", **tiny.chat(*turns))),)


def first_token_of_last_reply(*turns):
    return ENCODER.encode(parts(*turns[:-2]))[0].trained_tokens if turns[:-2] else 0


@pytest.mark.parametrize("before", [[], FILLER])
def test_a_row_that_is_too_long_is_cut_around_its_blamed_token(before):
    token = first_token_of_last_reply(*before, "?", "Zork")
    suspects = [(parts(*before, f"Sum {n}?", f"Zork {n}", *FILLER), token) for n in range(20)]
    schedule = Scheduler(ENCODER, [parts("Hi", "Hello")], ReplaySettings()).arm(suspects, [])
    assert len(schedule.suspects) == 12 and schedule.lacks_context == bool(before)
    assert all(len(row) <= 250 and "Zork" in ENCODER.decode(row.ids) for [row] in schedule.suspects)


@pytest.mark.parametrize("cut", [{}, {"max_length": 60, "overlong": "keep_end"}])
def test_a_trained_token_leads_to_its_exchange_however_the_row_was_cut(cut):
    encoder, document = templates.encoder("chatml", **cut), parts(*FILLER, "Sum?", "Zork", "Bye", "Bye")
    [sequence] = encoder.encode(document)
    trained = [token for token, weight in zip(sequence.ids[1:], sequence.weights[1:], strict=True) if weight]
    exchange = blamed_exchange(encoder, document, trained.index(encoder.tokenizer.encode("Zork")[0]))
    assert (exchange.turn, exchange.prompt, exchange.reply) == (41, "Sum?", "Zork")


def test_a_long_pair_keeps_the_start_of_both_replies():
    def pair(number):
        [chosen], [rejected] = (parts(*FILLER, f"Sum {number}?", 300 * word) for word in ("Zork ", "Quux "))
        return chosen, Part(body=rejected.body, sign=-1)

    encoder = templates.encoder("chatml", train_on="last")
    suspects = [(pair(number), 0) for number in range(20)]
    schedule = Scheduler(encoder, [pair(-1)], ReplaySettings()).arm(suspects, [])
    for chosen, rejected in (row for step in schedule.epochs[0] for row in step):
        assert "Zork" in encoder.decode(chosen.ids) and max(chosen.weights) == 1
        assert "Quux" in encoder.decode(rejected.ids) and min(rejected.weights) == -1
