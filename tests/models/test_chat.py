from contextlib import closing

import pytest

from attribution import InputError
from attribution.models import chat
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


def refusal(message):
    return 400, {"error": {"message": message, "type": "invalid_request_error"}}


def reply(content, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}


def openai_reasoner(request):
    if "max_tokens" in request:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in request:
        return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
    return reply("Yes") if request["max_completion_tokens"] > 2000 else reply(None, "length")


def small_thinker(request):
    """Has a short context, and leaves its thoughts in the answer."""
    if request["max_tokens"] > 4000:
        return refusal("'max_tokens' or 'max_completion_tokens' is too large for the context length.")
    return reply("<think>No?</think>Yes") if request["max_tokens"] > 500 else reply("<think>No", "length")


@pytest.mark.parametrize("respond", [openai_reasoner, small_thinker])
def test_a_reasoning_model_is_asked_in_its_own_terms_with_room_to_think(endpoint, respond):
    endpoint.respond, model = respond, EndpointModel("m", endpoint.url)
    assert model.answer([str(number) for number in range(20)], 16) == ["Yes"] * 20
    endpoint.requests.clear()
    assert model.answer(["another"], 16) == ["Yes"] and len(endpoint.requests) == 1


def test_an_ordinary_model_is_asked_once_for_a_short_greedy_answer(endpoint):
    endpoint.respond = lambda request: reply("Yes, and", "length")
    assert EndpointModel("m", endpoint.url).answer(["a"], 5) == ["Yes, and"]
    assert [(request["max_tokens"], request["temperature"]) for request in endpoint.requests] == [(5, 0)]


@pytest.mark.parametrize("message", ["The context is too long.", "max_tokens, temperature: no.", "No."])
def test_a_refusal_that_nothing_mends_gets_one_message(endpoint, message):
    endpoint.respond = lambda request: refusal(message)
    with pytest.raises(InputError, match=message):
        EndpointModel("m", endpoint.url).answer(["a"], 5)
    assert sum(request["messages"][0]["content"] == "a" for request in endpoint.requests) <= 3


def test_an_empty_answer_is_neither_kept_nor_believed(endpoint, caplog):
    endpoint.reply = lambda question: None
    assert EndpointModel("m", endpoint.url).answer(["a"], 5) == [""]
    assert "1 of 1 questions unanswered" in caplog.text
    with closing(chat._open_cache()) as cache:
        assert not cache.execute("SELECT * FROM answers").fetchall()
        endpoint.reply = str.upper
        EndpointModel("m", endpoint.url).answer(["a"], 5)
        assert cache.execute("UPDATE answers SET answer = ''").rowcount == 1
    assert EndpointModel("m", endpoint.url).answer(["a"], 5) == ["A"]


@pytest.mark.parametrize("status", [400, 403])
def test_a_text_that_is_filtered_goes_unanswered_and_a_refusal_of_everything_stops(endpoint, status):
    refusal = status, {"error": {"code": "content_filter", "message": "The prompt was filtered."}}
    endpoint.respond = lambda request: refusal if request["messages"][0]["content"] == "b" else (200, None)
    assert EndpointModel("m", endpoint.url).answer(["a", "b", "c"], 5) == ["A", "", "C"]
    endpoint.respond = lambda request: refusal
    with pytest.raises(InputError, match="gave no reply"):
        EndpointModel("m", endpoint.url).answer(["b"], 5)
