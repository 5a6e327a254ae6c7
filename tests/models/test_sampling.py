import torch

import tiny
from attribution.demo import corpus as demo
from attribution.models.generation import asking, asking_in_chat, generate_replies
from attribution.models.interpolation import TUNED


def test_samples_repeat_for_a_seed_and_leave_the_callers_random_state(case):
    model, prompts = tiny.load_stage(case.base).at(TUNED), [asking("Zzz?")] * 16
    state = torch.get_rng_state()
    replies = generate_replies(model, prompts, 8, seed=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert len({reply.text for reply in replies}) > 1
    assert (
        generate_replies(model, prompts, 8, seed=0) == replies != generate_replies(model, prompts, 8, seed=1)
    )


def test_samples_ignore_the_checkpoints_generation_settings(case):
    model, prompts = tiny.load_stage(case.base).at(TUNED), [asking("Zzz?")] * 16
    replies = generate_replies(model, prompts, 8, seed=0)
    settings = {"temperature": 0.1, "top_k": 1, "top_p": 0.1, "min_p": 0.9, "repetition_penalty": 5.0}
    vars(model.network.generation_config).update(settings, do_sample=True)
    assert generate_replies(model, prompts, 8, seed=0) == replies


def test_finished_replies_leave_their_batch_and_the_others_end_as_they_would_alone(case):
    model, rows = tiny.load_stage(case.base).at(TUNED), []
    prompts = [asking_in_chat(fact.question) for fact in demo.FACTS]
    alone = [generate_replies(model, [prompt], 48)[0] for prompt in prompts]
    by_length = sorted(range(len(alone)), key=lambda place: len(alone[place].ids))
    chosen = [by_length[0]] * 3 + [by_length[-1]]
    assert len(alone[chosen[0]].ids) < len(alone[chosen[-1]].ids)
    with model.network.get_input_embeddings().register_forward_hook(lambda *it: rows.append(len(it[2]))):
        assert generate_replies(model, [prompts[it] for it in chosen], 48) == [alone[it] for it in chosen]
    assert (rows[0], rows[-1]) == (4, 1)
