import torch

import tiny
from attribution.models.generation import asking, generate_replies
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
