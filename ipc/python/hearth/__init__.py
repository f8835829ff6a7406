"""A client for hearthd, the on-device inference service.

    import hearth

    for piece in hearth.Client().stream("smollm", [{"role": "user", "content": "Hello"}]):
        print(piece.text, end="", flush=True)

`Client` blocks, and `AsyncClient` has the same methods for asyncio. Both raise `HearthError` when a
request fails. docs/python.md is the manual, and docs/tutorial.md builds a small app.
"""

from .async_client import AsyncClient
from .client import Client
from .values import (
    Answer,
    Conversation,
    Embeddings,
    Finish,
    HearthError,
    Logprob,
    Message,
    Model,
    Options,
    Segment,
    SpeechOptions,
    ToolCall,
    Transcript,
)

__all__ = [
    "Answer",
    "AsyncClient",
    "Client",
    "Conversation",
    "Embeddings",
    "Finish",
    "HearthError",
    "Logprob",
    "Message",
    "Model",
    "Options",
    "Segment",
    "SpeechOptions",
    "ToolCall",
    "Transcript",
]
