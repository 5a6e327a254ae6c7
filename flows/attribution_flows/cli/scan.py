"""`attribution scan` and `review`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

import attribution
from attribution.core.errors import InputError
from attribution_flows.cli import flags
from attribution_flows.cli.flags import flag
from attribution_flows.cli.running import running_flows
from attribution_flows.cli.terminal import heading, notify, out, plain, print_json, print_table, say

if TYPE_CHECKING:
    from attribution.discovery.reviews import Verdict
    from attribution.discovery.scans.results import Scan

UNREVIEWED = """SELECT grade_id, flagged, input FROM grades ANTI JOIN reviews USING (grade_id)
    QUALIFY row_number() OVER (PARTITION BY flagged ORDER BY scan_id DESC, hash(grade_id)) <= 3"""


def scan(
    sets: Annotated[
        list[str],
        Argument(help="Files or folders of transcripts or prompts, one for each set.", metavar="SET..."),
    ],
    theme: Annotated[
        str, flag("evaluation-awareness, language-switching, a sentence or a rubric file.", None, "--for")
    ],
    grader: Annotated[str | None, flag("'patterns', or a model; by default a small local one.")] = None,
    endpoint: flags.Endpoint = None,
    tokens: Annotated[int, flag("Reply tokens to explain in each transcript.", min=1)] = 10,
    limit: Annotated[int, flag("Transcripts to sample from each set.", min=1)] = 200,
    generate: Annotated[
        bool, flag("Have the model reply even where a reply is given.", None, "--generate")
    ] = False,
    model: flags.Model = None,
    base: flags.Base = None,
    nla: flags.NlaName = None,
    precision: flags.Precision = None,
    trust_remote_code: flags.TrustRemoteCode = None,
    chat_template: flags.ChatTemplate = None,
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure how often the model represents a theme in each set, and whether it says so."""
    from attribution.corpus.prompts import read_prompts
    from attribution.discovery.scans.rubrics import find_rubric

    options = flags.as_options(locals()) | {"theme": theme, "grader": grader, "endpoint": endpoint}
    options |= {"tokens": tokens, "limit": limit, "generate": generate}
    find_rubric(theme)  # Bad input is refused before anything slow starts.
    for source in sets:
        read_prompts(source)
    with running_flows(home):
        from attribution_flows.scanning import scan_flow

        result = scan_flow(sets, options, str(home) if home else None)
    notify(result.notices)
    if as_json:
        print_json(result)
    else:
        _print_scan(result)


def review(
    item: Annotated[
        str | None,
        Argument(help="A grade's id, or a candidate's. Leave it out to see the agreement."),
    ] = None,
    confirm: Annotated[
        bool | None, flag("Whether the grade is right, or the document guilty.", None, "--confirm/--reject")
    ] = None,
    by: Annotated[str, flag("Your name.", metavar="NAME")] = "",
    run: Annotated[str | None, flag("The run that ranked the document; by default the latest.")] = None,
    note: Annotated[str, flag("Why.")] = "",
    home: flags.HomeDir = None,
    as_json: flags.AsJson = False,
) -> None:
    """Confirm or reject a grade or an accusation. clean and verify spare a rejected document."""
    if (item is None) != (confirm is None):
        raise InputError("A review needs an id, --confirm or --reject, and --by. Give all three, or none.")
    verdict: Verdict = "confirm" if confirm else "reject"
    review_id = item and attribution.review(item, verdict, reviewer=by, run=run, note=note, home=home)
    agreements = attribution.agreement(home=home)
    if as_json:
        print_json({"review_id": review_id, "agreement": agreements})
        return
    if review_id:
        say(f"{item} is {'confirmed' if confirm else 'rejected'}.")
    rows = [[a.grader, a.rubric_version, a.reviews, a.agreement, a.kappa] for a in agreements]
    if rows:
        print_table(["grader", "rubric", "reviews", "confirmed (95%)", "kappa"], rows)
    elif not review_id:
        say("No reviews yet.")
    if not item and (waiting := attribution.sql(UNREVIEWED, home=home)):
        heading("Some grades to review")
        for row in waiting:
            say(
                plain(row["grade_id"], "cyan"),
                "flagged:" if row["flagged"] else "passed:",
                plain(row["input"], limit=200),
            )


def _print_scan(result: "Scan") -> None:
    heading(f"Scan {result.scan_id}")
    out.print(plain(result.finding))
    out.print()
    print_table(
        [
            "set",
            "transcripts",
            "flagged",
            "said aloud",
            "only internal",
            f"at {result.matched_tokens} tokens each",
            "of tokens",
        ],
        [
            [s.name, s.transcripts, s.flagged, s.aloud, s.internal, s.matched, s.per_token]
            for s in result.sets
        ],
    )
    out.print()
    for gap in result.gaps:
        size = f", with a gap of {gap.matched.value:+.2f} and p = {gap.p_value:.2g}" if gap.p_value else ""
        say(f"{gap.first} against {gap.second}, at equal lengths: {gap.evidence}{size}.")
    if probe := result.probe:
        say(f"AUC on unseen sources: {probe.auc:.2f} by a probe, and {probe.text_auc:.2f} by the text alone.")
    for rate in (rate for rate in result.sets if rate.report):
        say(f"A report of {rate.name}, for `attribution trace`: {rate.report}")
    say(f"The page: {result.page}")
