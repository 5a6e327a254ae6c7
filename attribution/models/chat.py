"""Asking a chat model many short questions, on this machine or at an OpenAI-compatible endpoint."""

import logging
import os
import re
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import AnyHttpUrl

from attribution.checkpoints.checkpoint import find_stage
from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import LossSettings, ModelSettings
from attribution.core.user_cache import make_user_cache
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_for_inference
from attribution.tokenization.encoding import load_encoder

if TYPE_CHECKING:
    import openai

logger = logging.getLogger(__name__)

KEY_VARIABLE = "ATTRIBUTION_API_KEY"
ATTEMPTS = 6
TIMEOUT_SECONDS = 300
REQUESTS_AT_ONCE = 8
THINKING_TOKENS = 8192
"""Room for a reasoning model's thoughts, which count towards the limit on its answer."""
REFUSALS, HARMLESS_QUESTION = (400, 403, 413, 422), "Is water wet? Answer yes or no."
THOUGHT = re.compile(r"\A(.*</think>|\s*<think>.*)", re.DOTALL)
"""Matches reasoning that a server leaves in the answer, whether finished or cut off."""


class ChatModel(Protocol):
    name: str

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[str]: ...


def chat_model(name: str, endpoint: str | None) -> ChatModel:
    return EndpointModel(name, endpoint) if endpoint else LocalModel(name)


class LocalModel:
    def __init__(self, name: str) -> None:
        self.name, self._settings = name, ModelSettings(model=name)
        self._stage = find_stage(self._settings)

    @cached_property
    def model(self) -> LanguageModel:
        return load_for_inference(
            self._stage.tuned, self._settings, load_encoder(self._stage, LossSettings())
        )

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[str]:
        return [
            reply.text
            for reply in generate_replies(self.model, list(map(asking_in_chat, questions)), max_tokens)
        ]


class EndpointModel:
    """A model at an OpenAI-compatible endpoint. Answers are cached on arrival, so none is paid for twice."""

    def __init__(self, name: str, endpoint: str) -> None:
        try:
            AnyHttpUrl(endpoint)
        except ValueError:
            raise InputError(
                f"--endpoint {endpoint} is not a URL. Write it as http://HOST:PORT/v1."
            ) from None
        self.name = name
        self._base_url = endpoint.rstrip("/").removesuffix("/chat/completions")
        self._url = f"{self._base_url}/chat/completions"
        # Learned from the endpoint's replies, since a model's name does not tell.
        self._limit_name, self._takes_temperature = "max_tokens", True
        self._room: int | None = None

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[str]:
        import openai  # Slow to load, and most commands never need it.

        distinct = list(dict.fromkeys(questions))
        # The client insists on a key. Each request sets its own, or none.
        client = openai.OpenAI(
            base_url=self._base_url, api_key="unused", max_retries=ATTEMPTS - 1, timeout=TIMEOUT_SECONDS
        )
        with client, ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            answers = pool.map(lambda question: self._cached(client, question, max_tokens), distinct)
            answered = dict(zip(distinct, answers, strict=True))
        if empty := sum(not answer.strip() for answer in answered.values()):
            logger.warning("%s left %d of %d questions unanswered.", self.name, empty, len(answered))
        return [answered[question] for question in questions]

    def _cached(self, client: "openai.OpenAI", question: str, max_tokens: int) -> str:
        key = fingerprint(self._url, self.name, question, max_tokens)
        with closing(_open_cache()) as cache:
            found = cache.execute("SELECT answer FROM answers WHERE key = ?", [key]).fetchone()
            if found and (answer := THOUGHT.sub("", found[0])).strip():
                return answer
            if (answer := self._request(client, question, max_tokens)).strip():
                cache.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", [key, answer])
        return answer

    def _request(self, client: "openai.OpenAI", question: str, max_tokens: int) -> str:
        import openai

        key = os.environ.get(KEY_VARIABLE, "").strip()
        # The account that OPENAI_* variables name must not be shown to someone else's server.
        account = dict.fromkeys(["Authorization", "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        options = self._options(max_tokens)
        try:
            choice = client.chat.completions.create(
                model=self.name,
                messages=[{"role": "user", "content": question}],
                extra_headers=account | {"Authorization": f"Bearer {key}"} if key else account,
                **options,
            ).choices[0]
            answer = THOUGHT.sub("", str(choice.message.content or ""))
        except (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError) as error:
            raise InputError(
                f"{self._url} kept failing ({first_line(error.__cause__ or error)}). Check that server, "
                "and run this again: the answers so far are kept."
            ) from error
        # The client does not validate replies, so one of another shape fails where it is read.
        except (openai.APIError, ValueError, AttributeError, LookupError, TypeError) as error:
            if isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError):
                self._heed(str(error), options, max_tokens)
                if self._options(max_tokens) != options:
                    return self._request(client, question, max_tokens)
            # A filter or a limit on length refuses one text. A wrong name or key refuses a harmless one too.
            if getattr(error, "status_code", None) in REFUSALS and question != HARMLESS_QUESTION:
                self._request(client, HARMLESS_QUESTION, max_tokens)
                return ""
            raise InputError(
                f"{self._url} gave no reply ({first_line(error)}). "
                f"Check --endpoint, the model's name {self.name!r}, and the key in {KEY_VARIABLE}."
            ) from error
        if not answer.strip() and choice.finish_reason != "stop":
            self._make_room()
            if self._options(max_tokens) != options:
                return self._request(client, question, max_tokens)
        return answer

    def _options(self, max_tokens: int) -> dict[str, Any]:
        limit = {self._limit_name: max_tokens + (self._room or 0)}
        return limit | {"temperature": 0} if self._takes_temperature else limit

    def _make_room(self) -> None:
        if self._room is None:
            self._room = THINKING_TOKENS

    def _heed(self, refusal: str, sent: dict[str, Any], max_tokens: int) -> None:
        """Drops or reduces the option that the endpoint refused. None is restored, so the retries end."""
        room = (sent.get("max_tokens") or sent["max_completion_tokens"]) - max_tokens
        if re.search(r"context|too large|exceed", refusal):
            if room:
                self._room = min(self._room or 0, room // 2)
        elif "temperature" in refusal and "temperature" in sent:
            self._takes_temperature = False
        elif "max_tokens" in refusal:
            self._limit_name = "max_completion_tokens"
            self._make_room()


def _open_cache() -> sqlite3.Connection:
    cache = sqlite3.connect(make_user_cache() / "answers.sqlite", timeout=60, isolation_level=None)
    cache.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")
    return cache
