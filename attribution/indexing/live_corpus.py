"""The corpus that some settings name, read from its files rather than from a build."""

from collections.abc import Iterator
from functools import cache

from attribution.checkpoints.checkpoint import find_stage
from attribution.corpus.document import Document
from attribution.corpus.reading import read_corpus
from attribution.store.manifest import IndexSettings
from attribution.tokenization.encoding import Encoder, load_encoder


def current_documents(settings: IndexSettings) -> Iterator[Document]:
    """Streams the corpus's valid documents. The tokenizer is loaded only for pre-tokenised rows."""

    @cache
    def encoder() -> Encoder:
        return load_encoder(find_stage(settings.model), settings.loss, settings.model.trust_remote_code)

    records = read_corpus(settings.corpora, settings.reading, lambda ids: encoder().decode(ids))
    return (record for record in records if isinstance(record, Document))
