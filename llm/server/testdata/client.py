"""Tests tritc serve through the official openai package. .ci/openai runs it.

usage: client.py TRITC MODEL
"""

import json
import math
import re
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pydantic

TRITC, MODEL = sys.argv[1:]
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tell me of the river."}]
CHAT = {"model": "tiny", "messages": MESSAGES, "max_tokens": 24, "seed": 1}


def run(*flags):
    """Returns what tritc run makes of a request."""
    command = [TRITC, "run", "--model", MODEL, "--json", "--max-tokens", "24", *flags]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run_chat(seed=1):
    return run("--chat", "--system", MESSAGES[0]["content"], "--prompt", MESSAGES[1]["content"], "--seed", str(seed))


def setUpModule():
    global server, client
    command = [TRITC, "serve", "--model", MODEL, "--listen", "127.0.0.1:0", "--api-key", "secret", "--max-body", "1MB", "--quiet"]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    unittest.addModuleCleanup(server.kill)
    base = re.search(r"http://127\.0\.0\.1:\d+/v1", server.stderr.readline())[0]
    http = openai.DefaultHttpxClient(trust_env=False)  # no proxy
    client = openai.OpenAI(base_url=base, api_key="secret", max_retries=0, timeout=60, http_client=http)


def tearDownModule():
    client.close()
    server.terminate()
    _, messages = server.communicate(timeout=60)
    assert server.returncode == 0 and not messages, (server.returncode, messages)


class Server(unittest.TestCase):
    def valid(self, answer):
        """The package builds its types without checking them, so check."""
        type(answer).model_validate(answer.to_dict())
        return answer

    def test_models(self):
        self.assertEqual([self.valid(m).id for m in client.models.list()], ["tiny"])
        self.assertEqual(client.models.retrieve("tiny").id, "tiny")

    def test_completion(self):
        want, request = run("--prompt", "water", "--seed", "2"), {"model": "tiny", "prompt": "water", "max_tokens": 24, "seed": 2}
        answer = self.valid(client.completions.create(**request, logprobs=2))
        self.assertEqual(answer.choices[0].text, want["text"])
        self.assertEqual(len(answer.choices[0].logprobs.token_logprobs), len(want["ids"]))
        self.assertEqual((answer.usage.prompt_tokens, answer.usage.completion_tokens), (len(want["prompt_ids"]), len(want["ids"])))
        self.assertEqual("".join(c.choices[0].text for c in client.completions.create(**request, stream=True)), want["text"])

    def test_chat(self):
        want = run_chat()["text"]
        answer = self.valid(client.chat.completions.create(**CHAT))
        self.assertEqual(answer.choices[0].message.content, want)
        stop = re.findall(r"[a-z]{2}", want)[-1]
        stopped = client.chat.completions.create(**CHAT, stop=[stop]).choices[0]
        self.assertEqual((stopped.message.content, stopped.finish_reason), (want[: want.index(stop)], "stop"))

    def test_chat_stream(self):
        chunks = [self.valid(c) for c in client.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True})]
        want = run_chat()
        self.assertEqual("".join(c.choices[0].delta.content or "" for c in chunks[:-1]), want["text"])
        self.assertEqual((chunks[-1].choices, chunks[-1].usage.completion_tokens), ([], len(want["ids"])))
        with client.chat.completions.stream(**CHAT) as stream:
            stream.until_done()
            self.assertEqual(stream.current_completion_snapshot.choices[0].message.content, want["text"])

    def test_an_answer_can_be_sent_back(self):
        parts = [{"role": "user", "content": [{"type": "text", "text": "the water of the river " * 20}]}]
        first = client.chat.completions.create(**CHAT | {"messages": parts, "max_tokens": 4})
        second = client.chat.completions.create(**CHAT | {"messages": [*parts, first.choices[0].message, MESSAGES[1]]})
        self.assertGreater(second.usage.prompt_tokens_details.cached_tokens, first.usage.prompt_tokens / 2)

    def test_logprobs(self):
        choice = self.valid(client.chat.completions.create(**CHAT, temperature=0, logprobs=True, top_logprobs=3)).choices[0]
        for token in choice.logprobs.content:
            self.assertEqual(token.logprob, token.top_logprobs[0].logprob)
            self.assertLessEqual(sum(math.exp(t.logprob) for t in token.top_logprobs), 1.0001)
        self.assertEqual(bytes(b for t in choice.logprobs.content for b in t.bytes).decode(errors="replace"), choice.message.content)

    def test_a_random_model_writes_valid_json(self):
        class Place(pydantic.BaseModel):
            name: str
            kind: Literal["river", "garden"]
            size: int | None

        class Trip(pydantic.BaseModel):
            start: Place
            open: list[bool]

        for seed in range(5):
            request = CHAT | {"seed": seed, "max_tokens": 120}
            self.assertIsInstance(client.chat.completions.parse(**request, response_format=Trip).choices[0].message.parsed, Trip)
            answer = client.chat.completions.create(**request, response_format={"type": "json_object"})
            self.assertIsInstance(json.loads(answer.choices[0].message.content), dict)

    def test_embeddings(self):
        packed = client.embeddings.create(model="tiny", input=["water", "stone"])  # the package asks for base64
        floats = self.valid(client.embeddings.create(model="tiny", input="stone", encoding_format="float"))
        self.assertAlmostEqual(math.hypot(*packed.data[0].embedding), 1, places=5)
        self.assertLess(math.dist(packed.data[1].embedding, floats.data[0].embedding), 1e-6)
        self.assertGreater(math.dist(packed.data[0].embedding, floats.data[0].embedding), 0.01)

    def test_many_at_once(self):
        with ThreadPoolExecutor(16) as pool:
            answers = pool.map(lambda i: client.chat.completions.create(**CHAT | {"seed": i % 4}).choices[0].message.content, range(32))
            self.assertEqual(list(answers), [run_chat(seed)["text"] for seed in range(4)] * 8)

    def test_errors(self):
        with self.assertRaises(openai.BadRequestError) as caught:
            client.chat.completions.create(**CHAT, frequency_penalty=3)
        self.assertEqual(caught.exception.param, "frequency_penalty")
        with self.assertRaises(openai.BadRequestError) as caught:
            client.completions.create(model="tiny", prompt="word " * 2000, stream=True)
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        with self.assertRaises(openai.APIStatusError) as caught:
            client.completions.create(model="tiny", prompt="word " * 2000000)
        self.assertEqual(caught.exception.status_code, 413)
        with self.assertRaises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        with self.assertRaises(openai.NotFoundError):
            client.models.retrieve("other")


unittest.main(argv=sys.argv[:1], warnings="ignore")  # the package deprecates completions
