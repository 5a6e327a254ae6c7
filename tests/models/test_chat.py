import pytest

from attribution import InputError
from attribution.models.chat import ATTEMPTS, KEY_VARIABLE, EndpointModel


def test_passing_faults_are_retried_and_answers_are_never_asked_for_twice(endpoint, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "secret")
    endpoint.failures = [429, 503]
    assert EndpointModel("m", endpoint.url).answer(["a"], 5) == ["A"]
    assert EndpointModel("m", endpoint.url + "/").answer(["b", "a", "b"], 5) == ["B", "A", "B"]
    assert [request["messages"][0]["content"] for request in endpoint.requests] == ["a", "a", "a", "b"]
    assert {(r["path"], r["key"]) for r in endpoint.requests} == {("/v1/chat/completions", "Bearer secret")}
    EndpointModel("another", endpoint.url).answer(["a"], 5)
    assert len(endpoint.requests) == 5


@pytest.mark.parametrize(
    ("failures", "message"), [([401], KEY_VARIABLE), ([500] * ATTEMPTS, "so far are kept")]
)
def test_a_lasting_fault_gets_one_message(endpoint, failures, message):
    endpoint.failures = list(failures)
    with pytest.raises(InputError, match=message):
        EndpointModel("m", endpoint.url).answer(["a"], 5)
    assert len(endpoint.requests) == len(failures)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"error": "busy"}', b'{"choices": []}', b"[]"])
def test_a_reply_of_another_shape_gets_one_message(endpoint, body):
    endpoint.body = body
    with pytest.raises(InputError, match=r"gave no reply.*Check --endpoint"):
        EndpointModel("m", endpoint.url).answer(["a"], 5)


def test_an_openai_account_is_not_shown_to_the_endpoint(endpoint, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    assert EndpointModel("m", endpoint.url).answer(["a"], 5) == ["A"]
    (request,) = endpoint.requests
    assert request["key"] is None
    assert "private" not in request["headers"]


@pytest.mark.parametrize("url", ["127.0.0.1:8000/v1", "http://127.0.0.1:PORT/v1"])
def test_an_endpoint_must_be_a_url(url):
    with pytest.raises(InputError, match="is not a URL"):
        EndpointModel("m", url)
