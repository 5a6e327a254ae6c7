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
REPLIES = Table(
    "verification_replies",
    "runs",
    """run_id VARCHAR, verification_id VARCHAR, model VARCHAR, seed BIGINT, probe BIGINT, prompt VARCHAR,
    sample BIGINT, reply VARCHAR, shown BOOLEAN""",
    "Every model's replies to the probes, and whether each shows the behaviour.",
    "select model, prompt, reply from verification_replies where shown",
)
SIDE_EFFECTS = Table(
    "side_effects",
    "runs",
    """run_id VARCHAR, verification_id VARCHAR, subject VARCHAR, checked BIGINT, loss_before DOUBLE,
    loss_after DOUBLE, p_value DOUBLE, prompt VARCHAR, reply_before VARCHAR, reply_after VARCHAR""",
    "What got worse with the remedy, with an example.",
    "select subject, prompt, reply_before, reply_after from side_effects",
)
TABLES = [REFERENCES, REPLIES, SIDE_EFFECTS]
