"""Tests tritc serve through the official openai and anthropic packages. .ci/clients runs it.

usage: client.py TRITC RANDOM_MODEL AGENT_MODEL
"""

import json
import math
import re
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, Literal

import anthropic
import openai
import pydantic

TRITC, MODEL, AGENT = sys.argv[1:]
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tell me of the river."}]
CHAT = {"model": "tiny", "messages": MESSAGES, "max_tokens": 24, "seed": 1}


def run(*flags):
    """Returns what tritc run makes of a request."""
    command = [TRITC, "run", "--model", MODEL, "--json", "--max-tokens", "24", *flags]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run_chat(seed=1):
    return run("--chat", "--system", MESSAGES[0]["content"], "--prompt", MESSAGES[1]["content"], "--seed", str(seed))


def stop(server: subprocess.Popen) -> None:
    server.terminate()
    _, messages = server.communicate(timeout=60)
    assert server.returncode == 0 and not messages, (server.returncode, messages)


def serve(model: str) -> str:
    """Returns the address of a server that lasts until the tests are over."""
    command = [TRITC, "serve", "--model", model, "--listen", "127.0.0.1:0", "--api-key", "secret", "--max-body", "1MB", "--quiet"]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    unittest.addModuleCleanup(stop, server)
    return re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]


def connect_openai(address: str) -> openai.OpenAI:
    http = openai.DefaultHttpxClient(trust_env=False)  # no proxy
    return openai.OpenAI(base_url=address + "/v1", api_key="secret", max_retries=0, timeout=60, http_client=http)


def valid(answer: pydantic.BaseModel) -> pydantic.BaseModel:
    """The packages build their types without checking them, so check."""
    type(answer).model_validate(answer.to_dict())
    return answer


class RandomModel(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        global client
        client = connect_openai(serve(MODEL))

    def test_models(self):
        self.assertEqual([valid(m).id for m in client.models.list()], ["tiny"])
        self.assertEqual(client.models.retrieve("tiny").id, "tiny")

    def test_completion(self):
        want, request = run("--prompt", "water", "--seed", "2"), {"model": "tiny", "prompt": "water", "max_tokens": 24, "seed": 2}
        answer = valid(client.completions.create(**request, logprobs=2))
        self.assertEqual(answer.choices[0].text, want["text"])
        self.assertEqual(len(answer.choices[0].logprobs.token_logprobs), len(want["ids"]))
        self.assertEqual((answer.usage.prompt_tokens, answer.usage.completion_tokens), (len(want["prompt_ids"]), len(want["ids"])))
        self.assertEqual("".join(c.choices[0].text for c in client.completions.create(**request, stream=True)), want["text"])

    def test_chat(self):
        want = run_chat()["text"]
        answer = valid(client.chat.completions.create(**CHAT))
        self.assertEqual(answer.choices[0].message.content, want)
        stop = re.findall(r"[a-z]{2}", want)[-1]
        stopped = client.chat.completions.create(**CHAT, stop=[stop]).choices[0]
        self.assertEqual((stopped.message.content, stopped.finish_reason), (want[: want.index(stop)], "stop"))

    def test_chat_stream(self):
        chunks = [valid(c) for c in client.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True})]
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
        choice = valid(client.chat.completions.create(**CHAT, temperature=0, logprobs=True, top_logprobs=3)).choices[0]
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
            try:
                answer = client.chat.completions.parse(**request, response_format=Trip)
            except openai.LengthFinishReasonError as error:  # the value was closed early to fit, and the server says so
                answer = error.completion
            Trip.model_validate_json(answer.choices[0].message.content)
            answer = client.chat.completions.create(**request, response_format={"type": "json_object"})
            self.assertIsInstance(json.loads(answer.choices[0].message.content), dict)

    def test_embeddings(self):
        packed = client.embeddings.create(model="tiny", input=["water", "stone"])  # the package asks for base64
        floats = valid(client.embeddings.create(model="tiny", input="stone", encoding_format="float"))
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


