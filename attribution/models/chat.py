"""Asking a chat model many short questions, on this machine or at an OpenAI-compatible endpoint."""

import os
import sqlite3
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Protocol

import httpx

from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import LossSettings, ModelSettings
from attribution.models.checkpoints import find_stage
from attribution.models.encoding import load_encoder
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model

KEY_VARIABLE = "ATTRIBUTION_API_KEY"
ATTEMPTS = 6
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 60.0
TIMEOUT_SECONDS = 120
REQUESTS_AT_ONCE = 8
PASSING_FAULTS = {408, 409, 429, 500, 502, 503, 504, 529}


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
        return load_language_model(
            self._stage.tuned, self._settings, load_encoder(self._stage, LossSettings())
        )

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[str]:
        return [
            reply.text
            for reply in generate_replies(self.model, list(map(asking_in_chat, questions)), max_tokens)
        ]


class EndpointModel:
    """Every answer is kept in the user's cache as it comes, so none is paid for twice."""

    def __init__(self, name: str, endpoint: str) -> None:
        if not endpoint.startswith(("http://", "https://")):
            raise InputError(f"--endpoint {endpoint} is not a URL. Write it as http://HOST:PORT/v1.")
        self.name = name
        self._url = endpoint.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[str]:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        with httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=TIMEOUT_SECONDS
        ) as client:
            pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
            try:
                distinct = list(dict.fromkeys(questions))
                answers = pool.map(lambda question: self._cached(client, question, max_tokens), distinct)
                answered = dict(zip(distinct, answers, strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return [answered[question] for question in questions]

    def _cached(self, client: httpx.Client, question: str, max_tokens: int) -> str:
        key = fingerprint(self._url, self.name, question, max_tokens)
        with closing(_open_cache()) as cache:
            if found := cache.execute("SELECT answer FROM answers WHERE key = ?", [key]).fetchone():
                return found[0]
            answer = self._request(client, question, max_tokens)
            cache.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", [key, answer])
        return answer

    def _request(self, client: httpx.Client, question: str, max_tokens: int) -> str:
        messages = [{"role": "user", "content": question}]
        body = {"model": self.name, "messages": messages, "max_tokens": max_tokens, "temperature": 0}
        for attempt in range(1, ATTEMPTS + 1):
            wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1)
            try:
                response = client.post(self._url, json=body)
                if response.status_code not in PASSING_FAULTS:
                    return self._read(response)
                fault, asked = f"status {response.status_code}", response.headers.get("Retry-After", "")
                wait = float(asked) if asked.isdecimal() else wait
            except (httpx.RequestError, httpx.InvalidURL) as error:
                fault = first_line(error)
            time.sleep(min(wait, LONGEST_WAIT_SECONDS) * (attempt < ATTEMPTS))
        raise InputError(
            f"{self._url} failed {ATTEMPTS} times ({fault}). Check that server, and run this again: "
            "the answers so far are kept."
        )

    def _read(self, response: httpx.Response) -> str:
        try:
            return str(response.raise_for_status().json()["choices"][0]["message"]["content"] or "")
        except (httpx.HTTPStatusError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self._url} gave status {response.status_code} and no reply ({response.text[:200]!r}). "
                f"Check --endpoint, the model's name {self.name!r}, and the key in {KEY_VARIABLE}."
            ) from error


def _open_cache() -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attribution"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    cache = sqlite3.connect(folder / "answers.sqlite", timeout=60, isolation_level=None)
    cache.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")
    return cache
