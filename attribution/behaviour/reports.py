"""Validates and tokenises a report's examples, or makes a report from the model's reply to a prompt."""

from collections.abc import Sequence

from attribution.core.errors import InputError
from attribution.corpus.report import Example, Report
from attribution.models.generation import answered_with, asking, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder, Transcript


def with_examples(report: Report | None) -> Report | None:
    """Refuses a report with no examples, for the commands that have no corpus to draw some from."""
    if report and not report.examples:
        raise InputError(
            "The report has a description and no examples. Add a transcript under 'examples', "
            "or run `attribution trace`, which draws some."
        )
    return report


def report_of_reply(model: LanguageModel, prompt: str) -> Report:
    question = asking(prompt)
    reply = generate_replies(model, [question])[0]
    example = answered_with(question, reply, model.encoder)
    return Report(title=f"The reply to: {prompt}", examples=(example,))


def encode_examples(encoder: Encoder, examples: Sequence[Example]) -> list[Transcript]:
    transcripts = []
    for number, example in enumerate(examples, 1):
        try:
            transcripts.append(encoder.encode_example(example))
        except InputError as error:
            raise InputError(f"Example {number} of the report: {error}") from error
    return transcripts
