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
