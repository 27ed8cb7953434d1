"""A small OpenAI-compatible server on loopback, to test ops without a model."""

import asyncio
import json
import threading
from collections.abc import Callable
from typing import Any, Self

Request = dict[str, Any]


def last_message(request: Request) -> str:
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def completion(content: str | None, finish_reason: str = "stop") -> dict[str, Any]:
    """Returns a chat completion that has used two prompt tokens and one completion token."""
    message = {"role": "assistant", "content": content}
    return {
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
        "usage": {"prompt_tokens": 2, "completion_tokens": 1, "total_tokens": 3},
    }


def echo(request: Request) -> str:
    """Repeats the last message. Asked for a schema, it fills that in from the message's length."""
    text = last_message(request)
    if (wanted := request.get("response_format")) is None:
        return text
    properties = wanted["json_schema"]["schema"].get("properties", {})
    kinds = {name: described.get("type") for name, described in properties.items()}
    return json.dumps(
        {n: text if kind == "string" else len(text) % 10 for n, kind in kinds.items()}
    )


class StandInServer:
    """Imitates an OpenAI-compatible server on this machine, to test ops without a model.

    It serves in a thread from `start` to `stop`, or inside a `with` block.

    `answer` is given each request. It returns the text, a whole completion, or an error's status.
    Beyond `capacity` requests in flight the server answers 429, and to a wrong `key` 401.
    """

    def __init__(
        self,
        answer: Callable[[Request], str | dict[str, Any] | int] = echo,
        latency: Callable[[Request], float] = lambda request: 0.0,
        capacity: int | None = None,
        key: str | None = None,
    ) -> None:
        self.answer, self.latency, self.capacity, self.key = answer, latency, capacity, key
        self.requests: list[Request] = []
        """The body of each request that has arrived, in order."""
        self.answered: list[str] = []
        """The last message of each request that got a 200."""
        self.throttled = self.in_flight = self.peak = self.port = 0

    @property
    def base_url(self) -> str:
        """The address to give an op as its `base_url`, once the server has started."""
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self) -> Self:
        """Start serving. After a `stop`, it takes the same port again."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def stop(self) -> None:
        """Stop serving, and free the port."""
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def _listen(self) -> None:
        from aiohttp import web

        async def chat(incoming: web.Request) -> web.Response:
            key = incoming.headers.get("Authorization", "").removeprefix("Bearer ")
            reply = await self._reply(await incoming.json(), key)
            if isinstance(reply, int):
                error = {"message": f"status {reply} for the key '{key}'"}
                return web.json_response({"error": error}, status=reply)
            return web.json_response(reply)

        application = web.Application(client_max_size=1 << 30)
        application.router.add_post("/v1/chat/completions", chat)
        self._runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]

    async def _reply(self, request: Request, key: str) -> dict[str, Any] | int:
        self.requests.append(request)
        if self.key not in (None, key):
            return 401
        if self.capacity is not None and self.in_flight >= self.capacity:
            self.throttled += 1
            return 429
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(self.latency(request))
        finally:
            self.in_flight -= 1
        if not isinstance(reply := self.answer(request), int):
            self.answered.append(last_message(request))
        return completion(reply) if isinstance(reply, str) else reply
