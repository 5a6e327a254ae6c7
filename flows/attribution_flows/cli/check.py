"""`attribution check`"""

from typing import Annotated

import attribution
from attribution.core.runner import Runner
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.run_summary import print_check
from attribution_flows.cli.terminal import print_json, show_progress


def check(
    report: flags.ReportFile = None,
    corpus: Annotated[list[str] | None, flag("Look in this for faults of set-up. Repeatable.")] = None,
    checkpoint: Annotated[list[str] | None, flag("One between base and tuned. Repeat, in order.")] = None,
    sample: flags.Sample = None,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    base: flags.Base = None,
    precision: flags.Precision = None,
    quantize: flags.Quantize = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    column: flags.Columns = None,
    split: flags.Split = None,
    skip_invalid: flags.SkipInvalid = None,
    train_on: flags.TrainOn = None,
    chat_template: flags.ChatTemplate = None,
    template_argument: flags.TemplateArguments = None,
    max_length: flags.MaxLength = None,
    trainer_record: flags.TrainerRecord = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Say whether a behaviour reproduces, and whether this stage's data can be to blame. Needs no index."""
    options = flags.as_options(locals())
    result = attribution.check(
        report,
        corpus or [],
        checkpoints=checkpoint or [],
        sample=sample,
        prompt=prompt,
        home=home,
        runner=Runner(show_progress),
        **options,
    )
    if as_json:
        print_json(result.model_dump())
    else:
        print_check(result)
