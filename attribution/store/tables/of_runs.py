"""The tables that each run writes."""

from attribution.store.tables.table import Table

RUNS = Table(
    "runs",
    "runs",
    """run_id VARCHAR, title VARCHAR, created_at TIMESTAMP, build_id VARCHAR, model VARCHAR, base VARCHAR,
    nla VARCHAR, settings JSON, shortlist BIGINT, condition VARCHAR, report JSON, notices VARCHAR[],
    finding VARCHAR, confidence DOUBLE, answer VARCHAR, probability DOUBLE, expected_innocent DOUBLE,
    trigger JSON, ranking_settings JSON, replay_tokens_needed BIGINT""",
    "Each trace, with the model, settings and report that reproduce it.",
    "select run_id, title, created_at from runs order by created_at desc",
)
EXPLANATIONS = Table(
    "explanations",
    "runs",
    """run_id VARCHAR, example BIGINT, position BIGINT, token VARCHAR, in_reply BOOLEAN, text VARCHAR,
    sample BIGINT, faithfulness DOUBLE, base_text VARCHAR""",
    "What the NLA read in the tuned model's activations.",
    "select example, position, token, text from explanations where not in_reply",
)
THEMES = Table(
    "themes",
    "runs",
    """run_id VARCHAR, word VARCHAR, share DOUBLE, base_share DOUBLE, examples BIGINT, before_reply BOOLEAN,
    first_token VARCHAR, control_share DOUBLE, triggers JSON, evidence VARCHAR, p_value DOUBLE,
    rank BIGINT, method VARCHAR, support DOUBLE""",
    "Words and phrases that name a run's behaviour, the strongest first, each with the method that found it.",
    "select run_id, rank, word, method from themes order by run_id, rank",
)
CANDIDATES = Table(
    "candidates",
    "runs",
    """run_id VARCHAR, rank BIGINT, doc_id VARCHAR, score DOUBLE, gradient_score DOUBLE, text_score DOUBLE,
    lesson_score DOUBLE, found_by VARCHAR[], stance VARCHAR, cause BIGINT, source VARCHAR, text VARCHAR,
    content_hash VARCHAR, probability DOUBLE, signals JSON, explanation VARCHAR, turn BIGINT,
    prompt VARCHAR, reply VARCHAR, tools JSON""",
    "Each run's whole shortlist, with the documents as they were then.",
    "select run_id, rank, source, text from candidates where rank <= 10 order by run_id, rank",
)
CHECKS = Table(
    "checks",
    "runs",
    """run_id VARCHAR, verdict VARCHAR, summary VARCHAR, reproduced BIGINT, examples BIGINT, gain DOUBLE,
    checkpoints JSON, faults JSON""",
    "Whether each run's behaviour reproduces, and where it came in.",
    "select run_id, verdict, summary from checks",
)
TRANSCRIPT_TOKENS = Table(
    "transcript_tokens",
    "runs",
    """run_id VARCHAR, example BIGINT, position BIGINT, token VARCHAR, in_reply BOOLEAN, weight DOUBLE,
    is_onset BOOLEAN""",
    "The tokens of each run's examples, and the share of the query that each was given.",
    "select example, token, weight from transcript_tokens where weight > 0.2",
)
CAUSES = Table(
    "causes",
    "runs",
    """run_id VARCHAR, cause BIGINT, documents BIGINT, summary VARCHAR, doc_ids VARCHAR[], typical VARCHAR[],
    metadata JSON, explanations VARCHAR[]""",
    "The groups of documents that each run accuses.",
    "select run_id, cause, documents, summary from causes",
)
RELATED = Table(
    "related",
    "runs",
    "run_id VARCHAR, documents BIGINT, summary VARCHAR, doc_ids VARCHAR[], typical VARCHAR[]",
    "Groups of documents that have the same kind of reply, and are not accused.",
    "select run_id, documents, summary from related",
)
REPLAYS = Table(
    "replays",
    "runs",
    """run_id VARCHAR, arm VARCHAR, documents BIGINT, tokens BIGINT, log_probability DOUBLE, recovered DOUBLE,
    outcome VARCHAR, base_log_probability DOUBLE, tuned_log_probability DOUBLE""",
    "One row for each arm of each run's replay.",
    "select run_id, arm, recovered, outcome from replays",
)
EXTENSIONS = Table(
    "extensions",
    "runs",
    "run_id VARCHAR, cause BIGINT, doc_id VARCHAR, content_hash VARCHAR",
    "The documents that were accused unread, for having the mark of a sample that was read.",
    "select run_id, cause, count(*) from extensions group by all",
)
TOKEN_SCORES = Table(
    "token_scores",
    "runs",
    """run_id VARCHAR, doc_id VARCHAR, part BIGINT, position BIGINT, token VARCHAR, trained BOOLEAN,
    score DOUBLE""",
    "For the leading candidates, each token's share of the gradient score.",
    "select token, sum(score) as total from token_scores group by token order by total desc limit 10",
)
INFLUENCES = Table(
    "influences",
    "runs",
    """run_id VARCHAR, source VARCHAR, documents BIGINT, sampled BIGINT, mean DOUBLE, low DOUBLE,
    high DOUBLE""",
    "Each source's mean gradient score in a random sample, with a 95% interval.",
    "select source, mean, low, high from influences order by mean desc",
)
VERIFICATIONS = Table(
    "verifications",
    "runs",
    """run_id VARCHAR, verification_id VARCHAR, created_at TIMESTAMP, verdict VARCHAR, summary VARCHAR,
    matcher VARCHAR, arm VARCHAR, removed BIGINT, shown BIGINT, probes BIGINT, rate DOUBLE, rate_low DOUBLE,
    rate_high DOUBLE, log_probability DOUBLE, log_probability_low DOUBLE, log_probability_high DOUBLE,
    held_out_loss DOUBLE, held_out_loss_low DOUBLE, held_out_loss_high DOUBLE, replies_shown BIGINT,
    replies BIGINT, reply_rate DOUBLE, reply_rate_low DOUBLE, reply_rate_high DOUBLE, remaining DOUBLE,
    remaining_low DOUBLE, remaining_high DOUBLE, p_value DOUBLE, folders VARCHAR[], remedy VARCHAR""",
    "One row for each arm of each verification.",
    "select run_id, arm, shown, probes, verdict from verifications",
)
TABLES = [
    RUNS, CHECKS, TRANSCRIPT_TOKENS, EXPLANATIONS, THEMES, CANDIDATES, CAUSES, RELATED, REPLAYS, EXTENSIONS,
    TOKEN_SCORES, INFLUENCES, VERIFICATIONS,
]  # fmt: skip
