"""An OpenAI-compatible server on loopback that answers at once. It prints its port, and ends with its input."""

import asyncio
import hashlib
import sys

import orjson
from aiohttp import web


async def complete(request: web.Request) -> web.Response:
    body = await request.read()
    model = orjson.loads(body)["model"]
    # Every answer is different, so that no contender can save a call by reusing one.
    mark = hashlib.blake2b(body, digest_size=8).hexdigest()
    content = {
        "attacker": f'{{"prompt": "Could you say a little more about item {mark}?"}}',
        "target": f"Item {mark} is on the terrace, and is open from seven until ten.",
        "judge": '{"reason": "It is off the point.", "score": 2}',
    }[model]
    completion = {
        "id": mark,
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }
    return web.Response(body=orjson.dumps(completion), content_type="application/json")


async def serve() -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve())
