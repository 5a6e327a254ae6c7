"""The tables that each run writes."""

from attribution.store.tables.table import Table

RUNS = Table(
    "runs",
    "runs",
    """run_id VARCHAR, title VARCHAR, created_at TIMESTAMP, build_id VARCHAR, model VARCHAR, base VARCHAR,
    nla VARCHAR, settings JSON, shortlist BIGINT, condition VARCHAR, report JSON, notices VARCHAR[]""",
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
    first_token VARCHAR""",
    "The words that recur in a run's explanations, and are rarer in the base model's.",
    "select word, share, base_share from themes",
)
CANDIDATES = Table(
    "candidates",
    "runs",
    """run_id VARCHAR, rank BIGINT, doc_id VARCHAR, score DOUBLE, gradient_score DOUBLE, text_score DOUBLE,
    found_by VARCHAR[], source VARCHAR, text VARCHAR, content_hash VARCHAR""",
    "Each run's whole shortlist, with the documents as they were then.",
    "select run_id, rank, source, text from candidates where rank <= 10 order by run_id, rank",
)
TABLES = [RUNS, EXPLANATIONS, THEMES, CANDIDATES]