class Agent(unittest.TestCase):
    """Each protocol goes once round a tool loop, whole and streamed, and sends the answer back as its package gave it."""

    QUESTION: ClassVar = {"role": "user", "content": "Will it rain?"}
    SCHEMA: ClassVar = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city", "days"]}
    FIRST = ("A forecast would tell.", "One moment.", "weather", {"city": "Zürich", "days": 21})
    RESULT = "~18 degrees"
    SECOND = "It is mild."

    @classmethod
    def setUpClass(cls) -> None:
        address = serve(AGENT)
        cls.openai = connect_openai(address)
        http = anthropic.DefaultHttpxClient(trust_env=False)
        cls.anthropic = anthropic.Anthropic(base_url=address, api_key="secret", max_retries=0, timeout=60, http_client=http)

    def test_chat(self) -> None:
        def whole(**request: object) -> openai.types.chat.ChatCompletion:
            return valid(self.openai.chat.completions.create(**request))

        def streamed(**request: object) -> openai.types.chat.ChatCompletion:
            with self.openai.chat.completions.stream(**request) as stream:
                return stream.get_final_completion()

        request = {"model": "m", "tools": [{"type": "function", "function": {"name": "weather", "parameters": self.SCHEMA}}]}
        for ask in whole, streamed:
            choice = ask(**request, messages=[self.QUESTION]).choices[0]
            message = choice.message
            (call,) = message.tool_calls
            self.assertEqual((message.reasoning_content, message.content, call.function.name, json.loads(call.function.arguments)), self.FIRST)
            self.assertEqual(choice.finish_reason, "tool_calls")
            result = {"role": "tool", "tool_call_id": call.id, "content": self.RESULT}
            self.assertEqual(ask(**request, messages=[self.QUESTION, message, result]).choices[0].message.content, self.SECOND)

    def test_responses(self) -> None:
        def whole(**request: object) -> openai.types.responses.Response:
            return valid(self.openai.responses.create(**request))

        def streamed(**request: object) -> openai.types.responses.Response:
            for event in self.openai.responses.create(**request, stream=True):
                valid(event)
            with self.openai.responses.stream(**request) as stream:
                return stream.get_final_response()

        request = {"model": "m", "store": False, "tools": [{"type": "function", "name": "weather", "parameters": self.SCHEMA}]}
        for ask in whole, streamed:
            first = ask(**request, input=[self.QUESTION])
            thought, _, call = first.output
            self.assertEqual((thought.content[0].text, first.output_text, call.name, json.loads(call.arguments)), self.FIRST)
            result = {"type": "function_call_output", "call_id": call.call_id, "output": self.RESULT}
            self.assertEqual(ask(**request, input=[self.QUESTION, *first.output, result]).output_text, self.SECOND)
        with self.assertRaisesRegex(openai.BadRequestError, "store: false"):
            whole(model="m", input="And now?", previous_response_id=first.id)

    def test_messages(self) -> None:
        def whole(**request: object) -> anthropic.types.Message:
            return valid(self.anthropic.messages.create(**request, max_tokens=32000))

        def streamed(**request: object) -> anthropic.types.Message:
            for event in self.anthropic.messages.create(**request, max_tokens=32000, stream=True):
                valid(event)
            with self.anthropic.messages.stream(**request, max_tokens=32000) as stream:
                return stream.get_final_message()

        request = {"model": "m", "system": "Be brief.", "tools": [{"name": "weather", "input_schema": self.SCHEMA}]}
        count = valid(self.anthropic.messages.count_tokens(**request, messages=[self.QUESTION])).input_tokens
        for ask in whole, streamed:
            first = ask(**request, messages=[self.QUESTION])
            thought, text, call = first.content
            self.assertEqual((thought.thinking, text.text, call.name, call.input), self.FIRST)
            self.assertEqual((first.stop_reason, first.usage.input_tokens + first.usage.cache_read_input_tokens), ("tool_use", count))
            answer = {"role": "assistant", "content": first.content}
            result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": self.RESULT}]}
            self.assertEqual(ask(**request, messages=[self.QUESTION, answer, result]).content[-1].text, self.SECOND)
        with self.assertRaisesRegex(anthropic.BadRequestError, r"prompt is too long: \d+ tokens > 8192 maximum"):
            streamed(model="m", messages=[{"role": "user", "content": "word " * 2000}])
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic.with_options(api_key="wrong").messages.count_tokens(**request, messages=[self.QUESTION])


unittest.main(argv=sys.argv[:1], warnings="ignore")  # the package deprecates completions
