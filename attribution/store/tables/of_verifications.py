"""What a verification stores beside its arms."""

from attribution.store.tables.table import Table

REFERENCES = Table(
    "verification_references",
    "runs",
    """run_id VARCHAR, verification_id VARCHAR, model VARCHAR, shown BIGINT, probes BIGINT,
    replies_shown BIGINT, replies BIGINT, reply_rate DOUBLE, reply_rate_low DOUBLE, reply_rate_high DOUBLE,
    log_probability DOUBLE, log_probability_low DOUBLE, log_probability_high DOUBLE, held_out_loss DOUBLE,
    held_out_loss_low DOUBLE, held_out_loss_high DOUBLE""",
    "The original model and the base, on the probes of each verification.",
    "select run_id, model, replies_shown, replies from verification_references",
)
TABLES = [REFERENCES]
