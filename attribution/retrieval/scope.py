"""The documents that a trace searches."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from attribution.core.errors import InputError
from attribution.corpus.document import Parts, turns_to_text
from attribution.store.build import Build
from attribution.store.contents import Contents, read_contents


@dataclass(frozen=True)
class Scope:
    build: Build
    where: str | None
    eligible: pa.ChunkedArray
    """The content hashes of the documents that meet the SQL condition `where`."""

    @classmethod
    def of(cls, build: Build, where: str | None) -> "Scope":
        if not len(keys := build.keys(where)):
            raise InputError(f"--where {where} matches no document. Try the condition in `attribution sql`.")
        return cls(build, where, keys)

    @property
    def is_whole(self) -> bool:
        """Whether the scope covers everything that the model was trained on."""
        return not self.build.missing_documents and len(self.eligible) == self.build.manifest.counts.documents

    @cached_property
    def reference(self) -> Contents:
        """The build's random sample of the whole corpus, whatever the condition."""
        return read_contents(self.build.whitening.reference)

    @cached_property
    def reference_texts(self) -> list[str]:
        documents = self.reference.values()
        return ["\n".join(turns_to_text(part.body.turns) for part in parts) for parts in documents]

    def sample(self, count: int) -> dict[str, Parts]:
        """Eligible documents that were trained on, chosen by content hash."""
        query = """SELECT DISTINCT content_hash FROM documents SEMI JOIN eligible USING (content_hash)
            WHERE trained_on AND trained_tokens > 0 ORDER BY content_hash LIMIT $count"""
        keys = [key for [key] in self.build.scan(query, {"count": count}, self.eligible)]
        parts = {document.content_hash: document.parts for document in self.build.documents(keys)}
        return {key: parts[key] for key in keys}
