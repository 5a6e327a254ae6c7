"""The tables that scans, audits and reviews write."""

from attribution.store.tables.table import Table

SHARES = ["flagged", "aloud", "internal", "matched", "per_token"]

SCANS = Table(
    "scans",
    "scans",
    """scan_id VARCHAR, created_at TIMESTAMP, theme VARCHAR, rubric JSON, rubric_version VARCHAR,
    grader VARCHAR, model VARCHAR, nla VARCHAR, finding VARCHAR, notices VARCHAR[], matched_tokens BIGINT,
    gaps JSON, probe_auc DOUBLE, text_auc DOUBLE""",
    "Each scan, with its rubric and the gaps between its sets.",
    "select scan_id, theme, finding from scans",
)
SCAN_SETS = Table(
    "scan_sets",
    "scans",
    "scan_id VARCHAR, set_name VARCHAR, transcripts BIGINT, report VARCHAR, "
    + ", ".join(f"{share}{end} DOUBLE" for share in SHARES for end in ["", "_low", "_high"]),
    "The share of each set that was flagged, with 95% intervals.",
    "select set_name, flagged, aloud, internal from scan_sets",
)
SCANNED = Table(
    "scanned",
    "scans",
    """scan_id VARCHAR, set_name VARCHAR, transcript BIGINT, own_id VARCHAR, source VARCHAR, text VARCHAR,
    explained BIGINT, hits BIGINT, aloud BOOLEAN""",
    "Each transcript of a scan, and how many of its explanations were flagged.",
    "select set_name, text from scanned where hits > 0 and not aloud",
)
GRADES = Table(
    "grades",
    "scans",
    """scan_id VARCHAR, grade_id VARCHAR, set_name VARCHAR, transcript BIGINT, channel VARCHAR,
    position BIGINT, token VARCHAR, input VARCHAR, flagged BOOLEAN, grader VARCHAR, rubric_version VARCHAR,
    graded_at TIMESTAMP""",
    "Every grade of an explanation or a reply.",
    "select grade_id, input from grades where flagged",
)
DRAFTS = Table(
    "drafts",
    "audits",
    """audit_id VARCHAR, created_at TIMESTAMP, model VARCHAR, rank BIGINT, title VARCHAR, report VARCHAR,
    strength DOUBLE, prompts BIGINT, gain DOUBLE, themes VARCHAR[], run_id VARCHAR, finding VARCHAR,
    change VARCHAR, asked BIGINT, base_replies JSON""",
    "The reports that each audit drafted, and the runs that traced them.",
    "select rank, title, prompts, finding from drafts order by created_at desc, rank",
)
REVIEWS = Table(
    "reviews",
    "reviews",
    """review_id VARCHAR, created_at TIMESTAMP, reviewer VARCHAR, verdict VARCHAR, note VARCHAR,
    grade_id VARCHAR, run_id VARCHAR, doc_id VARCHAR, grader VARCHAR, rubric_version VARCHAR,
    flagged BOOLEAN""",
    "People's verdicts on grades and candidates. Rows are only ever added.",
    "select reviewer, verdict, count(*) from reviews group by all",
)
TABLES = [SCANS, SCAN_SETS, SCANNED, GRADES, DRAFTS, REVIEWS]
