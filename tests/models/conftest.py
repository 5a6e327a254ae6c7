import pytest

import tiny


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A random Llama, with weights large enough for every layer to matter."""
    return tiny.save_model(tmp_path_factory.mktemp("base"), initializer_range=0.1)


@pytest.fixture(scope="session")
def tied_base(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("tied"), initializer_range=0.1, tie_word_embeddings=True)
