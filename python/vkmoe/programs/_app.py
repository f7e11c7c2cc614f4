"""The server's routes."""

import time

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from .. import ArgumentError, ContextError, Error, Model, Sampling, UnsupportedError
from ._access import check_access
from ._command import most_input
from ._refusal import Refusal
from ._requests import ChatRequest, CompletionRequest
from ._responses import Answer
from ._scheduler import Scheduler


async def _read_body(request: Request, most: int) -> bytes:
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "Content-Type must be application/json")
    stated, body = int(request.headers.get("content-length", 0)), bytearray()
    if stated <= most:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                break
        else:
            return bytes(body)
    raise Refusal(413, f"the body has more than {most} bytes, the limit at this --context")


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, HTTPException):
        routes = "GET /v1/models, POST /v1/completions and POST /v1/chat/completions"
        refusal = Refusal(error.status_code, f"{error.detail}: this server has {routes}")
    elif isinstance(error, ContextError):
        refusal = Refusal(400, str(error), code="context_length_exceeded")
    else:
        is_clients = isinstance(error, ArgumentError | UnsupportedError | ClientDisconnect)
        refusal = Refusal(400 if is_clients else 500, str(error))
    return JSONResponse(refusal.body, refusal.status)


def make_app(model: Model, *, name: str, sampling: Sampling, key: str, queue: int) -> FastAPI:
    scheduler = Scheduler(model, queue)
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "vkmoe"}

    async def guard(request: Request) -> None:
        check_access(request.headers, key)

    app = FastAPI(
        openapi_url=None,
        lifespan=scheduler.running,
        dependencies=[Depends(guard)],
        exception_handlers=dict.fromkeys(
            (Refusal, HTTPException, Error, ClientDisconnect), _refuse
        ),
    )

    async def respond(request: Request, kind: type[ChatRequest | CompletionRequest]) -> Response:
        async def departure() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        asked = kind.parse(await _read_body(request, most_input(model)))
        job = await scheduler.start(asked.arguments(sampling), asked.stream, departure)
        answer = Answer(job.generation, name, chat=kind is ChatRequest, stream=asked.stream)
        if not asked.stream:
            return JSONResponse(await answer.whole(job.batches()))
        events = answer.events(job.batches(), asked.stream_options.include_usage)
        headers = {"Cache-Control": "no-cache"}
        return StreamingResponse(events, media_type="text/event-stream", headers=headers)

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card | {"max_model_len": model.context}]})

    @app.post("/v1/completions")
    async def completions(request: Request) -> Response:
        return await respond(request, CompletionRequest)

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        return await respond(request, ChatRequest)

    return app
