"""Runs of the real TRL on a tiny model, and the chat templates of real models that it carries."""

from importlib.resources import files

from datasets import Dataset
from peft import LoraConfig

import tiny

MARKUP = {
    "qwen3": ["<think>", "</think>"],
    "gptoss": ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>", "<|call|>"],
    "llama3_2": ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
    "gemma3": ["<start_of_turn>", "<end_of_turn>"],
    "deepseek_r1_distill": ["<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>", "<think>", "</think>"],
}


def real_tokenizer(family):
    """The tiny vocabulary, under that family's template."""
    words = tiny.tokenizer((files("trl") / "chat_templates" / f"{family}.jinja").read_text("utf-8"))
    words.add_special_tokens({"bos_token": "<|endoftext|>"})
    for tag in MARKUP.get(family, []):
        words.add_tokens([tag], special_tokens="think" not in tag)
    return words


def trainer_for(method, model, rows, output, tokenizer=None, lora=True, **arguments):
    """As a user would make it. Saving it leaves the folder that training would."""
    import trl

    config = getattr(trl, f"{method}Config")(output, use_cpu=True, bf16=False, report_to=[], **arguments)
    return getattr(trl, f"{method}Trainer")(
        model,
        args=config,
        train_dataset=Dataset.from_list(rows, on_mixed_types="use_json"),
        processing_class=tokenizer or tiny.tokenizer(),
        peft_config=LoraConfig(r=2, target_modules=["q_proj"]) if lora else None,
    )
