"""The sentences that the terminal and Prefect's artifacts share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attribution.commands.index import BuildSummary
    from attribution.store.watched import WatchResult


def describe_build(build: "BuildSummary") -> str:
    return (
        f"Build {build.build_id} holds {build.documents:,} documents: {build.added:,} added, "
        f"{build.changed:,} changed, {build.removed:,} removed, {build.skipped:,} skipped."
    )


def describe_watch(result: "WatchResult") -> str:
    if result.error:
        return f"{result.name}: not traced. {result.error}"
    if not result.run_id:
        return f"{result.name}: to be traced after the next rebuild."
    news = f"new among the best: {', '.join(result.new_doc_ids)}" if result.new_doc_ids else "nothing new"
    return f"{result.name}: run {result.run_id}, {news}."
